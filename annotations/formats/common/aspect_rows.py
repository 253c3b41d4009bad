"""Read tables with a row for each aspect. A post's rows need not be adjacent."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.key_paths import Cells, get_value
from aspectlens.annotations.formats.common.labels import normalize_label
from aspectlens.annotations.formats.common.placeholder import PLACEHOLDER
from aspectlens.annotations.formats.common.records import (
    build_post_record,
    convert_to_text,
    parse_boolean,
    parse_list_cell,
    restore_model_key,
)
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.spans import fill_offsets
from aspectlens.annotations.formats.registry import ASPECT_LABEL_FIELDS
from aspectlens.annotations.schema import ASPECT_TYPES, MAX_TEXT_LENGTH, POLARITIES

NO_ASPECTS = "no aspects"  # In the polarity column: labelled as having none.
IMPLICIT = "implicit"  # In the aspect_type column: the row is an implicit aspect.
PROBABILITY_COLUMNS = {polarity: f"p_{polarity}" for polarity in POLARITIES}
# Columns that always describe the aspect. Whether `category` does is decided by its role.
LABEL_FIELD_COLUMNS = tuple(name for name in ASPECT_LABEL_FIELDS if name != "category")
ASPECT_FIELD_COLUMNS = (
    *LABEL_FIELD_COLUMNS,
    "confidence",
    "ordinal",
    *PROBABILITY_COLUMNS.values(),
)
MAX_ROWS_PER_POST = 20_000

Roles = Mapping[str, str]


def iter_grouped_rows(
    rows: Iterable[tuple[str, Cells] | Row], roles: Roles, source: Source
) -> Iterator[Row]:
    # An unnamed SQLite database is on disk, so memory does not grow with the table.
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE rows (id, post, span, location, cells)")
        previous: Cells = {}
        for row in rows:
            if isinstance(row, Row):
                yield row
                continue
            location, cells = row
            previous = cells = _inherit_post_cells(cells, previous, roles)
            db.execute(
                "INSERT INTO rows VALUES (?, ?, ?, ?, ?)",
                (*_build_keys(cells, roles), location, json.dumps(cells)),
            )
        key = "post" if not source.is_own_export and _has_id_per_aspect(db) else "post, id"
        if key == "post":
            source.warnings["tables whose ids count aspects, so a post has its first row's id"] += 1
        ordered = db.execute(
            f"SELECT min(rowid) OVER (PARTITION BY {key}) AS first, location, cells "
            "FROM rows ORDER BY first, rowid"
        )
        parse = partial(_parse_group, roles=roles)
        for _, group in groupby(ordered, lambda row: row[0]):
            loaded = ((location, json.loads(cells)) for _, location, cells in group)
            for locations, cell_rows in _split_at_repeats(loaded, roles):
                yield source.parse_row(", ".join(locations[:5]), parse, cell_rows)


def _get_cell(cells: Cells, roles: Roles, role: str) -> str:
    return str(convert_to_text(get_value(cells, roles[role]))) if role in roles else ""


def _inherit_post_cells(cells: Cells, previous: Cells, roles: Roles) -> Cells:
    """Under a merged or blank text cell, a row continues the post above it."""
    term = _get_cell(cells, roles, "aspect").strip()
    if (
        _get_cell(cells, roles, "text")
        or _get_cell(cells, roles, "id") not in ("", _get_cell(previous, roles, "id"))
        or not (term and term in _get_cell(previous, roles, "text"))
    ):
        return cells
    shared = [roles[role] for role in ("id", "text", "picture", "split") if role in roles]
    return cells | {name: previous.get(name) for name in shared if not cells.get(name)}


def _get_text(cells: Cells, roles: Roles) -> str:
    text, term = _get_cell(cells, roles, "text"), _get_cell(cells, roles, "aspect")
    fits = text.count(PLACEHOLDER) * len(term) <= MAX_TEXT_LENGTH
    return text.replace(PLACEHOLDER, term) if term and fits and "start" not in roles else text


def _build_keys(cells: Cells, roles: Roles) -> tuple[str, str, str]:
    """The keys of the row's id, post and span."""
    text = _get_text(cells, roles)
    if "start" not in roles and PLACEHOLDER not in _get_cell(cells, roles, "text"):
        text = " ".join(text.split())  # Without offsets to shift, spacing makes no new post.
    post = [text, _get_cell(cells, roles, "picture"), _get_cell(cells, roles, "split")]
    span = [_get_cell(cells, roles, "aspect"), _get_cell(cells, roles, "start")]
    return json.dumps(_get_cell(cells, roles, "id").strip()), json.dumps(post), json.dumps(span)


def _has_id_per_aspect(db: sqlite3.Connection) -> bool:
    """No id repeats, yet a text does, with other aspects."""
    is_unique = db.execute("SELECT count(DISTINCT id) = count(*) FROM rows").fetchone()[0]
    repeated = "SELECT 1 FROM rows GROUP BY post HAVING count(DISTINCT span) > 1 LIMIT 1"
    return bool(is_unique and db.execute(repeated).fetchone())


def _split_at_repeats(
    rows: Iterable[tuple[str, Cells]], roles: Roles
) -> Iterator[tuple[list[str], list[Cells]]]:
    """A span that occurs again starts a duplicate of the post, such as a retweet."""
    locations: list[str] = []
    group: list[Cells] = []
    seen: set[tuple[str, ...]] = set()
    for location, cells in rows:
        term, start, text = (_get_cell(cells, roles, role) for role in ("aspect", "start", "text"))
        span = (term, start, text if PLACEHOLDER in text else "")
        # Implicit aspects may share a span.
        is_implicit = _parse_aspect_type(cells.get("aspect_type")) == IMPLICIT
        is_unique = bool(start or span[2]) or text.count(term) <= 1 or not term
        if (is_unique and not is_implicit and span in seen) or len(group) >= MAX_ROWS_PER_POST:
            yield locations, group
            locations, group, seen = [], [], set()
        locations.append(location)
        group.append(cells)
        if not is_implicit:
            seen.add(span)
    yield locations, group


def _parse_group(group: list[Cells], source: Source, roles: Roles) -> Record:
    first = group[0]
    assigned = {*roles.values(), *ASPECT_FIELD_COLUMNS}
    names = dict.fromkeys(name for cells in group for name in cells if name not in assigned)
    # A column that differs between a post's rows describes the aspect.
    varying = [
        name
        for name in names
        if any(cells.get(name) not in (first.get(name), "", None) for cells in group)
    ]
    shared = {name: first[name] for name in first if name not in (*varying, *ASPECT_FIELD_COLUMNS)}
    record = build_post_record(shared | {roles["text"]: _get_text(first, roles)}, roles, source)
    aspects, implicit_aspects = [], []
    for cells in group:
        span = _parse_span(cells, roles, varying, source)
        if span.get("aspect_type") == IMPLICIT:
            del span["aspect_type"]
            implicit_aspects.append(span)
        elif span:
            aspects.append(span)
    if implicit_aspects:
        record["implicit_aspects"] = fill_offsets(implicit_aspects, record["text"])
    has_none = normalize_label(_get_cell(first, roles, "polarity")) == NO_ASPECTS
    if aspects or implicit_aspects or has_none:
        record["aspects"] = fill_offsets(aspects, record["text"])
        restore_model_key(record)
    elif category := _get_cell(first, roles, "category"):
        record[roles["category"]] = category
    return record


def _parse_span(cells: Cells, roles: Roles, varying: list[str], source: Source) -> Record:
    term, label, text = (_get_cell(cells, roles, role) for role in ("aspect", "polarity", "text"))
    start, end = (_parse_integer(_get_cell(cells, roles, role), role) for role in ("start", "end"))
    if term == "NULL" and not end and term not in text:
        term, start = "", None
    if not term.strip() and start is None:
        if normalize_label(label) not in ("", NO_ASPECTS):
            source.warnings["rows with a polarity but no aspect, whose polarity is not used"] += 1
        return {}
    if start is None and PLACEHOLDER in text:
        start = text.index(PLACEHOLDER)
    elif start is not None and term and text[start:end].strip() == term.strip():
        term = text[start:end]
    span: Record = {name: cells[name] for name in varying if cells.get(name) not in (None, "")}
    span |= {"start": start, "end": end, "text": term, "polarity": label}
    if category := _get_cell(cells, roles, "category").strip():
        span["category"] = category
    return span | _parse_field_cells(cells)


def _parse_aspect_type(cell: object) -> object:
    """A known type in any letter case. Any other value is returned unchanged."""
    name = str(cell).strip().lower()
    return name if name in (*ASPECT_TYPES, IMPLICIT) else cell


def _parse_field_cells(cells: Cells) -> Record:
    fields = {
        name: parse_list_cell(cells[name])
        for name in ASPECT_FIELD_COLUMNS
        if cells.get(name) not in (None, "")
    }
    if "aspect_type" in fields:
        fields["aspect_type"] = _parse_aspect_type(fields["aspect_type"])
    if "pictured" in fields:
        fields["pictured"] = parse_boolean(fields["pictured"])
    if "ordinal" in fields:
        fields["ordinal"] = _parse_integer(fields["ordinal"], "ordinal")
    if isinstance(confidence := fields.get("confidence"), str):
        is_number = confidence.replace(",", "").replace(".", "").strip().isdecimal()
        del fields["confidence"]
        fields["confidence" if is_number else "source_confidence"] = confidence.replace(",", ".")
    if all(name in fields for name in PROBABILITY_COLUMNS.values()):
        fields["probabilities"] = {
            polarity: str(fields.pop(name)).replace(",", ".")
            for polarity, name in PROBABILITY_COLUMNS.items()
        }
    return fields


def _parse_integer(value: Any, name: str) -> int | None:
    number = normalize_label(value)
    if number in ("", "nan", "na", "null"):
        return None
    if not number.isdecimal() or len(number) > 9:
        raise UserError(f"{name}: {number[:40]!r} is not a whole number. Count characters from 0.")
    return int(number)
