"""Assign a role to each column of a table. Where two columns qualify, the user must choose."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from aspectlens.annotations.errors import Option
from aspectlens.annotations.formats.common.column_sample import (
    ROLE_NAMES,
    ColumnSample,
    normalize_column_name,
)
from aspectlens.annotations.formats.common.image_column import find_image_columns
from aspectlens.annotations.formats.common.options import AmbiguousInputError
from aspectlens.annotations.formats.common.placeholder import PLACEHOLDER
from aspectlens.annotations.formats.common.source import Source
from aspectlens.annotations.formats.common.text_column import find_text_columns

__all__ = ["choose_columns", "normalize_column_name"]

SPAN_LIST = re.compile(r"""\s*\[\s*\{.*['"](start|from|term)""", re.DOTALL)
OFFSET = re.compile(r"\s*\d{1,6}([.,]0+)?\s*")


def choose_columns(
    source: Source,
    header: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    chosen: Mapping[str, str],
) -> dict[str, str]:
    """Role -> column, for the roles that the table has. `chosen` overrides the choice."""
    sample = ColumnSample(source.path.name, header, rows, chosen, source.options.format == "jsonl")
    for role, name in chosen.items():
        if role not in ROLE_NAMES:
            raise AmbiguousInputError(
                f"{role!r} is not a role for {{option}}. Use {', '.join(ROLE_NAMES)}.",
                "invalid_option",
                Option("column"),
            )
        if name:
            sample.roles[role] = _resolve_column(sample, role, name)
    if "text" not in chosen:
        candidates, is_by_values = find_text_columns(sample)
        sample.assign_role("text", candidates)
        if is_by_values:
            source.warnings[f"files whose text column, {candidates[0]!r}, was chosen by values"] = 1
    if "text" not in sample.roles:
        raise sample.build_error("does not say which column is the text", "text", header)
    sample.assign_role("id", _find_id_columns(sample))
    sample.assign_role("split", sample.find_named_columns("split"))
    if "picture" not in chosen:
        has_directory = source.options.image_directory is not None
        sample.assign_role("picture", find_image_columns(sample, source.find_image))
        if has_directory and "picture" not in sample.roles and "id" in sample.roles:
            ids = sample.get_values(sample.roles["id"])
            if sum(source.find_image(post_id) is not None for post_id in ids) * 2 > len(ids):
                sample.roles["picture"] = sample.roles["id"]
    _assign_label_roles(sample)
    if not source.is_own_export and _has_unfilled_placeholders(sample):
        cause = f"has {PLACEHOLDER} in its texts, but does not say which column is the aspect"
        raise sample.build_error(cause, "aspect", header)
    return sample.roles


def _has_unfilled_placeholders(sample: ColumnSample) -> bool:
    if {"aspect", "aspects"} & {*sample.roles, *sample.chosen} or not sample.list_free_columns():
        return False
    texts = sample.get_values(sample.roles["text"])
    return len(texts) > 1 and all(PLACEHOLDER in text for text in texts)


def _resolve_column(sample: ColumnSample, role: str, name: str) -> str:
    if name in sample.header or sample.get_raw_values(name):
        return name
    key = normalize_column_name(name)
    matches = [column for column in sample.header if normalize_column_name(column) == key]
    matches = matches or [column for column in sample.header if column.endswith(f".{name}")]
    if len(matches) != 1:
        raise sample.build_error(f"has no column {name!r}", role, sample.header)
    return matches[0]


def _find_id_columns(sample: ColumnSample) -> list[str]:
    """The id beside a nested text, else the one in the nearest object around it."""
    text_path = sample.roles["text"]
    keys = text_path.split(".")[:-1] if sample.is_nested(text_path) else []
    for depth in range(len(keys), -1, -1):
        named = sample.find_named_columns("id", "".join(f"{key}." for key in keys[:depth]))
        if any(normalize_column_name(name) == "id" for name in named):
            return named
        # In a table of comments, post_id is not the row's own id: it occurs with several texts.
        if len(unique := list(filter(sample.has_one_text_per_value, named))) == 1:
            return unique
    return []


def _assign_label_roles(sample: ColumnSample) -> None:
    if "aspect" not in sample.chosen:
        sample.assign_role("aspects", _find_aspect_list_columns(sample))
    if "aspects" in sample.roles:
        return
    terms = sample.find_named_columns("aspect")
    offsets = {
        role: [
            name
            for name in sample.find_named_columns(role)
            if all(map(OFFSET.fullmatch, sample.get_values(name)))
            or (normalize_column_name(name) == role and terms)
        ]
        for role in ("start", "end")
    }
    has_polarity = "polarity" in sample.roles or bool(sample.find_named_columns("polarity"))
    has_offsets = all(offsets.values()) or "start" in sample.roles
    is_named_aspect = any(normalize_column_name(name).startswith("aspect") for name in terms)
    if has_polarity or has_offsets or is_named_aspect:
        sample.assign_role("aspect", terms)
    # A polarity without a span describes the whole post, and stays an ordinary column.
    if "aspect" in sample.roles or (has_offsets and has_polarity and "aspect" not in sample.chosen):
        sample.assign_role("polarity", sample.find_named_columns("polarity"))
        sample.assign_role("start", offsets["start"])
        sample.assign_role("end", offsets["end"] if "start" in sample.roles else [])
        # Beside aspect_category, a column named category describes the post.
        columns = sample.list_free_columns()
        specific = [name for name in columns if normalize_column_name(name) == "aspectcategory"]
        sample.assign_role("category", specific or sample.find_named_columns("category"))


def _find_aspect_list_columns(sample: ColumnSample) -> list[str]:
    named = sample.find_named_columns("aspects")
    is_term_column = sample.find_named_columns("polarity") and any(
        not value.lstrip().startswith("[") and ":" not in value
        for name in named
        for value in sample.get_values(name)
    )
    if named and not is_term_column:
        return named
    # Label Studio names the column after its control, which can have any name.
    return [
        name
        for name in sample.list_free_columns()
        if not sample.is_nested(name)
        and any(map(SPAN_LIST.match, values := sample.get_values(name)))
        and (
            normalize_column_name(name) in ("label", "labels", "spans", "aspect")
            or any('"labels"' in value for value in values)
        )
    ]
