"""The report as an Excel workbook: a summary sheet, and a sheet for each table."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from aspectlens.annotations.formats.xlsx import build_cell
from aspectlens.services.collection.content import Share, Table
from aspectlens.services.collection.quotes import find_excerpt
from aspectlens.services.collection.rankings import TITLES, build_topic_table
from aspectlens.services.collection.report.document import LIMITS, Document

MAX_TOPIC_ROWS = 1000
SHARE_HEADERS = ("posts", "share", "95% low", "95% high")
SHEET_TITLES = {"comparison": "Groups", "trend": "Trend", "agreement": "Agreement"}
_HEADER_FILL = PatternFill("solid", start_color="E8ECF4")
_BOLD = Font(bold=True)
_WRAPPED = Alignment(wrap_text=True, vertical="top")


def write_workbook(document: Document, path: Path) -> None:
    workbook, summary = Workbook(write_only=True), document.summary
    paragraphs = [
        (document.status.name, [*summary.scope_notes, *document.warnings]),
        ("Key findings", [statement.text for statement in summary.key_findings]),
        *(
            (section.title, [statement.text for statement in section.statements])
            for section in summary.sections.values()
        ),
    ]
    _add_text_sheet(workbook, "Summary", paragraphs)
    _add_wide_sheet(workbook, "Totals", summary.totals)
    for kind, title in TITLES.items():
        _add_wide_sheet(workbook, title, build_topic_table(document.scope, kind, MAX_TOPIC_ROWS))
    for key, title in SHEET_TITLES.items():
        tables = summary.sections[key].tables if key in summary.sections else []
        if tables:
            _add_wide_sheet(workbook, title, tables[0])
        if tables[1:]:
            header = ["Category", "Polarity", summary.by, "Posts in the group"]
            header += [*(name.capitalize() for name in SHARE_HEADERS), "Against the rest"]
            rows = _iter_cell_rows(tables[1:])
            _add_sheet(workbook, "Categories by group", header, rows, [30, 12, 24])
    header = ["Category", "Polarity", "Quote", "Source"]
    _add_sheet(workbook, "Quotes", header, _iter_quote_rows(document), [26, 12, 100, 44])
    _add_text_sheet(workbook, "Method", [("Method", document.method), ("Limits", LIMITS)])
    workbook.save(path)


def _list_share_values(share: Share) -> list[Any]:
    return [share.count, share.ratio, share.low, share.high]


def _iter_cell_rows(tables: Sequence[Table]) -> Iterator[list[Any]]:
    for table in tables:
        for row in table.rows:
            for group, share in zip(table.share_headers, row.shares, strict=True):
                labels = [row.label, row.selection.polarity, group]
                yield [*labels, share.total, *_list_share_values(share), share.significance]


def _iter_quote_rows(document: Document) -> Iterator[list[Any]]:
    for group in document.summary.quote_groups:
        for quote in group.quotes:
            text = document.quoted_posts[quote.post_id].text
            start, end = find_excerpt(text, quote.finding_start)
            excerpt = "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
            source = document.describe_source(quote.post_id)
            yield [group.title, group.share.selection.polarity, excerpt, source]


def _add_wide_sheet(workbook: Workbook, title: str, table: Table) -> None:
    header = [table.label_header, "Posts"]
    header += [f"{name}: {part}" for name in table.share_headers for part in SHARE_HEADERS]
    rows = (
        [row.label, row.post_count, *(v for share in row.shares for v in _list_share_values(share))]
        for row in table.rows
    )
    _add_sheet(workbook, title, header, rows, [30])


def _add_sheet(
    workbook: Workbook, title: str, header: list[str], rows: Iterable[list[Any]], widths: list[int]
) -> None:
    """`widths` are those of the first columns. Every float in `rows` is a share."""
    sheet = workbook.create_sheet(title)
    sheet.freeze_panes = "B2"
    for index, width in enumerate(widths + [13] * (len(header) - len(widths)), 1):
        sheet.column_dimensions[get_column_letter(index)].width = width
    sheet.append([_build_styled_cell(sheet, name, is_header=True) for name in header])
    for row in rows:
        sheet.append([_build_styled_cell(sheet, value) for value in row])


def _add_text_sheet(
    workbook: Workbook, title: str, paragraphs: Iterable[tuple[str, list[str]]]
) -> None:
    sheet = workbook.create_sheet(title)
    sheet.column_dimensions["A"].width = 130
    for heading, lines in paragraphs:
        if lines:
            sheet.append([_build_styled_cell(sheet, heading, is_header=True)])
            for line in (*lines, None):
                sheet.append([_build_styled_cell(sheet, line)])


def _build_styled_cell(sheet: Any, value: Any, is_header: bool = False) -> Cell:
    cell = build_cell(sheet, value)
    cell = cell if isinstance(cell, Cell) else WriteOnlyCell(sheet, cell)
    if isinstance(value, float):
        cell.number_format = "0.0%"
    elif isinstance(value, str):
        cell.alignment = _WRAPPED
    if is_header:
        cell.font, cell.fill = _BOLD, _HEADER_FILL
    return cell
