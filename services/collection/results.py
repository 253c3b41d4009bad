"""A collection's predictions on disk: a SQLite file, and the findings' embeddings beside it."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from aspectlens.annotations.duplicates import compute_record_hash, compute_text_hash, is_retweet
from aspectlens.annotations.schema import NOT_ENGLISH, POLARITIES, Aspect, Post
from aspectlens.services.categories.encoder import EMBEDDING_SIZE
from aspectlens.services.categories.findings import Embeddings, embed_findings, list_findings
from aspectlens.services.collection.columns import get_cells
from aspectlens.services.collection.dates import parse_date

PostStatus = Literal["counted", "foreign", "failed"]

DATABASE_FILE = "results.db"
EMBEDDINGS_FILE = "embeddings.f16"
MAX_COLUMNS = 300
_SCHEMA = """
PRAGMA user_version = 1;
CREATE TABLE posts (
    id INTEGER PRIMARY KEY, status, text_hash, record_hash, is_retweet,
    day_first, month_first, confidence, text_length, image
);
CREATE TABLE records (post_id INTEGER PRIMARY KEY, record);
-- Row n of the embeddings file belongs to the finding with id n. term is NULL if it is implicit.
CREATE TABLE findings (id INTEGER PRIMARY KEY, post_id, term, polarity, confidence, label, start);
CREATE TABLE entities (post_id, name, polarity);
CREATE TABLE columns (id INTEGER PRIMARY KEY, name);
CREATE TABLE cells (
    column_id INTEGER, post_id INTEGER, value, PRIMARY KEY (column_id, post_id)
) WITHOUT ROWID;
"""


class ResultsWriter:
    """Appends predictions. The files are consistent after each `add_posts`."""

    def __init__(self, directory: Path, date_column: str | None) -> None:
        self.directory, self.date_column = directory, date_column
        self._post_count = self._finding_count = 0
        self._column_ids: dict[str, int] = {}
        self._connection = sqlite3.connect(directory / DATABASE_FILE)
        self._connection.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")

    def close(self) -> None:
        self._connection.close()

    def add_posts(self, posts: Sequence[Post]) -> None:
        counted = [post for post in posts if _get_status(post) == "counted"]
        with (self.directory / EMBEDDINGS_FILE).open("ab") as file:
            file.write(embed_findings(counted).tobytes())
        with self._connection:
            for post in posts:
                self._add_post(post)
                self._post_count += 1

    def _insert(self, table: str, *values: Any) -> None:
        placeholders = ",".join("?" * len(values))
        self._connection.execute(f"INSERT INTO {table} VALUES ({placeholders})", values)

    def _add_post(self, post: Post) -> None:
        post_id, status, cells = self._post_count, _get_status(post), get_cells(post)
        dates = parse_date(cells.get(self.date_column or "", ""))
        spans = [*(post.aspects or ()), *(post.implicit_aspects or ())]
        self._insert(
            "posts",
            post_id,
            status,
            compute_text_hash(post.text),
            compute_record_hash(post),
            is_retweet(post.text),
            *(day.toordinal() if day else 0 for day in dates),
            min((span.confidence or 0 for span in spans), default=1),
            len(post.text),
            post.picture,
        )
        record = post.model_dump_json(exclude_defaults=True, exclude={"picture"})
        self._insert("records", post_id, record)
        if status != "counted":
            return
        for name, value in cells.items():
            if name not in self._column_ids and len(self._column_ids) < MAX_COLUMNS:
                self._column_ids[name] = len(self._column_ids)
                self._insert("columns", self._column_ids[name], name)
            if name in self._column_ids:
                self._insert("cells", self._column_ids[name], post_id, value)
        for finding in list_findings(post):
            self._insert(
                "findings",
                self._finding_count,
                post_id,
                finding.text if isinstance(finding, Aspect) else None,
                POLARITIES.index(finding.polarity or "neutral"),
                finding.confidence or 0,
                finding.category,
                finding.start,
            )
            self._finding_count += 1
        for aspect in post.aspects or ():
            if aspect.aspect_type == "entity":
                polarity = POLARITIES.index(aspect.polarity or "neutral")
                self._insert("entities", post_id, aspect.text, polarity)


def _get_status(post: Post) -> PostStatus:
    if post.error:
        return "failed"
    return "foreign" if NOT_ENGLISH in (post.warning or "") else "counted"


class ResultsReader:
    """Reads what a ResultsWriter wrote. It keeps no file open, so threads can share it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def iter_rows(self, sql: str, *parameters: Any) -> Iterator[Any]:
        uri = f"{(self.directory / DATABASE_FILE).absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        try:
            yield from connection.execute(sql, parameters)
        finally:
            connection.close()

    def iter_posts(self, post_ids: Iterable[int] | None = None) -> Iterator[Post]:
        """The posts with `post_ids`, in that order, or all posts."""
        source, parameters = "posts ORDER BY id", []
        if post_ids is not None:
            source = "json_each(?) AS requested JOIN posts ON posts.id = value ORDER BY key"
            parameters = [str([int(post_id) for post_id in post_ids])]
        sql = f"SELECT (SELECT record FROM records WHERE post_id = posts.id), image FROM {source}"
        for record, image in self.iter_rows(sql, *parameters):
            post = Post.model_validate_json(record)
            # A saved analysis stores relative paths; an absolute `image` replaces the directory.
            post.picture = image and str(self.directory / image)
            yield post

    def map_embeddings(self, finding_count: int) -> Embeddings:
        shape = (finding_count, EMBEDDING_SIZE)
        if not finding_count:
            return np.empty(shape, np.float16)
        return np.memmap(self.directory / EMBEDDINGS_FILE, np.float16, "r", shape=shape)
