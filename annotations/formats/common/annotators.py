"""Merge several annotators' answers to one post. If they differ, the post is unlabelled."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from aspectlens.annotations.annotation import IMAGE_FIELDS
from aspectlens.annotations.formats.common.source import Row, Source
from aspectlens.annotations.schema import AspectLabel, Post, Span

DISPUTED_ANSWERS = "disputed_answers"
COMPARED_FIELDS = set(AspectLabel.model_fields).difference(IMAGE_FIELDS)  # No two boxes are equal.


def merge_answers(rows: Sequence[Row], source: Source) -> Row:
    if invalid_row := next((row for row in rows if row.error), None):
        return invalid_row
    labelled = [row for row in rows if row.post.aspects is not None]
    if len(labelled) < 2 or len({_build_label_key(row.post) for row in labelled}) == 1:
        return (labelled or rows)[0]
    source.warnings[
        f"posts whose annotators disagree, left unlabelled; see {DISPUTED_ANSWERS}"
    ] += 1
    records = [row.post.to_record() for row in labelled]
    update = {"aspects": None, "implicit_aspects": None, "complete": True}
    answers = {DISPUTED_ANSWERS: [record["aspects"] for record in records]}
    if any(record.get("implicit_aspects") for record in records):
        answers["disputed_implicit_aspects"] = [item.get("implicit_aspects") for item in records]
    return replace(labelled[0], post=labelled[0].post.model_copy(update=update | answers))


def _build_label_key(post: Post) -> str:
    def dump_spans(spans: Sequence[Span] | None) -> list[object]:
        return [span.model_dump(include=COMPARED_FIELDS, exclude_none=True) for span in spans or ()]

    return json.dumps([dump_spans(post.aspects), dump_spans(post.implicit_aspects)], sort_keys=True)


def iter_merged_rows(
    rows: Iterable[Row], get_task_key: Callable[[Post], object], source: Source
) -> Iterator[Row]:
    """Merge the rows with the same id, text and task key. A key of None merges with nothing."""
    # An unnamed SQLite database is on disk, so memory does not grow with the file.
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE rows (key, row)")
        is_buffering = False
        for index, row in enumerate(rows):
            task_key = None if row.error else get_task_key(row.post)
            if task_key is None and not is_buffering:
                yield row
                continue
            is_buffering = True
            key = index if task_key is None else [task_key, row.post.id, row.post.text]
            values = [row.location, row.post.to_record(), row.error, row.is_empty]
            db.execute("INSERT INTO rows VALUES (?, ?)", (json.dumps(key), json.dumps(values)))
        ordered = db.execute(
            "SELECT min(rowid) OVER (PARTITION BY key) AS first, row FROM rows "
            "ORDER BY first, rowid"
        )
        for _, group in groupby(ordered, lambda item: item[0]):
            yield merge_answers([_load_row(text) for _, text in group], source)


def _load_row(text: str) -> Row:
    location, record, error, is_empty = json.loads(text)
    return Row(location, Post.model_validate(record), error, is_empty=is_empty)


def get_label_studio_task_key(post: Post) -> object:
    """JSON-MIN and CSV have a row for each annotation, under the task's id."""
    return post.id if (post.model_extra or {}).get("annotation_id") else None
