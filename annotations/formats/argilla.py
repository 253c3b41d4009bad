"""Argilla's records with a span question, exported nested or flattened. Read only."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.annotations.formats.common.annotators import merge_answers
from aspectlens.annotations.formats.common.json_text import iter_json_texts, parse_object
from aspectlens.annotations.formats.common.source import Record, Row, Source, build_error_row
from aspectlens.annotations.formats.common.tool_exports import build_task_record, parse_tool_spans

UNSUBMITTED_STATUSES = ("draft", "discarded")


class Response(BaseModel):
    value: Any = None
    user_id: Any = None
    status: str | None = None


class Suggestion(BaseModel):
    value: Any = None
    agent: str | None = None


class NestedRecord(BaseModel):
    model_config = ConfigDict(extra="allow")

    fields: Record
    metadata: Record | None = None
    vectors: Any = None
    responses: dict[str, list[Response]] | None = None
    suggestions: dict[str, Suggestion] | None = None


@dataclass
class Task:
    columns: Record
    responses: dict[str, list[Response]] = field(default_factory=dict)  # By question.
    suggestions: dict[str, Suggestion] = field(default_factory=dict)


def read(source: Source) -> Iterator[Row]:
    span_questions = _find_span_questions(source)
    for location, text in iter_json_texts(source):
        try:
            task = _parse_task(parse_object(text))
        except ValidationError as error:
            yield build_error_row(location, format_validation_error(error))
        except UserError as error:
            yield build_error_row(location, str(error))
        else:
            yield _read_task(task, span_questions, location, source)


def _find_span_questions(source: Source) -> list[str]:
    """An empty answer does not show its question's type, so the whole file is scanned first."""
    if chosen := source.options.columns.get("aspects"):
        return [chosen.removesuffix(".responses")]
    questions: dict[str, None] = {}
    for _, text in iter_json_texts(source):
        try:
            task = _parse_task(parse_object(text))
        except (ValidationError, UserError):
            continue
        for question in (*task.responses, *task.suggestions):
            answers = [*task.responses.get(question, ()), task.suggestions.get(question)]
            if any(answer and _is_span_list(answer.value) for answer in answers):
                questions[question] = None
    return list(questions)


def _is_span_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(x, dict) and "start" in x for x in value)


def _parse_task(record: Record) -> Task:
    if isinstance(record.get("fields"), dict):
        nested = NestedRecord.model_validate(record)
        columns = (nested.metadata or {}) | (nested.model_extra or {}) | nested.fields
        # A nested export omits each response's status, so only the record's own tells a draft.
        responses = nested.responses or {}
        for response in (response for items in responses.values() for response in items):
            if response.status is None and record.get("status") == "pending":
                response.status = "draft"
        return Task(columns, responses, nested.suggestions or {})
    task = Task(
        {k: v for k, v in record.items() if ".responses" not in k and ".suggestion" not in k}
    )
    for key, values in record.items():
        if key.endswith(".responses") and isinstance(values, list):
            users, statuses = (record.get(f"{key}.{name}") for name in ("users", "status"))
            task.responses[key.removesuffix(".responses")] = [
                Response(
                    value=value, user_id=_get_item(users, index), status=_get_item(statuses, index)
                )
                for index, value in enumerate(values)
            ]
        elif key.endswith(".suggestion") and values is not None:
            suggestion = Suggestion(value=values, agent=record.get(f"{key}.agent"))
            task.suggestions[key.removesuffix(".suggestion")] = suggestion
    return task


def _get_item(values: Any, index: int) -> Any:
    return values[index] if isinstance(values, list) and index < len(values) else None


def _read_task(task: Task, span_questions: list[str], location: str, source: Source) -> Row:
    columns = dict(task.columns)
    spans_by_user: dict[str, list[Any]] = {}
    unsubmitted = []
    for question, responses in task.responses.items():
        if question not in span_questions:  # It describes the whole post.
            columns[f"{question}.answers"] = [response.value for response in responses]
            continue
        for index, response in enumerate(responses):
            if response.status in UNSUBMITTED_STATUSES:
                unsubmitted.append(response.value)
            elif isinstance(response.value, list):
                spans_by_user.setdefault(str(response.user_id or index), []).extend(response.value)
    if unsubmitted:
        source.warnings["responses that are drafts or discarded, kept as unaccepted_spans"] += 1
        columns["unaccepted_spans"] = unsubmitted
    answers: list[Any] = list(spans_by_user.values())
    model = None
    suggestions = [task.suggestions[name] for name in span_questions if name in task.suggestions]
    if suggestions and not answers:
        answers, model = [suggestions[0].value], suggestions[0].agent or "argilla"

    def parse(items: Any, source: Source) -> Record:
        record = build_task_record(columns, source)
        if items is None:
            return record
        spans = parse_tool_spans(items, record["text"], source)
        return record | source.resolve_overlaps(spans) | {"model": model}

    rows = [source.parse_row(location, parse, items) for items in answers or [None]]
    return merge_answers(rows, source)
