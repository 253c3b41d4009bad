"""Shared by the annotation tools' formats: a task's own fields, and offsets from a browser."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.columns import choose_columns
from aspectlens.annotations.formats.common.key_paths import get_value
from aspectlens.annotations.formats.common.records import build_labelled_record
from aspectlens.annotations.formats.common.source import Record, Source, is_inside_word
from aspectlens.annotations.formats.common.spans import normalize_aspect
from aspectlens.annotations.schema import Post

OffsetUnit = Literal["code points", "utf-16"]
NO_LABEL_COLUMNS = dict.fromkeys(("aspects", "aspect"), "")


class ToolSpan(BaseModel):
    model_config = ConfigDict(extra="allow")

    start: int
    end: int
    text: str = ""
    polarity: str | int | float | None = None


TOOL_SPANS = TypeAdapter(list[ToolSpan])


def build_task_record(fields: Record, source: Source, text_key: str | None = None) -> Record:
    """The text, image and other fields of a task, under whichever names they have."""
    chosen = {**NO_LABEL_COLUMNS, **source.options.columns}
    text_key = "text" if "text" in fields and text_key not in fields else text_key
    if text_key := text_key or source.roles.get("text"):
        chosen.setdefault("text", text_key)
    if source.roles and get_value(fields, chosen["text"]) is None:
        fields = fields | {chosen["text"]: ""}
    chosen = {
        role: name
        for role, name in chosen.items()
        if role == "text" or not name or get_value(fields, name) is not None
    }
    if isinstance(fields.get("aspects"), list):
        chosen["aspects"] = "aspects"
    roles = choose_columns(source, list(fields), [fields], chosen)
    source.header = source.header or list(fields)
    source.roles = {**roles, **source.roles}
    record = build_labelled_record(fields, roles, source)
    if not isinstance(record["text"], str):
        raise UserError(f"{roles['text']}: give the text as one string.")
    return record


def parse_tool_spans(
    items: Any,
    text: str,
    source: Source,
    unit: OffsetUnit = "code points",
    certainty: Literal["assumed", "known", "declared"] = "known",
) -> list[Record]:
    """A tool's spans, in order, with offsets in code points.

    `unit` is what the tool counts. Unless the file `declared` it, the other unit is used when the
    spans fit it better. If the tool is only `assumed`, spans that fit both are reported.
    """
    if not isinstance(items, list):
        raise UserError("The spans are not a list. Export the file again.")
    spans = [span.model_dump() for span in TOOL_SPANS.validate_python(map(normalize_aspect, items))]
    converted = _convert_from_utf16(text, spans) if has_surrogate_pairs(text) else None
    if converted and converted != spans:
        expected, other = (converted, spans) if unit == "utf-16" else (spans, converted)
        advantage = _score_fit(other, text) - _score_fit(expected, text)
        spans = other if advantage > 0 and certainty != "declared" else expected
        counted = "two characters" if spans is converted else "one character"
        if spans is other:
            source.warnings[f"posts whose offsets counted an emoji as {counted}, corrected"] += 1
        elif advantage == 0 and certainty == "assumed":
            source.warnings[
                f"posts whose spans fit either way of counting an emoji, read as {counted}"
            ] += 1
    for span in spans:
        covered = text[span["start"] : span["end"]]
        if span["text"] and _remove_spacing(span["text"]) == _remove_spacing(covered):
            span["text"] = covered
    return spans


def has_surrogate_pairs(text: str) -> bool:
    """Whether UTF-16, in which JavaScript counts, gives `text` other offsets."""
    return max(text, default="") > "\uffff"


def list_utf16_offsets(text: str) -> list[int]:
    """The UTF-16 offset of each code point offset, up to and including `len(text)`."""
    return [0, *accumulate(2 if character > "\uffff" else 1 for character in text)]


def _convert_from_utf16(text: str, spans: list[Record]) -> list[Record] | None:
    indexes = {offset: index for index, offset in enumerate(list_utf16_offsets(text))}
    if any(span[edge] not in indexes for span in spans for edge in ("start", "end")):
        return None
    return [span | {"start": indexes[span["start"]], "end": indexes[span["end"]]} for span in spans]


def _remove_spacing(text: str) -> str:
    return re.sub(r"\s|\\n", "", text)  # Label Studio writes a line break as a backslash and n.


def _score_fit(spans: Iterable[Record], text: str) -> int:
    """2 if each span covers its quote or whole words, 1 if some add white space, else 0 or -1."""
    scores = [2]
    for span in spans:
        start, end = span["start"], span["end"]
        covered = text[start:end]
        if end > len(text):
            scores.append(-1)
        elif span["text"]:
            scores.append(2 * (_remove_spacing(span["text"]) == _remove_spacing(covered)))
        elif not covered.strip() or is_inside_word(text, start, end):
            scores.append(0)
        else:
            scores.append(2 if covered == covered.strip() else 1)
    return min(scores)


def build_task_fields(post: Post, reserved_keys: Iterable[str] = ()) -> Record:
    """A post's record without its spans. A column named like a reserved key is renamed."""
    record = post.to_record()
    record.pop("aspects", None)
    record.pop("implicit_aspects", None)
    for key in sorted(record.keys() & set(reserved_keys)):
        record[f"source_{key}"] = record.pop(key)
    return record
