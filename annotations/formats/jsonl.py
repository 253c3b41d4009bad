"""JSON Lines: one record on each line. Objects with other keys are read as a table's rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.cell_rows import (
    SAMPLE_SIZE,
    CellRow,
    iter_cell_posts,
    list_columns,
)
from aspectlens.annotations.formats.common.column_sample import AmbiguousColumnError, ColumnSample
from aspectlens.annotations.formats.common.json_text import (
    iter_json_texts,
    parse_object,
    write_json_lines,
)
from aspectlens.annotations.formats.common.key_paths import Cells, get_value, iter_object_lists
from aspectlens.annotations.formats.common.source import Row, Source, build_error_row
from aspectlens.annotations.formats.common.source_profiles import match_profile
from aspectlens.annotations.formats.common.text_column import find_text_columns, has_named_text
from aspectlens.annotations.schema import Post

MAX_CANDIDATE_LISTS = 50


def read(source: Source) -> Iterator[Row]:
    objects = _iter_objects(source)
    head = list(islice(objects, SAMPLE_SIZE))
    rows: Iterator[CellRow] = chain(head, objects)
    if path := _find_post_list([row[1] for row in head if not isinstance(row, Row)], source):
        source.warnings[f"files whose posts were read from the list {path!r}"] += 1
        columns = {
            role: _strip_list_path(name, path) for role, name in source.options.columns.items()
        }
        source.options = replace(source.options, columns=columns)
        rows = _unwrap_posts(rows, path)
    yield from iter_cell_posts(rows, source)


def _iter_objects(source: Source) -> Iterator[CellRow]:
    for location, text in iter_json_texts(source):
        try:
            yield location, parse_object(text)
        except UserError as error:
            yield build_error_row(location, str(error))


def _find_post_list(objects: list[Cells], source: Source) -> str | None:
    """The path of the posts, if `objects` are an API's replies such as {"data": [...]}."""
    if any("aspects" in cells or isinstance(cells.get("text"), str) for cells in objects):
        return None
    lists: dict[str, list[Cells]] = {}
    for cells in objects:
        for path, items in iter_object_lists(cells):
            if path in lists or len(lists) < MAX_CANDIDATE_LISTS:
                sample = lists.setdefault(path, [])
                sample += items[: SAMPLE_SIZE - len(sample)]
    if not lists or _has_own_text(objects, source):
        return None
    text_columns = {
        path: column
        for path, items in lists.items()
        if (column := _find_text_column(items, path, source))
    }
    if not text_columns:  # The error about the text column then offers this list's keys.
        return max(lists, key=lambda path: len(lists[path])) if len(objects) == 1 else None
    min_depth = min(path.count(".") for path in text_columns)
    paths = [path for path in text_columns if path.count(".") == min_depth]
    if len(paths) > 1:
        columns = [f"{path}.{text_columns[path]}" for path in paths]
        cause = f"{source.path.name} has several lists that may be the posts ({', '.join(paths)})."
        raise AmbiguousColumnError(cause, "text", columns[0], columns)
    return paths[0]


def _has_own_text(objects: list[Cells], source: Source) -> bool:
    if chosen := source.options.columns.get("text"):
        if len(objects) == 1 and ".0." in chosen:
            return False
        if any(isinstance(get_value(cells, chosen), str) for cells in objects):
            return True
    header = list_columns(objects)
    if match := match_profile(header, objects):
        return chosen in (None, match.get_column_name("text"))
    return not chosen and has_named_text(ColumnSample(source.path.name, header, objects, {}))


def _find_text_column(items: list[Cells], path: str, source: Source) -> str | None:
    header = list_columns(items)
    if chosen := source.options.columns.get("text"):
        column = _strip_list_path(chosen, path)
        is_present = any(name == column or name.endswith(f".{column}") for name in header)
        return column if is_present else None
    if (match := match_profile(header, items)) and "text" in match.profile.templates:
        return match.get_column_name("text")
    candidates, _ = find_text_columns(ColumnSample(source.path.name, header, items, {}))
    return candidates[0] if candidates else None


def _strip_list_path(column: str, path: str) -> str:
    is_prefixed = column.startswith(f"{path}.")
    return column.removeprefix(f"{path}.").removeprefix("0.") if is_prefixed else column


def _unwrap_posts(rows: Iterable[CellRow], path: str) -> Iterator[CellRow]:
    for row in rows:
        if isinstance(row, Row) or not isinstance(items := get_value(row[1], path), list):
            yield row
            continue
        for post_number, item in enumerate(items, 1):
            location = f"{row[0]}, post {post_number}"
            if isinstance(item, dict):
                yield location, item
            else:
                yield build_error_row(location, "This is not a JSON object. Remove it.")


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write_json_lines((post.to_record() for post in posts), path)
