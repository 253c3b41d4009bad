"""Models' predictions for stored posts. A suggestion is never a label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, bindparam, case, delete, exists, insert, select, update

from aspectlens.annotations.annotation import Annotation, clear_fields
from aspectlens.annotations.db.adjudication import update_post_states
from aspectlens.annotations.db.image_store import resolve_image_file
from aspectlens.annotations.db.projects import read_project_by_id
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import is_visible, posts, queue, responses, suggestions
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import MODEL_INPUT_KEYS, Post

_UNANSWERED_STATES = ("unlabelled", "skipped")
_IS_FRESH = suggestions.c.model.is_(None) | (
    suggestions.c.ready & (suggestions.c.model_turn >= bindparam("model_version"))
)
_BY_ID = select(suggestions, _IS_FRESH.label("fresh")).where(suggestions.c.id.in_(bindparam("ids")))
_WITHOUT_SUGGESTION = select(posts).where(
    posts.c.id.in_(bindparam("ids")),
    ~exists().where(suggestions.c.id == posts.c.suggestion_id, _IS_FRESH),
)
_SET_CURRENT = update(posts).where(posts.c.id == bindparam("post"))
_SET_PRIORITY = (
    update(queue)
    .where(queue.c.post_id == bindparam("post"))
    .values(
        model_turn=bindparam("model_version"),
        priority=case((queue.c.priority < 0, queue.c.priority), else_=bindparam("rank")),
    )
)


@dataclass(frozen=True)
class Suggestion:
    id: int
    model: str | None  # None if it was imported from a file that names no model.
    annotation: Annotation  # Restricted to the project's labelled fields.
    warning: str | None
    fresh: bool  # False if it should be predicted again before it is shown.


def read_suggestions(
    db: Connection, project: Project, ids: Sequence[int | None]
) -> dict[int, Suggestion]:
    parameters = {"ids": list(filter(None, ids)), "model_version": project.model_turn}
    fields = project.labelled_fields
    return {
        row.id: Suggestion(
            row.id, row.model, row.annotation.restrict(fields), row.warning, row.fresh
        )
        for row in db.execute(_BY_ID, parameters)
    }


def find_unsuggested_posts(
    store: Store, project: Project, post_ids: Sequence[int]
) -> dict[int, Post]:
    """The posts of `post_ids` that have no fresh suggestion, in that order."""
    found = _read_inputs(store, _WITHOUT_SUGGESTION, ids=post_ids, model_version=project.model_turn)
    return {post_id: found[post_id] for post_id in post_ids if post_id in found}


def find_unranked_posts(store: Store, project: Project, count: int) -> dict[int, Post]:
    """Queued posts that the project's model has not ranked."""
    post_ids = (
        select(queue.c.post_id)
        .where(queue.c.project_id == project.id, queue.c.model_turn < project.model_turn)
        .where(is_visible(queue))
        .order_by(queue.c.model_turn, queue.c.lot)
        .limit(count)
    )
    return _read_inputs(store, select(posts).where(posts.c.id.in_(post_ids)))


def find_unchecked_posts(store: Store, project: Project, after: int, count: int) -> dict[int, Post]:
    """Unreviewed labelled posts with an id above `after` and no prediction by the current model."""
    is_checked = exists().where(
        suggestions.c.id == posts.c.suggestion_id,
        suggestions.c.model.is_not(None),
        suggestions.c.model_turn >= project.model_turn,
    )
    query = select(posts).where(posts.c.project_id == project.id, posts.c.id > after, ~is_checked)
    query = query.where(posts.c.state.in_(("imported", "partial", "labelled")), is_visible(posts))
    return _read_inputs(store, query.order_by(posts.c.id).limit(count))


def save_suggestions(
    store: Store,
    project: Project,
    predictions: Mapping[int, Post],
    *,
    version: str | None = None,
    ready: bool = True,
) -> None:
    """Make each prediction its post's suggestion. Pass `project` as it was before predicting."""
    with store.write_transaction(triggers_snapshot=False) as db:
        insert_suggestions(db, project, predictions, version=version, ready=ready)


def save_priorities(store: Store, project: Project, priorities: Mapping[int, float]) -> None:
    """Set the informative order. Priorities are in [0, 1], and the highest is leased first."""
    rows = [
        {"post": post_id, "model_version": project.model_turn, "rank": max(priority, 0.0)}
        for post_id, priority in priorities.items()
    ]
    if rows:
        with store.write_transaction(triggers_snapshot=False) as db:
            db.execute(_SET_PRIORITY, rows)


def insert_suggestions(
    db: Connection,
    project: Project,
    predictions: Mapping[int, Post],
    *,
    version: str | None = None,
    ready: bool = True,
) -> None:
    """Earlier suggestions are kept if they are `ready`, because they may be on a screen."""
    query = select(*posts.c["id", "state", "suggestion_id"]).where(posts.c.id.in_(predictions))
    targets = db.execute(query).all()
    if not targets:
        return
    shared = {"version": version, "model_turn": project.model_turn, "ready": ready}
    rows = [_build_row(post.id, predictions[post.id]) | shared for post in targets]
    added = db.execute(insert(suggestions).returning(*suggestions.c["post_id", "id"]), rows).all()
    db.execute(_SET_CURRENT, [{"post": row.post_id, "suggestion_id": row.id} for row in added])
    if replaced_ids := [post.suggestion_id for post in targets if post.suggestion_id]:
        was_shown = exists().where(
            responses.c.post_id == suggestions.c.post_id,
            responses.c.suggestion_id == suggestions.c.id,
        )
        is_disposable = suggestions.c.id.in_(replaced_ids) & ~suggestions.c.ready & ~was_shown
        db.execute(delete(suggestions).where(is_disposable))
    if labelled_ids := [post.id for post in targets if post.state not in _UNANSWERED_STATES]:
        update_post_states(db, read_project_by_id(db, project.id), labelled_ids)


def _build_row(post_id: int, prediction: Post) -> dict[str, Any]:
    annotation = Annotation.from_post(prediction) or Annotation()
    annotation.aspects = [clear_fields(aspect, ["explanations"]) for aspect in annotation.aspects]
    return {
        "post_id": post_id,
        "model": prediction.model,
        "annotation": annotation,
        "warning": prediction.error or prediction.warning,
    }


def _read_inputs(store: Store, query: Select[Any], **parameters: Any) -> dict[int, Post]:
    with store.read_transaction() as db:
        return {
            row.id: Post(
                text=row.text,
                picture=resolve_image_file(store, row.picture),
                split=row.split,
                **{key: row.columns[key] for key in MODEL_INPUT_KEYS if key in (row.columns or ())},
            )
            for row in db.execute(query, parameters)
        }
