"""One analysis: a directory with its status, its predictions and its categories."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Literal

import numpy as np
from pydantic import BaseModel

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import PostReader
from aspectlens.annotations.schema import Post
from aspectlens.services.categories.findings import list_findings
from aspectlens.services.categories.taxonomy import CategoryEdit, Taxonomy
from aspectlens.services.collection.dataset import Dataset
from aspectlens.services.collection.query import Query, Scope, Selection
from aspectlens.services.collection.results import ResultsWriter
from aspectlens.services.collection.summary import Summary, summarize_scope
from aspectlens.services.collection.topics import apply_taxonomy, build_default_taxonomy

STATUS_FILE = "status.json"
TAXONOMY_FILE = "taxonomy.json"
POSTS_PER_CHUNK = 32

_load_dataset = lru_cache(maxsize=8)(Dataset)
_taxonomy_lock = Lock()


class JobStatus(BaseModel):
    name: str
    model: str
    owner: str = ""  # The account's name. Empty for a visitor, and for the local user.
    is_visitor: bool = False
    date_column: str | None = None
    state: Literal["waiting", "running", "done", "cancelled", "failed"] = "waiting"
    done_count: int = 0
    total_count: int = 0
    seconds_left: float | None = None
    notes: list[str] = []
    error: str = ""
    saved_at: float | None = None  # Unix time. Set only in a saved analysis, as is `query`.
    query: Query | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")


@dataclass(frozen=True)
class Analysis:
    """`dataset` and all that uses it are valid once `store_predictions` has ended."""

    directory: Path

    @property
    def dataset(self) -> Dataset:
        return _load_dataset(self.directory)

    def load_status(self) -> JobStatus:
        return JobStatus.model_validate_json((self.directory / STATUS_FILE).read_bytes())

    def save_status(self, status: JobStatus) -> None:
        with atomic_write(self.directory / STATUS_FILE) as file:
            file.write(status.model_dump_json().encode())

    def store_predictions(
        self, posts: Iterable[Post], date_column: str | None
    ) -> Generator[list[Post], None, None]:
        """Store predicted `posts` in chunks, and yield each chunk once it is stored."""
        stream = iter(posts)
        with closing(ResultsWriter(self.directory, date_column)) as writer:
            while chunk := list(islice(stream, POSTS_PER_CHUNK)):
                writer.add_posts(chunk)
                yield chunk

    def load_taxonomy(self) -> Taxonomy:
        path = self.directory / TAXONOMY_FILE
        if not path.exists():
            self.save_taxonomy(build_default_taxonomy(self.dataset))
        return Taxonomy.model_validate_json(path.read_bytes())

    def save_taxonomy(self, taxonomy: Taxonomy) -> None:
        with atomic_write(self.directory / TAXONOMY_FILE) as file:
            file.write(taxonomy.model_dump_json().encode())

    def edit_taxonomy(self, edit: CategoryEdit) -> None:
        with _taxonomy_lock:
            taxonomy = self.load_taxonomy()
            if edit.action == "move" and edit.source not in self.dataset.finding_terms.keys:
                raise UserError(f"There is no term {edit.source!r}. Reload the page.")
            taxonomy.apply_edit(edit)
            self.save_taxonomy(taxonomy)

    def build_scope(self, query: Query) -> Scope:
        return Scope(self.dataset, apply_taxonomy(self.dataset, self.load_taxonomy()), query)

    def summarize(self, scope: Scope) -> Summary:
        return summarize_scope(scope, self.load_status().date_column)


def iter_input_posts(reader: PostReader) -> Iterator[Post]:
    """The reader's posts. An unreadable row becomes a post with `error`."""
    for row in reader.iter_rows(require_polarities=False):
        row.post.picture_name = row.image_name
        if row.error:
            row.post.model, row.post.error = None, f"{row.location}: {row.error}"
        yield row.post


def rank_post_ids(scope: Scope, selection: Selection) -> list[int]:
    """The ids of the selected posts: duplicates last, and otherwise the most confident first."""
    dataset = scope.dataset
    post_ids = np.flatnonzero(scope.select_posts(selection))
    order = np.lexsort((-dataset.confidences[post_ids], ~dataset.is_unique[post_ids]))
    return post_ids[order].tolist()


def iter_categorized_posts(scope: Scope, post_ids: Sequence[int] | None = None) -> Iterator[Post]:
    """The posts with `post_ids`, or all, with the taxonomy's categories on their findings."""
    dataset = scope.dataset
    offsets = np.searchsorted(dataset.finding_posts, np.arange(dataset.post_count + 1))
    ids = range(dataset.post_count) if post_ids is None else post_ids
    for post_id, post in zip(ids, dataset.results.iter_posts(post_ids), strict=True):
        indexes = scope.topics.finding_categories[offsets[post_id] : offsets[post_id + 1]]
        # A post that is not counted has no stored findings.
        for finding, index in zip(list_findings(post), indexes, strict=False):
            finding.category = scope.categories.keys[index] or None
        yield post


def load_quoted_posts(scope: Scope, summary: Summary) -> dict[int, Post]:
    post_ids = [quote.post_id for group in summary.quote_groups for quote in group.quotes]
    return dict(zip(post_ids, iter_categorized_posts(scope, post_ids), strict=True))


def add_attention(post: Post, predict_given: Callable[[Post], Post]) -> None:
    """Set the aspects' attention maps, which are too large to store for every post."""
    if post.picture and post.aspects:
        with suppress(UserError):
            predicted = predict_given(post).aspects or ()
            for aspect, with_attention in zip(post.aspects, predicted, strict=False):
                aspect.attention = with_attention.attention
