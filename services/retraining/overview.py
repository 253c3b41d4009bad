"""A project's models, runs and reports, as the Models page shows them. No torch."""

from typing import Any

from aspectlens.annotations.db import runs
from aspectlens.annotations.db.projects import get_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.services.evaluation.comparison import METRIC_NAMES
from aspectlens.services.model_store import list_models
from aspectlens.services.retraining.launch import can_resume, describe_missing_labels
from aspectlens.services.retraining.promotion import get_previous_model, get_promotion_warning

_CHANGE_LISTS = ("fixed", "broken")


def build_project_overview(store: Store, name: str) -> dict[str, Any]:
    project = get_project(store, name)
    label_counts, records = runs.count_labels(store, name), runs.list_model_records(store, name)
    # Only scores on the newest set of test posts are comparable, so no others are shown.
    newest = max((record.scores for record in records), key=lambda row: row["at"], default={})
    scores, test_set = {}, None
    if newest.get("posts"):
        test_set = {"post_count": newest["posts"], "metric": METRIC_NAMES[newest["measure"]]}
        scores = {
            record.name: record.scores[newest["measure"]]
            for record in records
            if record.scores["test"] == newest["test"]
        }
    trained = {
        record.name: record.model_dump(exclude={"scores"}) for record in records if record.parent
    }
    reported_names = runs.list_reported_models(store, name)
    active_run = runs.get_active_run(store)
    return {
        "project": project.name,
        "current": project.model,
        "effective_model": project.effective_model,
        "previous": get_previous_model(store, name),
        "label_counts": label_counts,
        "missing_labels": describe_missing_labels(label_counts),
        "running_project": active_run and active_run.project,
        "run": describe_latest_run(store, name),
        "test_set": test_set,
        "models": [
            model
            | {
                "score": scores.get(model["name"]),
                "record": trained.get(model["name"]),
                "has_report": model["name"] in reported_names,
                "promotion_warning": get_promotion_warning(records, project.model, model["name"]),
            }
            for model in describe_models()
        ],
    }


def describe_models() -> list[dict[str, Any]]:
    return [
        {"name": model.name, "shipped": model.shipped, "summary": model.summary}
        for model in list_models()
    ]


def describe_latest_run(store: Store, project: str) -> dict[str, Any] | None:
    run = runs.get_latest_run(store, project)
    if not run or (run.status == "done" and not run.result):  # Its model has been deleted.
        return None
    return _describe_run(store, run)


def describe_report(store: Store, project: str, model: str) -> dict[str, Any]:
    """The latest run that compared `model` with the project's model of that time."""
    if not (run := runs.get_latest_report(store, project, model)):
        raise UserError(f"{model} has no report in {project!r}. Compare it first.", "no_report")
    return _describe_run(store, run)


def _describe_run(store: Store, run: runs.Run) -> dict[str, Any]:
    description = run.model_dump(include={"id", "status", "parent", "model", "progress", "error"})
    description |= {"trains": bool(run.settings), "can_resume": can_resume(store, run)}
    if not (result := run.result):
        return description | {"result": None}
    post_ids = [change["id"] for key in _CHANGE_LISTS for change in result[key]]
    texts = runs.get_post_texts(store, run.project, post_ids)  # Erased posts have none.
    changes = {
        key: [row | {"text": texts[row["id"]]} for row in result[key] if row["id"] in texts]
        for key in _CHANGE_LISTS
    }
    # A report of the last release has only the primary metric's interval.
    intervals = result.get("intervals", {result["measure"]: result["interval"]})
    return description | {"result": result | changes | {"intervals": intervals}}
