"""Training runs, and the records of the models that a project has trained or scored."""

import socket
import time
from collections.abc import Sequence
from typing import Any, Literal

from filelock import Timeout
from pydantic import BaseModel
from sqlalchemy import Connection, delete, func, insert, select, update

from aspectlens.annotations.db.adjudication import HAS_FINAL_LABEL
from aspectlens.annotations.db.projects import read_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import (
    is_visible,
    model_records,
    posts,
    projects,
    training_runs,
)
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import SPLITS

TRAINING_LOCK = "training"
HEARTBEAT_TIMEOUT_SECONDS = 60
INTERRUPTED_MESSAGE = "The run was interrupted by a crash or a restart."

_RUNS = select(training_runs, projects.c.name.label("project")).join(projects)


class Run(BaseModel):
    """Without `settings` nothing is trained: `model` is only compared with `parent`."""

    id: int
    project: str
    status: Literal["running", "done", "failed", "cancelled"]
    parent: str
    model: str
    pid: int | None  # Set once its process holds the training lock.
    host: str
    settings: dict[str, Any] | None
    progress: dict[str, Any] | None
    result: dict[str, Any] | None
    error: str | None
    updated_at: float


class ModelRecord(BaseModel):
    """A model that the project did not train has only a name and scores."""

    name: str
    parent: str | None
    snapshot: str | None  # A hash of the labels that it was trained on.
    label_count: int | None
    settings: dict[str, Any] | None
    seed: int | None
    scores: dict[str, Any]
    created_at: float


def add_run(store: Store, project: str, model: str, **fields: Any) -> int:
    get_active_run(store)
    with store.write_transaction() as db:
        _check_no_active_run(db)
        target = read_project(db, project)
        row = {
            "project_id": target.id,
            "parent": target.model,
            "model": model,
            **_build_start_fields(),
        }
        return (
            db.execute(insert(training_runs).returning(training_runs.c.id), row | fields).one().id
        )


def reopen_run(store: Store, run_id: int) -> None:
    get_active_run(store)
    with store.write_transaction() as db:
        _check_no_active_run(db)
        db.execute(update(training_runs).where(training_runs.c.id == run_id), _build_start_fields())


def update_run(store: Store, run_id: int, **fields: Any) -> bool:
    """Update a run if it is still running. Return whether it was."""
    with store.write_transaction(triggers_snapshot="status" in fields) as db:
        return _update_if_running(db, run_id, fields)


def finish_run(
    store: Store,
    run: Run,
    records: dict[str, dict[str, Any]],
    result: dict[str, Any],
    progress: dict[str, Any],
) -> bool:
    """Mark a run as done and store its models' records, unless it was cancelled."""
    with store.write_transaction() as db:
        if not _update_if_running(
            db, run.id, {"status": "done", "result": result, "progress": progress}
        ):
            return False
        project_id = read_project(db, run.project).id
        for name, record in records.items():
            is_record = (model_records.c.project_id == project_id) & (model_records.c.name == name)
            if not db.execute(update(model_records).where(is_record), record).rowcount:
                row = {"project_id": project_id, "run_id": run.id, "name": name}
                db.execute(insert(model_records), row | record)
        return True


def get_run(store: Store, run_id: int) -> Run | None:
    return _find_latest_run(store, training_runs.c.id == run_id)


def get_latest_run(store: Store, project: str) -> Run | None:
    return _find_latest_run(store, projects.c.name == project.strip())


def get_active_run(store: Store) -> Run | None:
    run = _find_latest_run(store, training_runs.c.status == "running")
    return run if run and run.status == "running" else None


def list_model_records(store: Store, project: str) -> list[ModelRecord]:
    with store.read_transaction() as db:
        in_project = model_records.c.project_id == read_project(db, project).id
        rows = db.execute(select(model_records).where(in_project).order_by(model_records.c.id))
        return [ModelRecord(**row) for row in rows.mappings()]


def get_latest_report(store: Store, project: str, model: str) -> Run | None:
    """The latest finished run that has a result for `model`."""
    return _find_latest_run(store, _has_report(project) & (training_runs.c.model == model))


def list_reported_models(store: Store, project: str) -> set[str]:
    with store.read_transaction() as db:
        query = select(training_runs.c.model).join(projects).where(_has_report(project))
        return set(db.scalars(query))


def delete_model_records(store: Store, model: str) -> None:
    """Delete the records and run results of `model`, in every project."""
    with store.write_transaction() as db:
        db.execute(delete(model_records).where(model_records.c.name == model))
        db.execute(update(training_runs).where(training_runs.c.model == model).values(result=None))


def count_labels(store: Store, project: str) -> dict[str, int]:
    """Posts with a final label in each split. A shared label counts once."""
    with store.read_transaction() as db:
        rows = db.execute(
            select(posts.c.split, func.count())
            .where(posts.c.project_id == read_project(db, project).id, is_visible(posts))
            .where(HAS_FINAL_LABEL)
            .group_by(posts.c.split)
        )
        return {**dict.fromkeys(SPLITS, 0), **{row[0]: row[1] for row in rows}}


def get_post_texts(store: Store, project: str, source_ids: Sequence[str]) -> dict[str, str]:
    """A run's result holds only ids and offsets, so that an erased post leaves no text in it."""
    with store.read_transaction() as db:
        in_project = posts.c.project_id == read_project(db, project).id
        query = select(*posts.c["source_id", "text"]).where(
            in_project, posts.c.source_id.in_(source_ids)
        )
        return {row.source_id: row.text for row in db.execute(query)}


def _has_report(project: str) -> Any:
    is_finished = (training_runs.c.status == "done") & training_runs.c.result.is_not(None)
    return is_finished & (projects.c.name == project.strip())


def _build_start_fields() -> dict[str, Any]:
    return {"status": "running", "pid": None, "host": socket.gethostname(), "error": None}


def _update_if_running(db: Connection, run_id: int, fields: dict[str, Any]) -> bool:
    running = (training_runs.c.id == run_id) & (training_runs.c.status == "running")
    return bool(db.execute(update(training_runs).where(running), fields).rowcount)


def _check_no_active_run(db: Connection) -> None:
    if other := db.execute(_RUNS.where(training_runs.c.status == "running")).first():
        raise UserError(
            f"A run is under way for {other.project.strip()!r}, and only one runs at a time. "
            "Wait for it, or cancel it on the Models page."
        )


def _find_latest_run(store: Store, condition: Any) -> Run | None:
    """The latest run that meets `condition`, marked as failed if its process has died."""
    query = _RUNS.where(condition).order_by(training_runs.c.id.desc()).limit(1)
    with store.read_transaction() as db:
        row = db.execute(query).mappings().first()
    run = Run(**row) if row else None
    if run and run.status == "running" and not _is_alive(store, run):
        update_run(store, run.id, status="failed", error=INTERRUPTED_MESSAGE)
        return get_run(store, run.id)
    return run


def _is_alive(store: Store, run: Run) -> bool:
    if run.pid is None or run.host != socket.gethostname():
        return time.time() - run.updated_at < HEARTBEAT_TIMEOUT_SECONDS
    try:
        with store.get_file_lock(TRAINING_LOCK).acquire(timeout=0):
            return False
    except Timeout:
        return True
