"""Assigning posts to annotators. A lease reserves a post until it is answered or expires."""

import random
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, delete, func, insert, select, update

from aspectlens.annotations.annotation import Annotation, LabelField
from aspectlens.annotations.db.adjudication import (
    ANSWER_KINDS,
    get_decider_ids,
    get_latest_answers,
    overlay_label,
)
from aspectlens.annotations.db.posts import MAX_ID, read_histories, read_original, read_post
from aspectlens.annotations.db.projects import read_project, read_project_by_id
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.suggestions import Suggestion, read_suggestions
from aspectlens.annotations.db.tables import is_visible, leases, posts, queue, responses
from aspectlens.annotations.duplicates import EVALUATION_RATIO, is_blind
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import Order, Project
from aspectlens.annotations.schema import Split
from aspectlens.annotations.workflow.accounts import User

LEASE_SECONDS = 15 * 60
MAX_TASKS = 50
MAX_EXCLUDED = 10_000


def _count_rows(*conditions: Any) -> Any:
    # Compared with 0 instead of NOT EXISTS, which PostgreSQL may run as a join of whole tables.
    return select(func.count()).where(*conditions).scalar_subquery()


# Built once: building a statement takes several times as long as executing it.
_IS_OWN_LEASE = leases.c.user_id == bindparam("user")
_IS_LEASED = leases.c.post_id == queue.c.post_id
_DELETE_EXPIRED = delete(leases).where(leases.c.expires_at <= bindparam("now"))
_RENEW = update(leases).where(_IS_OWN_LEASE, leases.c.post_id.in_(bindparam("posts")))
_OWN_LEASES = (
    select(*leases.c["post_id", "position"])
    .where(_IS_OWN_LEASE, _count_rows(_IS_LEASED, queue.c.project_id == bindparam("project")) > 0)
    .order_by(leases.c.position)
)
_QUEUED = (
    select(queue.c.post_id)
    .where(queue.c.project_id == bindparam("project"), is_visible(queue))
    .limit(bindparam("count"))
)
_UNASSIGNED = _QUEUED.where(queue.c.answers == 0, _count_rows(_IS_LEASED) == 0)
_unflags = responses.alias("unflags")
_LATER_UNFLAG_COUNT = _count_rows(
    _unflags.c.post_id == responses.c.post_id,
    _unflags.c.kind == "unflag",
    _unflags.c.id >= responses.c.id,
)
# Clearing a flag returns the post to everyone who has not answered it.
_OWN_RESPONSE_COUNT = _count_rows(
    responses.c.post_id == queue.c.post_id,
    responses.c.user_id == bindparam("user"),
    responses.c.kind.in_(ANSWER_KINDS) | (_LATER_UNFLAG_COUNT == 0),
)
_AVAILABLE_TO_USER = _QUEUED.where(
    _OWN_RESPONSE_COUNT == 0,
    _count_rows(_IS_LEASED, _IS_OWN_LEASE) == 0,
    queue.c.answers + _count_rows(_IS_LEASED) < bindparam("required_count"),
    queue.c.post_id.not_in(bindparam("excluded")),
)
_duplicates = posts.alias("duplicates")
_DUPLICATE_COUNT = _count_rows(_duplicates.c.original_id == posts.c.id, is_visible(_duplicates))
_POSTS = select(posts, _DUPLICATE_COUNT.label("duplicate_count")).where(
    posts.c.id.in_(bindparam("posts"))
)


@dataclass(frozen=True)
class Task:
    """A post as one user may see it. Annotations are restricted to `labelled_fields`."""

    post_id: int
    project: str
    source_id: str
    text: str
    picture: str | None
    image_warning: str | None
    split: Split
    blind: bool
    labelled_fields: frozenset[LabelField]
    suggestion: Suggestion | None
    annotation: Annotation | None  # If set, the editor starts from it instead of the suggestion.
    version: int  # The id of the post's latest response, or 0. See `ResponseCreate.base_version`.
    revision: int
    state: str
    flagged: bool
    duplicate_count: int


def lease_tasks(
    store: Store, project: str, user: User, count: int = 3, exclude: Collection[int] = ()
) -> list[Task]:
    """Lease the next `count` posts that are not in `exclude`, and renew the user's leases."""
    if not 0 <= count <= MAX_TASKS or len(exclude) > MAX_EXCLUDED:
        raise UserError(f"Ask for at most {MAX_TASKS} posts, excluding at most {MAX_EXCLUDED:,}.")
    excluded = {post_id for post_id in exclude if 0 < post_id <= MAX_ID}
    with store.write_transaction(triggers_snapshot=False) as db:
        settings = read_project(db, project)
        now = time.time()
        db.execute(_DELETE_EXPIRED, {"now": now})
        held = db.execute(_OWN_LEASES, {"user": user.id, "project": settings.id}).all()
        expiry = {"expires_at": now + LEASE_SECONDS}
        if held:
            db.execute(_RENEW, {"user": user.id, "posts": [row.post_id for row in held], **expiry})
        held_ids = [row.post_id for row in held if row.post_id not in excluded][:count]
        if new_ids := _select_posts(db, settings, user, count - len(held_ids), excluded):
            first_position = held[-1].position + 1 if held else 0
            rows = [
                {"post_id": post_id, "user_id": user.id, "position": position, **expiry}
                for position, post_id in enumerate(new_ids, first_position)
            ]
            db.execute(insert(leases), rows)
    with store.read_transaction() as db:
        return _build_tasks(db, settings, user, held_ids + new_ids, review=False)


def open_task(store: Store, post_id: int, user: User, review: bool = False) -> Task:
    """One post, without a lease. Only with `review` can it show other users' answers."""
    if review and not user.has_role("reviewer"):
        raise UserError("Only a reviewer can open other people's answers. Ask an admin.")
    with store.read_transaction() as db:
        post = read_original(db, read_post(db, post_id))
        return _build_tasks(db, read_project_by_id(db, post.project_id), user, [post.id], review)[0]


def list_recent_post_ids(store: Store, project: str, user: User, limit: int = 50) -> list[int]:
    """The posts that `user` last responded to, newest first."""
    with store.read_transaction() as db:
        newest_first = (
            select(responses.c.post_id)
            .where(responses.c.project_id == read_project(db, project).id)
            .where(responses.c.user_id == user.id)
            .order_by(responses.c.id.desc())
        )
        post_ids: dict[int, None] = {}  # An ordered set: an edited post has several responses.
        with db.execute(newest_first.execution_options(yield_per=100)) as rows:
            while len(post_ids) < limit and (row := rows.fetchone()):
                post_ids[row.post_id] = None
        return list(post_ids)


def release_leases(store: Store, user: User) -> None:
    with store.write_transaction(triggers_snapshot=False) as db:
        db.execute(delete(leases).where(leases.c.user_id == user.id))


def list_upcoming_post_ids(store: Store, project: str, count: int) -> list[int]:
    """The next posts that nobody has leased or answered."""
    with store.read_transaction() as db:
        settings = read_project(db, project)
        parameters = {"project": settings.id, "count": count}
        queries = _apply_order(_UNASSIGNED, settings.order)
        return [post_id for query in queries for post_id in db.scalars(query, parameters)]


@cache
def _apply_order(candidates: Select[Any], order: Order) -> list[Select[Any]]:
    if order != "informative":
        return [candidates.order_by(queue.c.lot if order == "random" else queue.c.post_id)]
    # Dev and test posts form a second query, in random order: a sample that the model selected
    # would not represent the collection.
    ranked = candidates.order_by(queue.c.priority.desc())
    return [ranked.where(queue.c.priority >= 0), ranked.where(queue.c.priority < 0)]


def _select_posts(
    db: Connection, project: Project, user: User, count: int, excluded: set[int]
) -> list[int]:
    parameters = {
        "project": project.id,
        "user": user.id,
        "count": count,
        "excluded": list(excluded),
        "required_count": project.annotators_per_post,
    }
    queries = _apply_order(_AVAILABLE_TO_USER, project.order)
    streams = [list(db.scalars(query, parameters)) for query in queries]
    selected: list[int] = []
    while len(selected) < count and (remaining := [stream for stream in streams if stream]):
        selected.append(remaining[-1 if random.random() < EVALUATION_RATIO else 0].pop(0))
    return selected


def _build_tasks(
    db: Connection, project: Project, user: User, post_ids: Sequence[int], review: bool
) -> list[Task]:
    rows = {row.id: row for row in db.execute(_POSTS, {"posts": post_ids})}
    histories = read_histories(db, post_ids)
    suggested = read_suggestions(db, project, [row.suggestion_id for row in rows.values()])
    return [
        _build_task(project, user, post, histories[post.id], suggested, review)
        for post in (rows[post_id] for post_id in post_ids if post_id in rows)
    ]


def _build_task(
    project: Project,
    user: User,
    post: Row[Any],
    history: Sequence[Row[Any]],
    suggested: dict[int, Suggestion],
    review: bool,
) -> Task:
    own = get_latest_answers(history).get(user.id)
    label = own.annotation if own else None
    # A decider's save replaces the decision, so the edit has to start from the decision.
    if (review and post.state != "disputed") or user.id in get_decider_ids(history):
        label = post.label
    annotation = overlay_label(label, post.imported)
    blind = is_blind(post.split, post.family, project.blind_share)
    return Task(
        post_id=post.id,
        project=project.name,
        source_id=post.source_id,
        text=post.text,
        picture=post.picture,
        image_warning=None if post.picture else _format_image_warning(post.picture_name),
        split=post.split,
        blind=blind,
        labelled_fields=project.labelled_fields,
        suggestion=None if blind else suggested.get(post.suggestion_id),
        annotation=annotation and annotation.restrict(project.labelled_fields),
        version=history[-1].id if history else 0,
        revision=own.revision if own else 0,
        state=post.state,
        flagged=post.flagged,
        duplicate_count=post.duplicate_count,
    )


def _format_image_warning(name: str | None) -> str | None:
    if name is None:
        return None
    cause = "was given only as a link" if "://" in name else f"{name} was missing or unreadable"
    return f"The picture {cause}, so this post is shown, and was analysed, as text only."
