"""Reading and changing projects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection, bindparam, insert, select, update

from aspectlens.annotations.db.adjudication import STATES, update_post_states
from aspectlens.annotations.db.store import ConflictError, Store
from aspectlens.annotations.db.tables import (
    is_visible,
    model_changes,
    projects,
    responses,
    state_counts,
)
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import DEFAULT_MODEL, Project, ProjectSettings

MAX_NAME_LENGTH = 100
_PREDICTION_SETTINGS = {"scheme", "domain", "categories"}  # A change makes suggestions stale.

_BY_NAME = select(projects).where(projects.c.name == bindparam("name"), is_visible(projects))
_BY_ID = select(projects).where(projects.c.id == bindparam("id"), is_visible(projects))


@dataclass(frozen=True)
class ModelChange:
    model: str
    previous: str
    user: str | None
    created_at: float


def list_projects(store: Store) -> list[Project]:
    with store.read_transaction() as db:
        rows = db.execute(select(projects).where(is_visible(projects))).mappings()
        return sorted((Project(**row) for row in rows), key=lambda project: project.name.casefold())


def get_project(store: Store, name: str) -> Project:
    with store.read_transaction() as db:
        return read_project(db, name)


def update_project(
    store: Store, name: str, *, base: Mapping[str, Any] | None = None, **settings: Any
) -> Project:
    """Change some of a project's `ProjectSettings`, and recompute the states that they affect.

    `base` holds the values that the caller's form loaded. A setting that equals its base value is
    not written. If another writer has changed a setting that differs, ConflictError is raised.
    """
    base_values = _validate_settings(base or {})
    changes = {
        key: value
        for key, value in _validate_settings(settings).items()
        if key not in base_values or value != base_values[key]
    }
    with store.write_transaction() as db:
        before = read_project(db, name)
        changes = {key: value for key, value in changes.items() if value != getattr(before, key)}
        for key in changes:
            if key in base_values and getattr(before, key) != base_values[key]:
                raise ConflictError(
                    f"The settings were not saved: someone else has changed “{_get_title(key)}” "
                    "since you opened them. Load their version, and make your change again."
                )
        if changes.keys() & _PREDICTION_SETTINGS:
            changes["model_turn"] = before.model_turn + 1
        after = before.model_copy(update=changes)
        if changes:
            values = after.model_dump(include=set(changes))
            db.execute(update(projects).where(projects.c.id == before.id).values(values))
        if "annotators_per_post" in changes or after.labelled_fields != before.labelled_fields:
            answered = select(responses.c.post_id).where(responses.c.project_id == after.id)
            update_post_states(db, after, db.scalars(answered.distinct()).all())
    return after


def set_model(store: Store, name: str, model: str, user: str | None = None) -> None:
    """Make `model` the project's model. Existing suggestions become stale."""
    with store.write_transaction() as db:
        project = read_project(db, name)
        change = {"project_id": project.id, "model": model, "previous": project.model, "user": user}
        db.execute(insert(model_changes), change)
        db.execute(
            update(projects)
            .where(projects.c.id == project.id)
            .values(model=model, model_turn=project.model_turn + 1)
        )


def list_model_changes(store: Store, name: str) -> list[ModelChange]:
    """Every promotion and rollback, newest first."""
    with store.read_transaction() as db:
        rows = db.execute(
            select(*model_changes.c["model", "previous", "user", "created_at"])
            .where(model_changes.c.project_id == read_project(db, name).id)
            .order_by(model_changes.c.id.desc())
        )
        return [ModelChange(*row) for row in rows]


def read_project(db: Connection, name: str) -> Project:
    if not isinstance(name, str) or not name.strip():
        raise UserError("No project is chosen. Choose one, or import posts to make one.")
    if row := db.execute(_BY_NAME, {"name": name.strip()}).mappings().first():
        return Project(**row)
    raise UserError(
        f"There is no project named {name[:MAX_NAME_LENGTH]!r}. "
        "Check the name, or import posts to make it.",
        "project_not_found",
    )


def read_project_by_id(db: Connection, project_id: int) -> Project:
    if row := db.execute(_BY_ID, {"id": project_id}).mappings().first():
        return Project(**row)
    raise UserError("This project is no longer in the store: it was deleted.", "project_not_found")


def ensure_project(db: Connection, name: str, batch: int = 0, **settings: Any) -> Project:
    """Find the project, or create it with `settings`, hidden for as long as `batch` is."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise UserError(f"Give the project a name of 1 to {MAX_NAME_LENGTH} printable characters.")
    has_name = projects.c.name == name
    if db.scalar(select(projects.c.id).where(has_name)) is None:
        row = {"name": name, "model": DEFAULT_MODEL, "batch": batch}
        row |= ProjectSettings(**settings).model_dump()
        project_id = db.execute(insert(projects).returning(projects.c.id), row).scalar_one()
        db.execute(
            insert(state_counts).values(project_id=project_id, posts=0),
            [{"state": state} for state in STATES],
        )
    elif not batch:  # It must now outlive the import that created it, should that import fail.
        db.execute(update(projects).where(has_name).values(batch=0))
    return Project(**db.execute(select(projects).where(has_name)).mappings().one())


def _validate_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    try:
        settings = ProjectSettings(**values)
    except ValidationError as error:
        details = error.errors()[0]
        title, message = _get_title(str(details["loc"][0])), details["msg"]
        raise UserError(
            f"The settings were not saved. {title}: {message.removeprefix('Value error, ')}.",
            "invalid_setting",
        ) from error
    return {key: getattr(settings, key) for key in values}


def _get_title(key: str) -> str:
    field = ProjectSettings.model_fields.get(key)
    return field.title if field and field.title else key
