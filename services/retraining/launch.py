"""Start, resume and cancel a run. A worker process does the work. No torch."""

import shutil
import subprocess
from pathlib import Path
from threading import Thread

from aspectlens.annotations.db import runs
from aspectlens.annotations.db.projects import get_project, list_projects
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.services.evaluation.comparison import describe_required_labels
from aspectlens.services.retraining.library import (
    find_unused_name,
    get_listed_model,
    get_models_directory,
)
from aspectlens.services.subprocesses import start_module
from aspectlens.services.training.settings import TrainSettings

MIN_TRAIN_POSTS = 20


def describe_missing_labels(label_counts: dict[str, int]) -> str | None:
    """Why a project with these `label_counts` cannot be retrained yet, or None if it can."""
    missing_count = MIN_TRAIN_POSTS - label_counts["train"]
    if missing_count <= 0:
        return None
    return f"Retraining needs {describe_required_labels(missing_count, 'train')}."


def start_retraining(
    store: Store, project: str, settings: TrainSettings | None = None, user: str | None = None
) -> int:
    """Start fine-tuning the project's current model, and return the run's id."""
    get_listed_model(get_project(store, project).effective_model)
    if message := describe_missing_labels(runs.count_labels(store, project)):
        raise UserError(message, "too_few_labels")
    recorded_names = [record.name for record in runs.list_model_records(store, project)]
    name = find_unused_name(store, project, recorded_names)
    record = (settings or TrainSettings()).to_record()
    return _start_run(store, project, name, settings=record, started_by=user)


def start_comparison(store: Store, project: str, model: str, user: str | None = None) -> int:
    """Start comparing `model` with the project's current one, and return the run's id."""
    get_listed_model(model)
    if not runs.count_labels(store, project)["test"]:
        message = "No test post is labelled, so nothing can be scored. Label more posts."
        raise UserError(message, "too_few_labels")
    return _start_run(store, project, model, started_by=user)


def can_resume(store: Store, run: runs.Run) -> bool:
    is_interrupted = run.status == "failed" and bool(run.settings)
    return is_interrupted and get_run_directory(store, run.id).exists()


def resume_run(store: Store, project: str) -> int:
    """Resume a failed run from its last complete epoch, on the labels that it started with."""
    run = runs.get_latest_run(store, project)
    if not (run and can_resume(store, run)):
        message = f"{project!r} has no interrupted run to resume. Start a new run."
        raise UserError(message, "nothing_to_resume")
    runs.reopen_run(store, run.id)
    _start_worker(store, run.id)
    return run.id


def cancel_run(store: Store, project: str) -> None:
    """The worker notices within a second, deletes the run's directory and exits."""
    if run := runs.get_latest_run(store, project):
        runs.update_run(store, run.id, status="cancelled")


def get_run_directory(store: Store, run_id: int) -> Path:
    """A hidden directory beside the models, so that a finished model moves there atomically."""
    return get_models_directory(store) / f".run-{run_id}"


def _start_run(store: Store, project: str, model: str, **fields: object) -> int:
    run_id = runs.add_run(store, project, model, **fields)
    # A failed run's directory contains posts, so it is kept only while the run can be resumed.
    latest_runs = (runs.get_latest_run(store, other.name) for other in list_projects(store))
    resumable = {
        get_run_directory(store, run.id) for run in latest_runs if run and can_resume(store, run)
    }
    for directory in set(get_models_directory(store).glob(".run-*")) - resumable:
        shutil.rmtree(directory, ignore_errors=True)
    _start_worker(store, run_id)
    return run_id


def _start_worker(store: Store, run_id: int) -> None:
    env = {
        "ASPECTLENS_HOME": str(store.home.absolute()),
        "ASPECTLENS_DATABASE_URL": store.engine.url.render_as_string(hide_password=False),
    }
    module = "aspectlens.services.retraining.worker"
    worker = start_module(module, str(run_id), env=env, stdin=subprocess.PIPE, stdout=2)
    Thread(target=worker.wait, daemon=True).start()  # Keeps the pipe open, and reaps the process.
