"""Prodigy's JSON Lines. An aspect's other fields are keys of its span, which Prodigy preserves."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.annotators import iter_merged_rows
from aspectlens.annotations.formats.common.json_text import iter_json_rows, write_json_lines
from aspectlens.annotations.formats.common.labels import normalize_label
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.tokens import tokenize_post
from aspectlens.annotations.formats.common.tool_exports import (
    build_task_fields,
    build_task_record,
    parse_tool_spans,
)
from aspectlens.annotations.schema import AspectLabel, Post

# Other views show a model's spans and ask a question about them, so more may be unmarked.
MANUAL_VIEWS = ("ner_manual", "spans_manual", "blocks", "review", "relations")
SPAN_FIELDS = set(AspectLabel.model_fields) - {"polarity"}


def read(source: Source) -> Iterator[Row]:
    return iter_merged_rows(iter_json_rows(source, _parse_task), _get_task_key, source)


def _get_task_key(post: Post) -> object:
    """Each annotator's answer is a line of its own, with the same hash."""
    columns = post.model_extra or {}
    if not (columns.get("_annotator_id") or columns.get("_session_id")):
        return None
    is_manual = columns.get("_view_id", MANUAL_VIEWS[0]) in MANUAL_VIEWS
    return [columns.get("_input_hash" if is_manual else "_task_hash"), post.picture]


def _parse_task(task: Record, source: Source) -> Record:
    task.pop("tokens", None)
    items, answer = task.pop("spans", None), normalize_label(task.pop("answer", None))
    implicit_aspects = {key: task.pop(key) for key in task.keys() & {"implicit_aspects"}}
    if str(task.get("image")).startswith("data:"):
        source.warnings["pictures embedded as data, not read; give their files by name"] += 1
        del task["image"]
    record = build_task_record(task, source)
    is_manual = task.get("_view_id", MANUAL_VIEWS[0]) in MANUAL_VIEWS
    if answer not in ("", "accept", "reject", "ignore"):
        raise UserError(f"answer: {answer[:40]!r} is not accept, reject or ignore. Correct it.")
    if answer in ("reject", "ignore"):
        source.warnings["answers of ignore or reject, which are not labels"] += 1
        unaccepted = {f"source_{key}": value for key, value in implicit_aspects.items()}
        return (
            record
            | unaccepted
            | {"answer": answer}
            | ({"unaccepted_spans": items} if items else {})
        )
    record |= implicit_aspects
    if items is None and not (answer and is_manual):
        return record
    spans = parse_tool_spans(items or [], record["text"], source)
    for span in spans:
        span.pop("token_start", None)
        span.pop("token_end", None)
    return record | source.resolve_overlaps(spans) | ({} if is_manual else {"complete": False})


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write_json_lines(map(_build_task, posts), path)


def _build_task(post: Post) -> Record:
    task = build_task_fields(post, ("tokens", "spans", "answer"))
    if post.implicit_aspects is not None:
        task["implicit_aspects"] = [x.model_dump(exclude_none=True) for x in post.implicit_aspects]
    if post.aspects is None:
        return task
    tokens = tokenize_post(post)
    first_tokens = {start: index for index, (start, _, _) in enumerate(tokens)}
    last_tokens = {end: index for index, (_, end, _) in enumerate(tokens)}
    task["tokens"] = [
        {"text": post.text[start:end], "start": start, "end": end, "id": index, "ws": has_space}
        for index, (start, end, has_space) in enumerate(tokens)
    ]
    task["spans"] = [
        aspect.model_dump(include=SPAN_FIELDS, exclude_none=True)
        | {"token_start": first_tokens[aspect.start], "token_end": last_tokens[aspect.end]}
        | {"label": aspect.polarity or "aspect"}
        for aspect in post.aspects
    ]
    return task | {"answer": "accept"}
