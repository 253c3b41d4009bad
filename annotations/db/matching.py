"""Matching incoming rows to a project's posts: the same post, a duplicate, or a new one."""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from aspectlens.annotations.annotation import LABEL_FIELDS, Annotation
from aspectlens.annotations.db.posts import PostRow
from aspectlens.annotations.db.tables import is_visible, posts
from aspectlens.annotations.duplicates import compute_text_hash, extract_body, transfer_annotation
from aspectlens.annotations.schema import Post, Split


@dataclass
class IncomingRow:
    """A validated source row."""

    number: int
    post: Post
    split: Split | None
    label: Annotation | None
    is_suggestion: bool
    image_name: str | None  # As the source wrote it.
    image: str | None = None  # The name in the image store.

    def __post_init__(self) -> None:
        self.text_hash = compute_text_hash(self.post.text)


class Matcher:
    """An index of the posts that one chunk of rows can match. `claimed_ids` spans the import."""

    def __init__(
        self,
        db: Connection,
        project_id: int,
        batch: int,
        chunk: list[IncomingRow],
        claimed_ids: set[int],
    ) -> None:
        self._claimed_ids = claimed_ids
        self._by_source_id: dict[str, PostRow] = {}
        self._unclaimed: dict[Hashable, deque[PostRow]] = defaultdict(deque)
        self._by_content: dict[Hashable, dict[Split, PostRow]] = defaultdict(dict)
        self._originals: dict[Hashable, list[PostRow]] = defaultdict(list)
        self._splits: dict[int, set[Split]] = {}

        in_project = select(posts).where(
            posts.c.project_id == project_id, is_visible(posts) | (posts.c.batch == batch)
        )
        source_ids = [row.post.id for row in chunk if row.post.id]
        for row in db.execute(in_project.where(posts.c.source_id.in_(source_ids))).mappings():
            self._by_source_id[row.source_id] = dict(row)
        duplicates = in_project.where(
            posts.c.text_hash.in_({row.text_hash for row in chunk}),
            posts.c.original_id.is_(None) | is_visible(posts),
        )
        for post in sorted(map(dict, db.execute(duplicates).mappings()), key=lambda row: row["id"]):
            self._index_duplicate(post)
            if not batch or post["batch"] != batch:
                self._index_content(post)

    def find_same_post(self, row: IncomingRow) -> PostRow | None:
        """The post with the row's id or, if the row has none, with its text and image.

        A post matches one row of its split, so a file's repeats are neither lost nor doubled.
        Failing that, the result is the same post in another split, which the caller reports.
        """
        if row.post.id:
            return self._by_source_id.get(row.post.id)
        name = _get_base_name(row.image_name)
        # A post that still lacks its image matches, and so does a row whose image file is gone.
        image_keys = (row.image, name, None) if row.image else (("any", name), None)
        for image_key in image_keys:
            candidates = self._unclaimed.get((row.post.text, image_key, row.split))
            while candidates:
                post = candidates.popleft()
                if post["id"] not in self._claimed_ids:
                    self._claimed_ids.add(post["id"])
                    return post
        for image_key in image_keys if row.split else ():
            for split, post in self._by_content.get((row.post.text, image_key), {}).items():
                if split != row.split:
                    return post
        return None

    def get_duplicate_splits(self, row: IncomingRow) -> set[Split]:
        return self._splits.get(row.text_hash, set())

    def find_original(self, post: PostRow) -> PostRow | None:
        """The post whose label `post` shares. A row with a different label of its own has none."""
        if post["text_hash"] not in self._splits:
            return None
        for original in self._originals.get(_get_label_sharing_key(post), ()):
            if post["imported"] is None:
                return original
            if original["imported"] is not None:
                shared = transfer_annotation(original["imported"], original["text"], post["text"])
                if not shared.find_differences(post["imported"], LABEL_FIELDS):
                    return original
        return None

    def add_post(self, post: PostRow) -> None:
        self._by_source_id[post["source_id"]] = post
        self._index_duplicate(post)

    def _index_duplicate(self, post: PostRow) -> None:
        self._splits.setdefault(post["text_hash"], set()).add(post["split"])
        if post["original_id"] is None:
            self._originals[_get_label_sharing_key(post)].append(post)

    def _index_content(self, post: PostRow) -> None:
        name = _get_base_name(post["picture_name"])
        for image_key in (post["picture"] or name, ("any", name)):
            self._by_content[post["text"], image_key].setdefault(post["split"], post)
            if post["id"] not in self._claimed_ids:
                for split in (None, post["split"]):
                    self._unclaimed[post["text"], image_key, split].append(post)


def _get_label_sharing_key(post: PostRow) -> Hashable:
    return extract_body(post["text"]), post["picture"] or post["picture_name"], post["split"]


def _get_base_name(image_name: str | None) -> str | None:
    return image_name and image_name.rpartition("/")[2]
