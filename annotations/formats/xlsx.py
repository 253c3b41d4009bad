"""Excel workbooks."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from openpyxl import Workbook, load_workbook
from openpyxl.cell import WriteOnlyCell

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.archive import check_zip
from aspectlens.annotations.formats.common.options import AmbiguousSheetError
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.table_layout import (
    Table,
    build_aspect_rows,
    convert_to_cell,
    open_aspect_table,
    open_post_table,
)
from aspectlens.annotations.formats.common.tables import (
    HEADER_SEARCH_ROWS,
    Line,
    find_header,
    iter_table_posts,
    list_filled_cells,
)
from aspectlens.annotations.schema import Post

MAX_ROWS = 1_048_576  # Excel's own limits.
MAX_CELL_LENGTH = 32_767
MAX_UNPACKED_BYTES = 10**9  # A workbook's shared strings are held in memory.
READ_BATCH_SIZE = 100
# How a workbook escapes what XML cannot hold, and text that happens to look like such an escape.
ESCAPE_SEQUENCE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def read(source: Source) -> Iterator[Row]:
    return iter_table_posts(_suppress_warnings(_iter_lines(source)), source)


def _suppress_warnings(lines: Iterator[Line]) -> Iterator[Line]:
    """openpyxl warns about styles and extensions, which are not read."""
    while True:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            batch = list(islice(lines, READ_BATCH_SIZE))
        if not batch:
            return
        yield from batch


@contextmanager
def _open_workbook(source: Source, *, data_only: bool) -> Iterator[Any]:
    with (
        source.path.open("rb") as file,
        closing(load_workbook(file, read_only=True, data_only=data_only, keep_links=False)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state a size that would hide rows.
        yield book


def _iter_lines(source: Source) -> Iterator[Line]:
    name = source.path.name
    max_bytes = min(MAX_UNPACKED_BYTES, source.options.max_unpacked_bytes)
    cell_count, max_cells = 0, max_bytes // 10
    try:
        with ZipFile(source.path) as archive:
            check_zip(archive, name, max_bytes)
        with ExitStack() as stack:
            book = stack.enter_context(_open_workbook(source, data_only=False))
            sheet = _choose_sheet(book, source)
            result_rows = None
            for row_number, row in enumerate(sheet.iter_rows(), 1):
                cell_count += len(row)  # One cell far to the right makes a row of thousands.
                if row_number > MAX_ROWS or cell_count > max_cells:
                    raise UserError(
                        f"{name} is over the limit of {MAX_ROWS:,} rows or {max_cells:,} cells, "
                        "empty ones included. Copy the table to a new workbook.",
                        "file_too_large",
                    )
                values = [cell.value for cell in row]
                if any(cell.data_type == "f" for cell in row):
                    if result_rows is None:
                        book = stack.enter_context(_open_workbook(source, data_only=True))
                        result_rows = enumerate(book[sheet.title].iter_rows(), 1)
                    results = next(row for number, row in result_rows if number == row_number)
                    values = _replace_formulas(values, results)
                yield f"row {row_number}", list(map(_convert_value, values))
    except UserError:
        raise
    except Exception as error:  # openpyxl has no exception type for a damaged file.
        raise UserError(
            f"{name} is damaged or is not an Excel workbook ({type(error).__name__}). "
            "Save it again as xlsx or CSV.",
            "damaged_file",
        ) from error


def _replace_formulas(values: list[Any], results: Sequence[Any]) -> list[Any]:
    """A formula without a result was text, such as "=) nice", and is kept."""
    return [
        value if result.value is None or result.data_type == "e" else result.value
        for value, result in zip(values, results, strict=True)
    ]


def _convert_value(value: Any) -> Any:
    if isinstance(value, str):
        return ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, date | time | timedelta):
        return str(value)
    return value if isinstance(value, int | float) else None


def _choose_sheet(book: Any, source: Source) -> Any:
    name, requested = source.path.name, source.options.sheet
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    source.sheet_names = [sheet.title for sheet in visible]
    if requested:
        for sheet in book.worksheets:
            if sheet.title.casefold() == requested.casefold():
                return sheet
        raise AmbiguousSheetError(f"{name} has no sheet {requested!r}", book.sheetnames)
    heads = {
        sheet: list(filter(list_filled_cells, islice(sheet.values, 10 * HEADER_SEARCH_ROWS)))
        for sheet in visible
    }
    filled = [sheet for sheet, head in heads.items() if head] or book.worksheets[:1]
    tables = [x for x in filled if find_header(heads.get(x, [])[:HEADER_SEARCH_ROWS], source)]
    if len(tables or filled) > 1:
        titles = [sheet.title for sheet in tables or filled]
        raise AmbiguousSheetError(f"{name} has several sheets that may contain the posts", titles)
    if len(filled) > 1:
        source.warnings[f"other sheets than {tables[0].title}, not read"] += len(filled) - 1
    return (tables or filled)[0]


def fit_post(post: Post, losses: Counter[str]) -> Post | None:
    return post if _fits_cells([post.to_record()], losses) else None


def fit_post_aspects(post: Post, losses: Counter[str]) -> Post | None:
    return post if _fits_cells(build_aspect_rows(post), losses) else None


def _fits_cells(rows: Iterable[Record], losses: Counter[str]) -> bool:
    cells = (convert_to_cell(value) for row in rows for value in row.values())
    if any(isinstance(cell, str) and len(_escape_text(cell)) > MAX_CELL_LENGTH for cell in cells):
        losses[f"posts left out: a cell holds at most {MAX_CELL_LENGTH:,} characters"] += 1
        return False
    return True


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with open_post_table(posts) as table:
        _write_table(table, path)


def write_aspects(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with open_aspect_table(posts) as table:
        _write_table(table, path)


def _write_table(table: Table, path: Path) -> None:
    book = Workbook(write_only=True)
    sheet = book.create_sheet("posts")
    sheet.freeze_panes = "A2"
    sheet.column_dimensions["B"].width = 80
    sheet.append([build_cell(sheet, name) for name in table.header])
    for row_number, row in enumerate(table.iter_rows(), 2):
        if row_number > MAX_ROWS:
            raise UserError(f"Excel holds at most {MAX_ROWS:,} rows. Export as CSV.")
        sheet.append([build_cell(sheet, value) for value in row])
    book.save(path)


def _escape_text(text: str) -> str:
    return NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def build_cell(sheet: Any, value: Any) -> Any:
    """A value or a cell to append to `sheet`. Text never becomes a formula."""
    if type(value) is int and abs(value) >= 10**15:
        value = str(value)  # Excel would round it.
    if not isinstance(value, str):
        return value
    text = _escape_text(value)
    if not text.startswith(("=", "+", "-", "@", "#")):
        return text
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    cell.quotePrefix = True  # It stays text even after someone edits the cell.
    return cell
