"""Choose the model that makes a project's suggestions: promote one, or roll back."""

from aspectlens.annotations.db.projects import get_project, list_model_changes, set_model
from aspectlens.annotations.db.runs import ModelRecord, list_model_records
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import Option, UserError
from aspectlens.services.model_store import list_models
from aspectlens.services.retraining.library import get_listed_model


def promote_model(
    store: Store, project: str, model: str, *, force: bool = False, user: str | None = None
) -> None:
    get_listed_model(model)
    current = get_project(store, project).model
    if model == current:
        return
    warning = get_promotion_warning(list_model_records(store, project), current, model)
    if warning and not force:
        message = f"{warning} It was not promoted; to insist, add {{option}}."
        raise UserError(message, "promotion_needs_force", Option("force"))
    set_model(store, project, model, user)


def get_promotion_warning(records: list[ModelRecord], current: str, model: str) -> str | None:
    """Why `model` should replace `current` only with confirmation, or None."""
    scores = {record.name: record.scores for record in records}
    old, new = scores.get(current), scores.get(model)
    if not (old and new and old["test"] == new["test"] and new["posts"]):
        return f"{model} has not been compared with {current} on the same test posts."
    if (new_score := new[new["measure"]]) < (old_score := old[old["measure"]]):
        return f"{model} scores worse than {current}: {new_score:.1f} against {old_score:.1f}."
    return None


def get_previous_model(store: Store, project: str) -> str | None:
    """The model that a roll-back restores. Each undoes one promotion, skipping deleted models."""
    available = {model.name for model in list_models()}
    stack: list[str] = []
    for change in reversed(list_model_changes(store, project)):
        while stack and stack[-1] != change.model and stack[-1] not in available:
            stack.pop()
        if stack[-1:] == [change.model]:
            stack.pop()
        else:
            stack.append(change.previous)
    candidates = available - {get_project(store, project).model}
    return next((name for name in reversed(stack) if name in candidates), None)


def roll_back_model(store: Store, project: str, user: str | None = None) -> str:
    previous = get_previous_model(store, project)
    if previous is None:
        message = f"{project!r} has no earlier model to roll back to. Promote one instead."
        raise UserError(message, "nothing_to_roll_back")
    set_model(store, project, previous, user)
    return previous
