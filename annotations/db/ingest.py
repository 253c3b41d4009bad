"""Adding posts: streamed, atomic, and without blocking annotators.

New posts are written in short transactions to a hidden batch. Changes to existing posts are
spooled to a file, and applied by the transaction that reveals the batch.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal

from sqlalchemy import Connection

from aspectlens.annotations.annotation import Annotation
from aspectlens.annotations.db.adjudication import compute_polarity_bits, increment_state_counts
from aspectlens.annotations.db.amendments import (
    Amendment,
    apply_amendments,
    build_amendment,
    find_conflict,
    read_labels,
)
from aspectlens.annotations.db.bulk import BulkJob, start_bulk_job
from aspectlens.annotations.db.image_store import store_image
from aspectlens.annotations.db.maintenance import check_free_space, refresh_statistics
from aspectlens.annotations.db.matching import IncomingRow, Matcher
from aspectlens.annotations.db.posts import PostRow, insert_posts
from aspectlens.annotations.db.projects import ensure_project, read_project_by_id
from aspectlens.annotations.db.store import Store, allocate_ids, iter_chunks
from aspectlens.annotations.db.suggestions import insert_suggestions
from aspectlens.annotations.duplicates import assign_split, compute_seed, is_leak
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.images import ImageError
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import Post, Scheme, Split, check_post_limits

AspectsAs = Literal["labels", "suggestions"]
CHUNK_SIZE = 1000
MAX_LISTED = 1000  # Of conflicts, and of image errors.
MAX_ID_LENGTH = 500


@dataclass(frozen=True)
class Conflict:
    row: int
    id: str
    reason: str


@dataclass(frozen=True)
class ImageFailure:
    name: str
    reason: str


@dataclass
class ImportSummary:
    added: int = 0
    already_present: int = 0
    # Of the added posts:
    duplicates: int = 0  # They share another post's label.
    labelled: int = 0
    suggested: int = 0
    split_overlaps: int = 0  # Their own split differs from a duplicate's.
    # Of the posts that were already present:
    images_attached: int = 0
    labels_added: int = 0

    images_found: int = 0
    images_missing: int = 0
    images_as_url: int = 0
    image_errors: list[ImageFailure] = field(default_factory=list)
    conflict_count: int = 0
    conflicts: list[Conflict] = field(default_factory=list)


def import_posts(
    store: Store,
    project: str,
    posts: Iterable[Post],
    *,
    aspects_as: AspectsAs | None = None,
    split: Split | None = None,
    scheme: Scheme | None = None,
    model_selected: bool = False,
    check: Callable[[ImportSummary], None] | None = None,
) -> ImportSummary:
    """Add `posts` to `project`, which is created with `scheme` if it does not exist.

    Aspects are labels unless their post names a model or `aspects_as` says otherwise. `split`
    applies to rows that have none. `model_selected` posts are a biased sample, so they all go to
    train. A row that contradicts a stored post is skipped and listed as a conflict. If `posts` or
    `check` raises, nothing is imported.
    """
    with (
        start_bulk_job(store) as job,
        job.create_batch() as batch,
        TemporaryFile(dir=store.home) as spool,
    ):
        with job.write_transaction() as db:
            target = ensure_project(db, project, batch, scheme=scheme or "general")
        importer = _Importer(job, target, batch, spool, model_selected)
        rows = (_parse_row(n, post, aspects_as, split) for n, post in enumerate(posts, 1))
        for chunk_count, chunk in enumerate(iter_chunks(rows, CHUNK_SIZE), 1):
            importer.add_chunk(chunk)
            if chunk_count.bit_count() == 1:  # Whenever the import has doubled.
                refresh_statistics(store)
        if check:
            check(importer.summary)
        job.commit_batch(batch, importer.finalize)
    return importer.summary


def add_post(store: Store, project: str, post: Post) -> int:
    """Add one predicted post for correction, unless it is present. Return the id to edit."""
    row = _parse_row(1, post.model_copy(update={"id": None, "split": None}), "suggestions", None)
    if post.picture and isinstance(image := _try_store_image(store, post.picture), str):
        row.image = image
    with store.write_transaction() as db:
        target = ensure_project(db, project)
        matcher = Matcher(db, target.id, 0, [row], set())
        if stored := matcher.find_same_post(row):
            row.is_suggestion = False  # It keeps the suggestion that it has.
            apply_amendments(db, target, [build_amendment(row, stored, [])])
        else:
            row.split = "train"  # Its author has seen the prediction.
            stored = _build_post(matcher, row, allocate_ids(db, "posts"), target.id, batch=0)
            _insert_rows(db, target, [(row, stored)])
            increment_state_counts(db, target.id, {stored["state"]: 1})
        return stored["original_id"] or stored["id"]


class _Importer:
    def __init__(
        self, job: BulkJob, project: Project, batch: int, spool: IO[bytes], model_selected: bool
    ) -> None:
        self.summary = ImportSummary()
        self._job, self._store, self._project, self._batch = job, job.store, project, batch
        self._spool, self._model_selected = spool, model_selected
        self._state_counts: Counter[str] = Counter()
        self._claimed_ids: set[int] = set()

    def add_chunk(self, chunk: list[IncomingRow]) -> None:
        self._store_images(chunk)
        check_free_space(self._store, len(chunk), sum(len(row.post.text) for row in chunk))
        with self._job.write_transaction() as db:
            first_id = allocate_ids(db, "posts", len(chunk))
        added = []
        with self._store.read_transaction() as db:
            matcher = Matcher(db, self._project.id, self._batch, chunk, self._claimed_ids)
            for post_id, row in enumerate(chunk, first_id):
                if self._model_selected:
                    row.split = None
                if stored := matcher.find_same_post(row):
                    self._merge_row(row, stored, read_labels(db, stored) if row.label else [])
                elif post := self._add_row(matcher, row, post_id):
                    added.append((row, post))
        if added:
            with self._job.write_transaction() as db:
                _insert_rows(db, self._project, added)

    def finalize(self, db: Connection) -> None:
        increment_state_counts(db, self._project.id, self._state_counts)
        project = read_project_by_id(db, self._project.id)  # Its settings may have changed.
        self._spool.seek(0)
        for amendments in iter_chunks(map(Amendment.model_validate_json, self._spool), 500):
            apply_amendments(db, project, amendments)

    def _store_images(self, chunk: list[IncomingRow]) -> None:
        sources = list({row.post.picture for row in chunk if row.post.picture})
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            stored = pool.map(lambda source: _try_store_image(self._store, source), sources)
            results = dict(zip(sources, stored, strict=True))
        for row in chunk:
            result = results.get(row.post.picture or "")
            if isinstance(result, str):
                row.image = result
                self.summary.images_found += 1
            elif row.image_name and _is_url(row.image_name):
                self.summary.images_as_url += 1
            elif row.image_name:
                self.summary.images_missing += 1
                if result and len(self.summary.image_errors) < MAX_LISTED:
                    self.summary.image_errors.append(ImageFailure(row.image_name, result.reason))

    def _add_row(self, matcher: Matcher, row: IncomingRow, post_id: int) -> PostRow | None:
        duplicate_splits = matcher.get_duplicate_splits(row)
        if self._model_selected:
            if is_leak("train", duplicate_splits):
                self._add_conflict(row, row.post.id or "", "it duplicates a dev or test post")
                return None
            row.split = "train"
        self.summary.split_overlaps += bool(row.split and duplicate_splits - {row.split})
        post = _build_post(matcher, row, post_id, self._project.id, self._batch)
        self._state_counts[post["state"]] += 1
        self.summary.added += 1
        self.summary.duplicates += post["state"] == "copy"
        self.summary.labelled += row.label is not None
        self.summary.suggested += row.is_suggestion
        return post

    def _merge_row(self, row: IncomingRow, stored: PostRow, labels: list[Annotation]) -> None:
        if reason := find_conflict(row, stored, labels):
            self._add_conflict(row, stored["source_id"], reason)
            return
        self.summary.already_present += 1
        amendment = build_amendment(row, stored, labels)
        if amendment.image:
            stored["picture"] = amendment.image
            self.summary.images_attached += 1
        if amendment.label:
            stored["imported"], stored["imported_complete"] = amendment.label, amendment.complete
            self.summary.labels_added += 1
        if amendment.image or amendment.label or amendment.suggestion:
            self._spool.write(amendment.model_dump_json(exclude_defaults=True).encode() + b"\n")

    def _add_conflict(self, row: IncomingRow, source_id: str, reason: str) -> None:
        self.summary.conflict_count += 1
        if len(self.summary.conflicts) < MAX_LISTED:
            self.summary.conflicts.append(Conflict(row.number, source_id, reason))


def _parse_row(
    number: int, post: Post, aspects_as: AspectsAs | None, split: Split | None
) -> IncomingRow:
    try:
        check_post_limits(post)
        if len(post.id or "") > MAX_ID_LENGTH:
            raise UserError(f"The id has over {MAX_ID_LENGTH} characters. Use a shorter one.")
    except UserError as error:
        raise UserError(f"Post {number}: {error}", error.code) from error
    is_prediction = aspects_as == "suggestions" or (aspects_as is None and post.model is not None)
    annotation = Annotation.from_post(post)
    image_name = post.picture_name or post.picture or None
    if image_name and not post.picture_name and not _is_url(image_name):
        image_name = Path(image_name).name
    return IncomingRow(
        number=number,
        post=post,
        split=post.split or split,
        label=annotation.as_label() if annotation and not is_prediction else None,
        is_suggestion=is_prediction and annotation is not None,
        image_name=image_name,
    )


def _is_url(source: str) -> bool:
    return "://" in source


def _try_store_image(store: Store, source: str) -> str | ImageFailure | None:
    try:
        return None if _is_url(source) else store_image(store, source)
    except ImageError as error:
        return ImageFailure(source, str(error))


def _build_post(
    matcher: Matcher, row: IncomingRow, post_id: int, project_id: int, batch: int
) -> PostRow:
    source, seed = row.post, compute_seed(row.post.text)
    columns = source.get_columns()
    if source.aspects is None and source.implicit_aspects is not None:  # Not a label by itself.
        columns["implicit_aspects"] = source.to_record()["implicit_aspects"]
    post = {
        "id": post_id,
        "project_id": project_id,
        "batch": batch,
        # A generated id depends on the text, so that the exports of two stores do not collide.
        "source_id": source.id
        or blake2b(f"{post_id} {source.text}".encode(), digest_size=8).hexdigest(),
        "own_id": bool(source.id),
        "text": source.text,
        "picture": row.image,
        "picture_name": row.image_name,
        "split": assign_split(row.split, matcher.get_duplicate_splits(row), seed),
        "columns": columns or None,
        "family": seed,
        "text_hash": row.text_hash,
        "original_id": None,
        "imported": row.label,
        "imported_complete": source.complete or row.label is None,
        "state": "unlabelled" if row.label is None else "imported",
        "label": None,
        "polarities": compute_polarity_bits(row.label),
        "flagged": False,
    }
    if original := matcher.find_original(post):
        post |= {"original_id": original["id"], "state": "copy"}
    matcher.add_post(post)
    return post


def _insert_rows(
    db: Connection, project: Project, added: list[tuple[IncomingRow, PostRow]]
) -> None:
    insert_posts(db, [post for _, post in added])
    predictions = {
        post["id"]: row.post
        for row, post in added
        if row.is_suggestion and post["state"] == "unlabelled"
    }
    if predictions:
        insert_suggestions(db, project, predictions)
