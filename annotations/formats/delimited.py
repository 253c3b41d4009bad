"""CSV and TSV."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from threading import Lock
from typing import Any, NamedTuple

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.source import (
    MAX_ROW_LENGTH,
    Row,
    Source,
    build_error_row,
)
from aspectlens.annotations.formats.common.table_layout import open_aspect_table, open_post_table
from aspectlens.annotations.formats.common.tables import (
    HEADER_SEARCH_ROWS,
    Line,
    build_cell_count_error,
    find_header,
    iter_table_posts,
    list_filled_cells,
)
from aspectlens.annotations.schema import Post

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # For a table of one column, whose commas need no quotes.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")
QUOTE_ERROR = "A double quote is misplaced. Put the whole cell in quotes, and double those inside."

_field_limit_lock = Lock()


class Dialect(NamedTuple):
    separator: str
    has_space_after_separator: bool
    column_count: int


def read(source: Source) -> Iterator[Row]:
    lines = _iter_cell_lines(source, _detect_dialect(source))
    return iter_table_posts(lines, source, has_escaped_formulas=True)


def _detect_dialect(source: Source) -> Dialect:
    """Choose the separator that gives the best header."""
    texts = (text for _, text in source.iter_lines("") if text.strip(f"{SEPARATORS} \r\n"))
    head = [text[:100_000] for text in islice(texts, HEADER_SEARCH_ROWS)]
    default = "\t" if (source.options.format or "").startswith("tsv") else ","
    candidates = []
    for separator in SEPARATORS:
        lines = [_read_cells(csv.reader([text], delimiter=separator)) or [] for text in head] or [
            []
        ]
        score, index = find_header(lines, source) or (0, -1)
        width = len(lines[index]) if score else median_low(map(len, lines))
        header = lines[index] if score else next(line for line in lines if len(line) == width)
        is_spaced = width > 1 and all(cell[:1] == " " for cell in header[1:])
        candidates.append((score, width, separator == default, separator, is_spaced))
    _, width, _, separator, is_spaced = max(candidates)
    return Dialect(separator if width > 1 else NO_SEPARATOR, is_spaced, width)


def _read_cells(reader: Iterator[list[str]]) -> list[str] | None:
    """The next row, or None at the end. The field limit is global state, so it is restored."""
    with _field_limit_lock:
        previous_limit = csv.field_size_limit(MAX_ROW_LENGTH)
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(previous_limit)


class _LineBuffer:
    """Feeds the CSV reader, and can replay the lines that an unclosed quote consumed."""

    def __init__(self, source: Source) -> None:
        self._source, self._lines = source, source.iter_lines("")
        self._pending: deque[tuple[int, str]] = deque()
        self._row_length = self._replayed_length = self._read_length = 0
        self.consumed: list[tuple[int, str]] = []

    def __iter__(self) -> "_LineBuffer":
        return self

    def __next__(self) -> str:
        self._row_length = self._row_length if self.consumed else 0
        if not self._pending:
            self._pending.append(next(self._lines))
            self._read_length += len(self._pending[0][1])
        self.consumed.append(self._pending.popleft())
        self._row_length += len(self.consumed[-1][1])
        is_quadratic = self._replayed_length > 5 * self._read_length + 100_000
        if self._row_length > MAX_ROW_LENGTH or is_quadratic:
            raise UserError(f"{self._source.path.name}, line {self.consumed[0][0]}: {QUOTE_ERROR}")
        return self.consumed[-1][1]

    def replay_after_first(self) -> None:
        self._pending.extendleft(reversed(self.consumed[1:]))
        self._replayed_length += self._row_length


def _iter_cell_lines(source: Source, dialect: Dialect) -> Iterator[Line | Row]:
    separator, is_spaced, width = dialect
    buffer = _LineBuffer(source)
    reader = csv.reader(buffer, delimiter=separator, skipinitialspace=is_spaced, strict=True)
    while True:
        buffer.consumed.clear()
        try:
            if (cells := _read_cells(reader)) is None:
                return
        except csv.Error:
            cells = None
        line_number, text = buffer.consumed[0]
        location = f"line {line_number}"
        # Many programs write TSV with no quoting at all: there a quote is part of the text.
        is_unquoted_tsv = (
            separator == "\t"
            and len(buffer.consumed) > 1
            and all(line.count("\t") == width - 1 for _, line in buffer.consumed)
        )
        if cells is None or is_unquoted_tsv:
            buffer.replay_after_first()
            cells = text.rstrip("\r\n").split(separator)
            if separator in ",;|" or len(cells) != width:
                yield build_error_row(location, QUOTE_ERROR)
                continue
        if line_number == 1 and text.lower().startswith("sep="):
            continue
        if len(cells) > width and any(re.match(r" \S.*\S$", cell) for cell in cells[1:width]):
            yield build_cell_count_error(location, len(cells), width)
            continue  # Its last cell may be empty, which would hide that a comma split the text.
        if 1 < len(cells) < width and list_filled_cells(cells):
            source.warnings["rows with fewer cells than the header; the rest are empty"] += 1
        yield location, cells


def write(posts: Iterable[Post], path: Path, losses: Counter[str], separator: str = ",") -> None:
    with open_post_table(posts) as table:
        write_rows(path, table.header, table.iter_rows(), table.is_ascii, separator)


def write_aspects(
    posts: Iterable[Post], path: Path, losses: Counter[str], separator: str = ","
) -> None:
    with open_aspect_table(posts) as table:
        write_rows(path, table.header, table.iter_rows(), table.is_ascii, separator)


def write_tsv(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write(posts, path, losses, "\t")


def write_tsv_aspects(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write_aspects(posts, path, losses, "\t")


def write_rows(
    path: Path,
    header: Iterable[str],
    rows: Iterable[Iterable[Any]],
    is_ascii: bool = False,
    separator: str = ",",
) -> None:
    # Excel reads UTF-8 only after a byte order mark, which ASCII does not need.
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerows(map(escape_formula, row) for row in chain([header], rows))


def escape_formula(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from evaluating text as a formula. Import removes it."""
    is_formula = isinstance(cell, str) and FORMULA.match(cell)
    return f"'{cell}" if is_formula and not NEGATIVE_NUMBER.fullmatch(cell) else cell
