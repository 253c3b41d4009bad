"""doccano's JSON Lines, of sequence labelling and relation projects. Offsets count UTF-16 units."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from aspectlens.annotations.formats.common.json_text import iter_json_rows, write_json_lines
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.tool_exports import (
    build_task_fields,
    build_task_record,
    has_surrogate_pairs,
    list_utf16_offsets,
    parse_tool_spans,
)
from aspectlens.annotations.schema import Post

SPAN_KEYS = ("entities", "label", "labels")
# The writer adds these two keys, which doccano keeps as metadata.
OFFSET_UNIT_KEY = "offsets"  # "utf-16"; exports of version 0.1 have "code points".
NO_ASPECTS_KEY = "no_aspects"  # Distinguishes a label of no aspects from an unopened text.
EMPTY_LIST_WARNING = "posts with an empty list of spans, as doccano writes for unopened texts"


def read(source: Source) -> Iterator[Row]:
    return iter_json_rows(source, _parse_task)


def _parse_task(task: Record, source: Source) -> Record:
    # A list of plain names classifies the whole text, and stays an ordinary column.
    lists = {key: task[key] for key in SPAN_KEYS if isinstance(task.get(key), list)}
    keys = [key for key, items in lists.items() if not any(isinstance(x, str) for x in items)]
    key = next((key for key in keys if task[key]), keys[0] if keys else None)
    items = task.pop(key) if key else None
    declared_unit = (
        task.pop(OFFSET_UNIT_KEY)
        if task.get(OFFSET_UNIT_KEY) in ("utf-16", "code points")
        else None
    )
    has_no_aspects = task.pop(NO_ASPECTS_KEY, None) is True or source.options.empty_as_none
    text_key = "data" if "text" not in task and "data" in task else None
    record = build_task_record(task, source, text_key)
    if items == [] and not has_no_aspects:
        source.warnings[f"{EMPTY_LIST_WARNING}, left unlabelled"] += 1
        source.has_empty_span_lists = True
    elif items is not None:
        is_from_doccano = "Comments" in task
        if declared_unit and not is_from_doccano:
            spans = parse_tool_spans(items, record["text"], source, declared_unit, "declared")
        elif is_from_doccano and declared_unit != "code points":
            spans = parse_tool_spans(items, record["text"], source, "utf-16", "known")
        else:
            spans = parse_tool_spans(items, record["text"], source, "utf-16", "assumed")
        record |= source.resolve_overlaps(spans)
    return record


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write_json_lines(map(_build_task, posts), path)


def _build_task(post: Post) -> Record:
    task = build_task_fields(post, (*SPAN_KEYS, OFFSET_UNIT_KEY, NO_ASPECTS_KEY))
    if post.aspects is None:
        return task
    offsets = list_utf16_offsets(post.text)
    task["label"] = [
        [offsets[aspect.start], offsets[aspect.end], aspect.polarity or "aspect"]
        for aspect in post.aspects
    ]
    if not post.aspects:
        task[NO_ASPECTS_KEY] = True
    elif has_surrogate_pairs(post.text):
        task[OFFSET_UNIT_KEY] = "utf-16"
    return task
