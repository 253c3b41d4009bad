"""Label Studio's JSON, and for reading also JSON-MIN."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, Field, ValidationError

from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.annotations.formats.common.annotators import (
    get_label_studio_task_key,
    iter_merged_rows,
    merge_answers,
)
from aspectlens.annotations.formats.common.image_paths import is_url
from aspectlens.annotations.formats.common.json_text import (
    iter_json_texts,
    parse_object,
    write_json_list,
)
from aspectlens.annotations.formats.common.label_studio_regions import (
    Result,
    build_label_config,
    build_results,
    list_labelled_fields,
    parse_results,
)
from aspectlens.annotations.formats.common.records import LOCAL_FILES_URL
from aspectlens.annotations.formats.common.source import Record, Row, Source, build_error_row
from aspectlens.annotations.formats.common.tool_exports import build_task_fields, build_task_record
from aspectlens.annotations.schema import Post

LABELLED_FIELDS_KEY = "labelled_fields"  # In a task's data: tells "none" from "not labelled".
CONFIG_NAME = "label_config.xml"


class Annotation(BaseModel):
    result: list[Result] = []
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    version: str | int | None = Field(None, alias="model_version")


class Task(BaseModel):
    id: int | str | None = None
    data: Record
    annotations: list[Annotation] = []
    completions: list[Annotation] = []
    predictions: list[Annotation | int] = []  # An export may give only their ids.


def read(source: Source) -> Iterator[Row]:
    return iter_merged_rows(_iter_task_rows(source), get_label_studio_task_key, source)


def _iter_task_rows(source: Source) -> Iterator[Row]:
    for location, text in iter_json_texts(source):
        try:
            item = parse_object(text)
            task = Task.model_validate(
                item if isinstance(item.get("data"), dict) else _expand_flat_task(item)
            )
        except ValidationError as error:
            yield build_error_row(location, format_validation_error(error))
        except UserError as error:
            yield build_error_row(location, str(error))
        else:
            answers = [x for x in (*task.annotations, *task.completions) if not x.was_cancelled]
            answers = [answer for answer in answers if answer.ground_truth] or answers
            predictions = [x for x in task.predictions if isinstance(x, Annotation)][-1:]
            parse = partial(_parse_annotation, task=task, is_prediction=not answers)
            annotations: list[Annotation | None] = [*(answers or predictions)]
            rows = [source.parse_row(location, parse, item) for item in annotations or [None]]
            yield merge_answers(rows, source)


def _expand_flat_task(item: Record) -> Record:
    """JSON-MIN has an annotation's regions beside the task's fields, under the control's name."""
    data, results = {}, []
    for key, values in item.items():
        if (
            isinstance(values, list)
            and values
            and isinstance(values[0], dict)
            and "start" in values[0]
        ):
            results += [{"from_name": key, "value": value} for value in values]
        else:
            data[key] = values
    is_annotated = results or item.get("annotation_id") not in (None, "")
    return {"data": data, "annotations": [{"result": results}] if is_annotated else []}


def _parse_annotation(
    annotation: Annotation | None, source: Source, task: Task, is_prediction: bool
) -> Record:
    results = annotation.result if annotation else []
    data = dict(task.data)
    labelled_fields = data.pop(LABELLED_FIELDS_KEY, None)
    object_names = (result.to_name for result in results if result.value.start is not None)
    record = build_task_record(data, source, next((x for x in object_names if x in data), None))
    if task.id is not None:
        record.setdefault("id", task.id)
    if annotation is None:
        return record
    labels = parse_results(results, record["text"], labelled_fields, source)
    if choices := [c for x in results if x.value.start is None for c in x.value.choices]:
        record["choices"] = choices
        if not (labels["aspects"] or labels.get("implicit_aspects")):
            return record  # The whole text was classified; nobody looked for aspects.
    if is_prediction:
        record["model"] = str(annotation.version or "label-studio")
    return record | labels


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write_json_list(map(_build_task, posts), path)


def _build_task(post: Post) -> Record:
    data = build_task_fields(post, ["image", LABELLED_FIELDS_KEY])
    image, model = data.pop("picture", ""), data.pop("model", None)
    data["image"] = LOCAL_FILES_URL + quote(image) if image and not is_url(image) else image
    if post.aspects is None:
        return {"data": data}
    if labelled_fields := list_labelled_fields(post):
        data[LABELLED_FIELDS_KEY] = " ".join(labelled_fields)
    results = build_results(post)
    if model:
        return {"data": data, "predictions": [{"model_version": model, "result": results}]}
    return {"data": data, "annotations": [{"result": results}]}


def write_config(directory: Path, categories: Iterable[str]) -> Path:
    """Write the labelling interface. A different one of the same name may be the user's own."""
    config, path = build_label_config(categories), directory / CONFIG_NAME
    if path.exists() and path.read_bytes() != config.encode():
        path = path.with_suffix(".new.xml")
    path.write_bytes(config.encode())
    return path
