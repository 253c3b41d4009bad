"""Convert named cells, of a table row or a JSON object, to a record."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.common.column_sample import (
    MISSING_VALUES,
    normalize_column_name,
)
from aspectlens.annotations.formats.common.directories import SPLIT_NAMES
from aspectlens.annotations.formats.common.image_paths import IMAGE_SUFFIX
from aspectlens.annotations.formats.common.json_text import parse_literal
from aspectlens.annotations.formats.common.key_paths import Cells, get_value
from aspectlens.annotations.formats.common.source import Record, Source
from aspectlens.annotations.formats.common.spans import parse_aspects
from aspectlens.annotations.schema import POST_PREDICTION_KEYS, SHAREABLE_POST_KEYS, Post

POST_FIELDS = frozenset(Post.model_fields)
ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")
IMAGE_SEPARATOR = re.compile(rf"({IMAGE_SUFFIX})[\s,;|]+|[\s,;|]+(?=https?://)", re.IGNORECASE)
LOCAL_FILES_URL = "/data/local-files/?d="  # How Label Studio serves a local image.
LABEL_STUDIO_PREFIX = re.compile(
    rf"(.*{re.escape(LOCAL_FILES_URL)}|/data/upload/\d+/([0-9a-f]{{8}}-)?)"
)
BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def build_post_record(cells: Cells, roles: Mapping[str, str], source: Source) -> Record:
    """Everything but the aspects. Cells without a role are kept under their own names."""
    assigned = set(roles.values())
    record = {name: _replace_nan(value) for name, value in cells.items() if name not in assigned}
    for name in [name for name in record if name in POST_FIELDS]:
        record |= _convert_field_cell(name, record.pop(name), source)
    values = {role: _replace_nan(get_value(cells, name)) for role, name in roles.items()}
    record["text"] = convert_to_text(values["text"])
    record |= _parse_id(values.get("id"), roles.get("id", ""), source)
    record |= _parse_images(values.get("picture"), source)
    if split := _parse_split(values.get("split")):
        record["split"] = split
    return record


def _convert_field_cell(name: str, value: Any, source: Source) -> Record:
    """A cell without a role that is named like a field of `Post`."""
    if name == "complete" and isinstance(flag := parse_boolean(value), bool | None):
        return {name: flag is not False}
    if name in SHAREABLE_POST_KEYS:  # `Post.from_record` renames it if it does not fit.
        if name in ("implicit_aspects", "anps"):
            value = None if value == "" else parse_list_cell(value)
        return {name: value}
    if source.is_own_export and name in POST_PREDICTION_KEYS:
        return {name: value} if name == "model" and value else {}
    return {f"source_{name}": value}


def build_labelled_record(cells: Cells, roles: Mapping[str, str], source: Source) -> Record:
    record = build_post_record(cells, roles, source)
    if "aspects" in roles and isinstance(record["text"], str):
        value = _replace_nan(get_value(cells, roles["aspects"]))
        record["aspects"] = parse_aspects(value, record["text"])
        restore_model_key(record)
    return record


def restore_model_key(record: Record) -> None:
    """In a table, "model" is often a phone's or a car's. Beside confidences, it is the field."""
    aspects = record.get("aspects")
    is_prediction = aspects and all(aspect.get("confidence") is not None for aspect in aspects)
    if is_prediction and record.get("source_model"):
        record["model"] = record.pop("source_model")


def parse_list_cell(value: Any) -> Any:
    """The list that a cell spells; any other value unchanged."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(UserError):
            return parse_literal(value)
    return value


def _replace_nan(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def convert_to_text(value: Any) -> Any:
    """Convert a scalar to text. A list or an object is returned unchanged, to fail validation."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, int | float) else "" if value is None else value


def parse_boolean(value: Any) -> Any:
    return None if value in (None, "") else BOOLEANS.get(str(value).strip().lower(), value)


def _parse_id(value: Any, column: str, source: Source) -> Record:
    post_id = convert_to_text(value)
    if post_id == "":
        return {}
    if isinstance(post_id, str) and ROUNDED_ID.fullmatch(post_id):
        source.warnings["ids that a spreadsheet rounded (1.2E+18), kept only under source_id"] += 1
        return {"source_id": post_id}
    is_named_id = normalize_column_name(column.partition(" (")[0]) == "id"
    return {"id": post_id} | ({} if is_named_id else {column: post_id})


def _parse_split(value: Any) -> str | None:
    name = str(convert_to_text(value)).strip().lower()
    if name not in SPLIT_NAMES and name not in MISSING_VALUES:
        raise UserError(
            f"split: {name[:40]!r} is not train, dev or test. Correct it, or leave the column "
            "out with {option}.",
            "invalid_split",
            Option("column", "split="),
        )
    return SPLIT_NAMES.get(name)


def _parse_images(value: Any, source: Source) -> Record:
    value = convert_to_text(value)
    if isinstance(value, str) and re.match(r"""\s*\[\s*["']""", value):
        value = parse_literal(value)
    if isinstance(value, list):
        names = list(map(_parse_image_name, value))
    else:
        names = IMAGE_SEPARATOR.sub(r"\1\0", _parse_image_name(value)).split("\0")
    names = [name.strip() for name in names if name.strip().lower() not in MISSING_VALUES]
    if len(names) > 1:
        source.warnings["posts that list several pictures; the first is used"] += 1
        return {"picture": names[0], "all_pictures": names}
    return {"picture": names[0]} if names else {}


def _parse_image_name(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("path") or value.get("url")
    if not isinstance(name := convert_to_text(value), str) or "\0" in name or len(name) > 4000:
        raise UserError("picture: give the name of a picture file.")
    prefix = LABEL_STUDIO_PREFIX.match(name)
    return unquote(name[prefix.end() :]).replace("\0", "") if prefix else name
