"""Saving and reading responses. Responses are append-only."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import Row, bindparam, delete, insert, select

from aspectlens.annotations.annotation import LABEL_FIELDS, Annotation
from aspectlens.annotations.db.adjudication import (
    ANSWER_KINDS,
    get_decider_ids,
    get_decision,
    get_latest_answers,
    update_post_states,
)
from aspectlens.annotations.db.posts import MAX_ID, read_histories, read_original, read_post
from aspectlens.annotations.db.projects import read_project_by_id
from aspectlens.annotations.db.store import ConflictError, Store
from aspectlens.annotations.db.tables import leases, responses, suggestions
from aspectlens.annotations.duplicates import transfer_annotation
from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import (
    MAX_ASPECT_COUNT,
    Aspect,
    ImplicitAspect,
    Post,
    check_post_limits,
)
from aspectlens.annotations.workflow.accounts import User

Kind = Literal["label", "skip", "flag", "decision", "unflag"]
MAX_COMMENT_LENGTH = 5_000

_BY_KEY = select(*responses.c["id", "post_id", "annotation"]).where(
    responses.c.user_id == bindparam("user"), responses.c.key == bindparam("key")
)
_SUGGESTION = select(*suggestions.c["id", "model", "annotation"]).where(
    suggestions.c.id == bindparam("id"), suggestions.c.post_id == bindparam("post")
)
_RELEASE_LEASE = delete(leases).where(
    leases.c.post_id == bindparam("post"), leases.c.user_id == bindparam("user")
)
_INSERT = insert(responses).returning(responses.c.id)


class ResponseCreate(BaseModel):
    """One save. The client generates `key`, and may send the same save any number of times."""

    key: str = Field(min_length=1, max_length=100)
    post_id: int
    kind: Kind = "label"
    aspects: list[Aspect] = Field(default=[], max_length=MAX_ASPECT_COUNT)
    implicit_aspects: list[ImplicitAspect] | None = Field(default=None, max_length=MAX_ASPECT_COUNT)
    comment: str = Field(default="", max_length=MAX_COMMENT_LENGTH)
    seconds: float = Field(default=0, ge=0, allow_inf_nan=False)
    suggestion_id: int | None = Field(default=None, ge=0, le=MAX_ID)
    # The `Task.version` that the edit started from. Saves queued by an older release have none.
    base_version: int | None = Field(default=None, ge=0, le=MAX_ID)
    # The key of the client's previous answer to this post, whose version it may not know yet.
    base_key: str | None = Field(default=None, max_length=100)
    # Orders one user's saves that have no `base_version`: the highest is current.
    revision: int | None = Field(default=None, ge=0, lt=2**53)


@dataclass(frozen=True)
class SaveResult:
    response_id: int
    repeated: bool
    state: str
    version: int  # The `base_version` for a further edit of this post.
    overruled: bool  # The answer is stored, but a reviewer's different decision stands.


@dataclass(frozen=True)
class Response:
    id: int
    user: str
    kind: Kind
    annotation: Annotation | None
    comment: str
    seconds: float
    suggestion_id: int | None
    created_at: float
    current: bool  # Whether it is this user's latest answer.


def save_response(store: Store, user: User, response: ResponseCreate) -> SaveResult:
    """Store `response` durably, with or without a lease.

    Raises ConflictError if it would replace a response that is newer than its base.
    """
    if response.kind in ("decision", "unflag") and not user.has_role("reviewer"):
        raise UserError("Only a reviewer can decide a post or clear its flag. Ask an admin.")
    with store.write_transaction() as db:
        addressed = read_post(db, response.post_id)
        post = read_original(db, addressed)
        project = read_project_by_id(db, post.project_id)
        history = read_histories(db, [post.id])[post.id]
        if stored := db.execute(_BY_KEY, {"user": user.id, "key": response.key}).first():
            if stored.post_id != post.id:
                raise UserError("This save's key was used for another post. Save it again.")
            overruled = _is_overruled(project, history, user, response, stored.annotation)
            return _build_result(response, stored.id, True, post.state, overruled)

        shown = db.execute(_SUGGESTION, {"id": response.suggestion_id, "post": post.id}).first()
        annotation = None
        if response.kind in ANSWER_KINDS:
            annotation = _validate_annotation(project, addressed.text, response)
            annotation = transfer_annotation(annotation, addressed.text, post.text)
            _check_categories(project, annotation, post, history, shown)
            annotation = _restore_hidden_keys(project, annotation, user, history, shown)
        overruled = _is_overruled(project, history, user, response, annotation)
        if newer := _find_newer_response(history, user, response):
            if (newer.user_id, newer.kind, newer.annotation) != (
                user.id,
                response.kind,
                annotation,
            ):
                raise ConflictError(_describe_conflict(newer, user))
            return _build_result(response, newer.id, True, post.state, overruled)  # A double click.

        values = response.model_dump(include={"key", "kind", "comment", "seconds"}) | {
            "post_id": post.id,
            "project_id": post.project_id,
            "user_id": user.id,
            "annotation": annotation,
            "suggestion_id": shown.id if shown else None,
            "revision": _compute_revision(history, response),
        }
        response_id = db.execute(_INSERT, values).scalar_one()
        db.execute(_RELEASE_LEASE, {"post": post.id, "user": user.id})
        state = update_post_states(db, project, [post.id])[post.id]
        return _build_result(response, response_id, False, state, overruled)


def get_post_history(store: Store, post_id: int) -> list[Response]:
    """Every response to a post, oldest first, restricted to the project's labelled fields."""
    with store.read_transaction() as db:
        post = read_original(db, read_post(db, post_id))
        fields = read_project_by_id(db, post.project_id).labelled_fields
        history = read_histories(db, [post.id])[post.id]
    current_ids = {row.id for row in get_latest_answers(history).values()}
    return [
        Response(
            id=row.id,
            user=row.user,
            kind=row.kind,
            annotation=row.annotation and row.annotation.restrict(fields),
            comment=row.comment,
            seconds=row.seconds,
            suggestion_id=row.suggestion_id,
            created_at=row.created_at,
            current=row.id in current_ids,
        )
        for row in history
    ]


def _build_result(
    response: ResponseCreate, response_id: int, repeated: bool, state: str, overruled: bool
) -> SaveResult:
    # A skip or a flag is not checked against newer answers, so it does not advance the base.
    version = response_id if response.kind in ANSWER_KINDS else response.base_version or 0
    return SaveResult(response_id, repeated, state, version, overruled)


def _validate_annotation(project: Project, text: str, response: ResponseCreate) -> Annotation:
    """The response's labelled fields, without prediction fields or keys that the client added."""
    annotation = Annotation(
        aspects=response.aspects, implicit_aspects=response.implicit_aspects, has_categories=True
    )
    annotation = annotation.as_label().restrict(project.labelled_fields)
    try:
        post = Post.model_validate({"text": text} | annotation.to_record())
    except ValidationError as error:
        raise UserError(f"The answer was not saved: {format_validation_error(error)}.") from error
    check_post_limits(post)
    for span in post.iter_spans():
        span.__pydantic_extra__ = {}
    spans = {"aspects": post.aspects, "implicit_aspects": post.implicit_aspects}
    return annotation.model_copy(update=spans)


def _check_categories(
    project: Project,
    annotation: Annotation,
    post: Row[Any],
    history: Sequence[Row[Any]],
    shown: Row[Any] | None,
) -> None:
    """A category must be in the project's list, or on the post already."""
    unknown = annotation.categories - {category.name for category in project.categories}
    for source in (post.imported, shown and shown.annotation, *(row.annotation for row in history)):
        if unknown and source:
            unknown -= source.categories
    if unknown:
        raise UserError(
            f"The answer was not saved: the project has no category {min(unknown)[:100]!r}. "
            "Choose another.",
            "unknown_category",
        )


def _restore_hidden_keys(
    project: Project,
    annotation: Annotation,
    user: User,
    history: Sequence[Row[Any]],
    shown: Row[Any] | None,
) -> Annotation:
    """Add what the editor does not show, from the annotations that the edit started from."""
    answers = get_latest_answers(history)
    if own := answers.pop(user.id, None):  # It may label fields that were switched off since.
        annotation = annotation.inherit_fields(own.annotation)
    for answer in answers.values():
        annotation = annotation.inherit_extras(answer.annotation)
    if shown:
        suggested = shown.annotation
        # In a file that names no model, these fields are the user's data. Nobody has confirmed
        # them, so they are kept as `source_*`.
        hidden = set(LABEL_FIELDS) - project.labelled_fields if shown.model is None else set()
        for aspect in suggested.aspects if hidden else ():
            values = aspect.model_dump(mode="json", include=hidden, exclude_defaults=True)
            for field, value in values.items():
                aspect.model_extra.setdefault(f"source_{field}", value)
        annotation = annotation.inherit_extras(suggested)
    return annotation


def _find_newer_response(
    history: Sequence[Row[Any]], user: User, response: ResponseCreate
) -> Row[Any] | None:
    """The latest response that `response` would replace, if it is newer than the base."""
    is_deciding = response.kind == "decision" or user.id in get_decider_ids(history)
    if response.kind == "unflag":
        # Another user's answer flags the post too, if it contradicts the decision.
        replaced = [
            row for row in history if row.kind in ("flag", "label") and row.user_id != user.id
        ]
    elif response.kind in ANSWER_KINDS:
        answers = [row for row in history if row.kind in ANSWER_KINDS]
        replaced = [row for row in answers if is_deciding or row.user_id == user.id]
    else:
        return None
    if response.base_version is None:  # The base is unknown, so only a decision is protected.
        return get_decision(history) if is_deciding and response.kind != "unflag" else None
    base = response.base_version
    for row in history:
        if (row.user_id, row.key) == (user.id, response.base_key) and row.kind in ANSWER_KINDS:
            base = max(base, row.id)
    return replaced[-1] if replaced and replaced[-1].id > base else None


def _describe_conflict(newer: Row[Any], user: User) -> str:
    author = "You" if newer.user_id == user.id else newer.user
    action = {"decision": "decided", "flag": "flagged"}.get(newer.kind, "answered")
    return (
        f"{author} {action} this post after it was opened here, so this edit was not saved. "
        "Open the post again to see that version."
    )


def _is_overruled(
    project: Project,
    history: Sequence[Row[Any]],
    user: User,
    response: ResponseCreate,
    annotation: Annotation | None,
) -> bool:
    if response.kind != "label" or annotation is None or user.id in get_decider_ids(history):
        return False
    decision = get_decision(history)
    return bool(
        decision and annotation.find_differences(decision.annotation, project.labelled_fields)
    )


def _compute_revision(history: Sequence[Row[Any]], response: ResponseCreate) -> int:
    if response.base_version is None and response.revision is not None:
        return response.revision
    return max([int(time.time() * 1000), *(row.revision + 1 for row in history)])
