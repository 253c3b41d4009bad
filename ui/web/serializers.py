"""Posts and annotations as JSON data for the browser."""

from typing import Any, get_args

from pydantic import BaseModel

from aspectlens.annotations.annotation import LabelField
from aspectlens.annotations.project import ProjectSettings
from aspectlens.annotations.schema import ASPECT_PREDICTION_KEYS, Post
from aspectlens.annotations.workflow.queue import Task
from aspectlens.ui.web.files import build_image_url


def serialize_post(post: Post, image_url: str | None = None) -> dict[str, Any]:
    """The record of `post` for the browser, with `image_url` in place of its image's path."""
    return serialize_fields(post) | {"picture": image_url}


def serialize_fields(value: Any) -> Any:
    """`value` as JSON data, with every declared field that is not None.

    Users' own keys are omitted, because Gradio serves any value that looks like a file.
    """
    if isinstance(value, BaseModel):
        fields = ((name, getattr(value, name)) for name in type(value).model_fields)
        return {name: serialize_fields(field) for name, field in fields if field is not None}
    if isinstance(value, list | tuple):
        return [serialize_fields(item) for item in value]
    return value


def serialize_label_config(settings: ProjectSettings) -> dict[str, Any]:
    """What the editor shows and saves in a project: `LabelConfig` of editor/types.js."""
    fields = get_args(LabelField)
    return {
        "fields": [field for field in fields if field in settings.labelled_fields],
        "hidden_fields": [field for field in fields if field not in settings.labelled_fields],
        "prediction_keys": sorted(ASPECT_PREDICTION_KEYS),
        "categories": serialize_fields(settings.categories),
        "guidelines": settings.effective_guidelines,
    }


def serialize_task(task: Task, settings: ProjectSettings | None = None) -> dict[str, Any]:
    """`Post` of editor/types.js. Its keys are stored in pending saves, so do not rename them."""
    suggestion = task.suggestion and serialize_fields(task.suggestion.annotation) | {
        "id": str(task.suggestion.id),
        "model": task.suggestion.model,
        "warning": task.suggestion.warning,
    }
    return (serialize_fields(task.annotation) or {}) | {
        "id": str(task.post_id),
        "name": f"Post {task.source_id or task.post_id}",
        "project": task.project,
        "config": settings and serialize_label_config(settings),
        "text": task.text,
        "picture": task.picture and build_image_url(task.picture),
        "picture_notice": task.image_warning,
        "blind": task.blind,
        "suggestion": suggestion,
        "revision": task.revision,
        "version": task.version,
        "decided": task.state == "reviewed",
        "flagged": task.flagged,
        "copies": task.duplicate_count,
    }
