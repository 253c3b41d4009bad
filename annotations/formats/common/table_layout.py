"""Lay out posts as the rows of a table: one for each post, or one for each aspect."""

import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, Any

from aspectlens.annotations.formats.common.aspect_rows import (
    ASPECT_FIELD_COLUMNS,
    IMPLICIT,
    NO_ASPECTS,
    PROBABILITY_COLUMNS,
)
from aspectlens.annotations.formats.common.json_text import dump_json
from aspectlens.annotations.formats.common.source import Record
from aspectlens.annotations.schema import Post

POST_COLUMNS = ("id", "text", "picture", "split", "aspects")
SPAN_COLUMNS = ("aspect", "polarity", "start", "end")
ASPECT_COLUMNS = (*POST_COLUMNS[:-1], *SPAN_COLUMNS)
ASPECT_CATEGORY = "aspect_category"  # Titled "category", unless a post has a column of that name.
RESERVED_COLUMNS = {*SPAN_COLUMNS, *ASPECT_FIELD_COLUMNS, ASPECT_CATEGORY}
OMITTED_FIELDS = ("attention", "explanations", "picture_shift")  # Too large for a cell.


@dataclass
class Table:
    """Rows buffered on disk, because the columns are known only after the last row."""

    file: IO[str]
    column_types: dict[str, set[type]] = field(default_factory=dict)  # In column order.
    titles: dict[str, str] = field(default_factory=dict)  # For columns not titled by their key.
    is_ascii: bool = True

    @property
    def header(self) -> list[str]:
        return [self.titles.get(name, name) for name in self.column_types]

    def iter_records(self) -> Iterator[Record]:
        self.file.seek(0)
        return map(json.loads, self.file)

    def iter_rows(self) -> Iterator[list[Any]]:
        """The cells of each row, with lists and objects as JSON."""
        for record in self.iter_records():
            yield [convert_to_cell(record.get(name)) for name in self.column_types]


def convert_to_cell(value: Any) -> Any:
    return dump_json(value) if isinstance(value, dict | list) else value


@contextmanager
def _open_table(records: Iterable[Record], first_columns: Iterable[str]) -> Iterator[Table]:
    with TemporaryFile("w+", encoding="utf-8", newline="\n") as file:
        table = Table(file, {name: set() for name in first_columns})
        for record in records:
            for name, value in record.items():
                table.column_types.setdefault(name, set()).add(type(value))
            line = dump_json(record)
            table.is_ascii &= line.isascii()
            file.write(f"{line}\n")
        yield table


def open_post_table(posts: Iterable[Post]) -> AbstractContextManager[Table]:
    return _open_table((post.to_record() for post in posts), POST_COLUMNS)


@contextmanager
def open_aspect_table(posts: Iterable[Post]) -> Iterator[Table]:
    rows = (row for post in posts for row in build_aspect_rows(post))
    with _open_table(rows, ASPECT_COLUMNS) as table:
        if "category" in table.column_types:
            table.column_types.setdefault(ASPECT_CATEGORY, set())
        else:
            table.titles[ASPECT_CATEGORY] = "category"
        yield table


def list_aspect_rows(posts: Iterable[Post]) -> tuple[list[str], list[list[Any]]]:
    """The header and rows of the table with a row for each aspect, as Python values."""
    with open_aspect_table(posts) as table:
        rows = [list(map(record.get, table.column_types)) for record in table.iter_records()]
        return table.header, rows


def build_aspect_rows(post: Post) -> list[Record]:
    """A row for each aspect and implicit aspect; one row for a post that has none."""
    record = post.to_record()
    spans = record.pop("aspects", None)
    if spans is not None and record.get("implicit_aspects"):
        spans += [span | {"aspect_type": IMPLICIT} for span in record.pop("implicit_aspects")]
    for name in sorted(record.keys() & RESERVED_COLUMNS):
        record[f"source_{name}"] = record.pop(name)
    if not spans:
        return [record | {"polarity": None if spans is None else NO_ASPECTS}]
    post_columns = {*record, *POST_COLUMNS, "category"}
    rows = []
    for span in spans:
        span["aspect"] = span.pop("text")
        probabilities = span.pop("probabilities", {})
        span |= {PROBABILITY_COLUMNS[name]: value for name, value in probabilities.items()}
        cells = {
            f"aspect_{name}" if name in post_columns else name: value
            for name, value in span.items()
            if name not in OMITTED_FIELDS
        }
        rows.append(record | cells)
    return rows
