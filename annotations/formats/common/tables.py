"""Find the header of a CSV, TSV or xlsx table, and name the cells of its rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, zip_longest
from typing import Any

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.cell_rows import (
    MAX_COLUMNS,
    CellRow,
    is_own_export_header,
    iter_cell_posts,
)
from aspectlens.annotations.formats.common.column_sample import (
    MISSING_VALUES,
    NUMBER_OR_DATE,
    ROLE_NAMES,
    is_text_name,
    normalize_column_name,
)
from aspectlens.annotations.formats.common.source import Row, Source, build_error_row

HEADER_SEARCH_ROWS = 30
MAX_EXTRA_HEADER_ROWS = 2
ALL_ROLE_NAMES = frozenset().union(*ROLE_NAMES.values())
ESCAPED_FORMULA = re.compile(r"'+[=+\-@\t\r]")
# Cells of the extra header rows of Qualtrics and SurveyMonkey.
HEADER_CELL = re.compile(r'\{\s*["\']ImportId["\'].*|Open-Ended Response')
TOTALS_CELL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)

Line = tuple[str, Sequence[Any]]  # A location and its cells.


def list_filled_cells(cells: Sequence[Any]) -> list[str]:
    return [text for cell in cells if cell is not None and (text := str(cell).strip())]


def find_header(lines: Sequence[Sequence[Any]], source: Source) -> tuple[int, int] | None:
    """The header's score and index. Rows above it must look like a title, not like posts."""
    text_name = normalize_column_name(source.options.columns.get("text", ""))
    best = None
    max_width = 0
    for index, line in enumerate(lines):
        cells = list_filled_cells(line)
        keys = set(map(normalize_column_name, cells))
        score = len(keys & ALL_ROLE_NAMES | keys & {text_name} - {""})
        has_text = text_name in keys if text_name else any(map(is_text_name, cells))
        is_wider = len(cells) > max_width
        is_below_title = max_width <= 1 or is_wider or score > 1
        if has_text and is_below_title and (best is None or (score > best[0] and is_wider)):
            best = (score, index)
        max_width = max(max_width, len(cells))
    return best


def iter_table_posts(
    lines: Iterable[Line | Row], source: Source, has_escaped_formulas: bool = False
) -> Iterator[Row]:
    """`has_escaped_formulas`: this format's writer puts an apostrophe before a formula."""
    lines = (line for line in lines if isinstance(line, Row) or list_filled_cells(line[1]))
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    if not head:
        return
    header, first_index = _read_header([() if isinstance(x, Row) else x[1] for x in head], source)
    if len(header) > MAX_COLUMNS:
        raise UserError(
            f"{source.path.name} is over the limit of {MAX_COLUMNS:,} columns. Remove some.",
            "file_too_large",
        )
    body: Iterable[Line | Row] = chain(head[first_index:], lines)
    is_own_export = is_own_export_header(header)
    body = _skip_totals_row(body, source, header.index("text") if is_own_export else None)
    if is_own_export and has_escaped_formulas:
        header = list(map(_unescape_formula, header))
        body = (
            line if isinstance(line, Row) else (line[0], list(map(_unescape_formula, line[1])))
            for line in body
        )
    rows = _name_cells(body, header, source)
    yield from iter_cell_posts(rows, source, list(filter(None, header)))


def _read_header(lines: list[Sequence[Any]], source: Source) -> tuple[list[str], int]:
    """The column names, and the index of the first row of posts."""
    text_column = source.options.columns.get("text", "")
    if text_column.isdecimal() and text_column not in list_filled_cells(lines[0]):
        return [str(index + 1) for index in range(max(map(len, lines)))], 0
    if header := find_header(lines, source):
        index = header[1]
    else:
        widths = [len(list_filled_cells(line)) for line in lines]
        index = next(
            index
            for index, width in enumerate(widths)
            if 2 * width > max(widths) or max(widths) == 0
        )
    if index:
        source.warnings["rows above the header, taken as a title"] += index
    names = _build_column_names(lines[index])
    if is_own_export_header(names):
        return names, index + 1
    extra_count = _count_extra_header_rows(names, lines[index + 1 :])
    if extra_count:
        source.warnings["extra header rows, left out"] += extra_count
    return names, index + 1 + extra_count


def _count_extra_header_rows(names: list[str], lines: list[Sequence[Any]]) -> int:
    """Rows under the header that describe the columns: questions, import ids or units."""
    rows = [["" if cell is None else str(cell).strip()[:200] for cell in line] for line in lines]
    count = 0
    for index, cells in enumerate(rows[:MAX_EXTRA_HEADER_ROWS]):
        if any(map(NUMBER_OR_DATE.fullmatch, cells)):
            break
        has_marker = any(map(HEADER_CELL.fullmatch, cells))
        if has_marker or (count == index and _is_header_row(cells, names, rows[index + 1 :])):
            count = index + 1
    return count


def _is_header_row(cells: list[str], names: list[str], rows_below: list[list[str]]) -> bool:
    keys = list(map(normalize_column_name, cells))
    name_keys = map(normalize_column_name, names)
    if sum(bool(key) and key == name for key, name in zip(keys, name_keys, strict=False)) > 1:
        return True
    # Words above two columns that otherwise contain only numbers or dates.
    columns = (list(filter(None, column)) for column in zip_longest(*rows_below, fillvalue=""))
    mismatch_count = sum(
        cell.lower() not in MISSING_VALUES
        and len(values) > 1
        and all(map(NUMBER_OR_DATE.fullmatch, values))
        for cell, values in zip(cells, columns, strict=False)
    )
    has_sentence = any(len(cell.split()) > 3 and not cell.endswith("?") for cell in cells)
    return mismatch_count > 1 and not has_sentence


def _skip_totals_row(
    lines: Iterable[Line | Row], source: Source, text_index: int | None
) -> Iterator[Line | Row]:
    """Leave out a last row that has "Total" or the like, and otherwise only numbers.

    A row whose cell at `text_index` is filled is always a post.
    """

    def has_text(cells: Sequence[Any]) -> bool:
        return text_index is not None and bool(list_filled_cells(cells[text_index:][:1]))

    for line, next_line in pairwise(chain(lines, [None])):
        if next_line is None and isinstance(line, tuple) and not has_text(line[1]):
            label, *numbers = list_filled_cells(line[1])
            if numbers and TOTALS_CELL.fullmatch(label) and all(map(NUMBER_OR_DATE.match, numbers)):
                source.warnings["rows of totals, left out"] += 1
                return
        if line is not None:
            yield line


def _build_column_names(cells: Sequence[Any]) -> list[str]:
    counts: Counter[str] = Counter()
    names = []
    for cell in cells:
        name = "" if cell is None else str(cell).strip()
        counts[name] += 1
        names.append(f"{name} ({counts[name]})" if name and counts[name] > 1 else name)
    while names and not names[-1]:
        names.pop()
    return names


def _unescape_formula(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and ESCAPED_FORMULA.match(cell) else cell


def build_cell_count_error(location: str, cell_count: int, column_count: int) -> Row:
    return build_error_row(
        location,
        f"This row has {cell_count} cells and the header names {column_count}. Put a text that "
        "contains the separator in double quotes, or name the extra column.",
    )


def _name_cells(
    lines: Iterable[Line | Row], header: list[str], source: Source
) -> Iterator[CellRow]:
    names = list_filled_cells(header)
    for line in lines:
        if isinstance(line, Row):
            yield line
            continue
        location, cells = line
        if list_filled_cells(cells[len(header) :]):
            yield build_cell_count_error(location, len(cells), len(header))
        elif len(names) > 1 and [c.lstrip("\ufeff") for c in list_filled_cells(cells)] == names:
            source.warnings["repeats of the header, left out"] += 1
        else:
            padded = zip(header, chain(cells, [""] * len(header)), strict=False)
            named_cells = {
                name or f"column {column_number}": "" if cell is None else cell
                for column_number, (name, cell) in enumerate(padded, 1)
                if name or cell not in (None, "")
            }
            yield location, named_cells
