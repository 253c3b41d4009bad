"""The Review page. Its decisions are saved through `annotate_save`, like any other response."""

from collections.abc import Sequence
from typing import Any

from aspectlens.annotations.annotation import Annotation
from aspectlens.annotations.backup.archive import RETENTION_DAYS
from aspectlens.annotations.db.projects import get_project, list_projects
from aspectlens.annotations.schema import Polarity
from aspectlens.annotations.workflow import deletion
from aspectlens.annotations.workflow.queue import Task
from aspectlens.annotations.workflow.responses import get_post_history
from aspectlens.annotations.workflow.review import (
    PostSummary,
    find_likely_errors,
    find_posts,
    list_annotators,
    list_categories,
)
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.progress_plots import STATE_NAMES
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.rpc import (
    Name,
    Payload,
    PostPayload,
    ProjectPayload,
    Reply,
    RowId,
    register_rpc,
)
from aspectlens.ui.web.serializers import serialize_fields, serialize_task

PAGE_SIZE = 50
EXCERPT_LENGTH = 400


class SearchPayload(ProjectPayload):
    after: RowId = 0
    text: Name = ""
    state: Name | None = None
    annotator: Name | None = None
    polarity: Polarity | None = None
    category: Name | None = None
    flagged: bool = False


def build(page: PageContext) -> None:
    store, suggester = page.store, page.suggester
    create_script_view("review/review.js", elem_id="review")

    @register_rpc("reviewer")
    def get_session(payload: Payload, caller: Caller) -> Reply:
        return {
            "user": caller.name,
            "is_admin": caller.has_role("admin"),
            "projects": [project.name for project in list_projects(store)],
            "states": STATE_NAMES,
        }

    @register_rpc("reviewer")
    def search_posts(payload: SearchPayload, caller: Caller) -> Reply:
        posts = find_posts(store, **dict(payload), limit=PAGE_SIZE + 1)
        return {
            "posts": [_serialize_summary(post) for post in posts[:PAGE_SIZE]],
            "has_more": len(posts) > PAGE_SIZE,
            "annotators": list_annotators(store, payload.project),
            "categories": list_categories(store, payload.project),
        }

    @register_rpc("reviewer")
    def list_likely_errors(payload: ProjectPayload, caller: Caller) -> Reply:
        is_checking = suggester.check_labels(payload.project)
        rows = [
            _serialize_summary(error.post) | {"error_confidence": error.confidence}
            for error in find_likely_errors(store, payload.project)
        ]
        return {"posts": rows, "is_checking": is_checking}

    @register_rpc("reviewer")
    def get_post(payload: PostPayload, caller: Caller) -> Reply:
        task = suggester.open_task(payload.post_id, caller.require_role("reviewer"), review=True)
        history = get_post_history(store, task.post_id)
        answers = [response for response in history if response.current]
        # The task of a disputed post starts from one of its answers, but the post has no label.
        label = None if task.state == "disputed" else task.annotation
        return {
            "post": serialize_task(task, get_project(store, task.project)) | {"split": task.split},
            "label": serialize_fields(label),
            "answers": [
                serialize_fields(response.annotation) | {"name": response.user}
                for response in answers
            ],
            "history": [
                vars(response) | {"annotation": serialize_fields(response.annotation)}
                for response in history
            ],
            "row": _serialize_row(task, label, [response.user for response in answers]),
        }

    @register_rpc("admin")
    def preview_erase(payload: PostPayload, caller: Caller) -> Reply:
        return {"question": format_erase_question(deletion.preview_erase(store, payload.post_id))}

    @register_rpc("admin")
    def erase_post(payload: PostPayload, caller: Caller) -> Reply:
        deletion.erase_post(store, payload.post_id)
        return {}


def format_erase_question(scope: deletion.EraseScope) -> str:
    """The text of the confirmation dialog, which counts everything that `erase_post` deletes."""
    duplicate_count = scope.post_count - 1
    subject = "this post"
    if duplicate_count:
        subject += f" and {_format_count(duplicate_count, 'duplicate')} of it"
    answers = _format_count(scope.response_count, "answer")
    sentences = [f"Erase {subject}, with any picture and {answers}? This cannot be undone."]
    if scope.other_projects:
        sentences.append(f"Other projects keep their copies: {', '.join(scope.other_projects)}.")
    sentences.append(
        f"Automatic backups hold the post for up to {RETENTION_DAYS} days. "
        "Exports and backups that you made yourself are not changed."
    )
    return "\n\n".join(sentences)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _serialize_summary(post: PostSummary) -> dict[str, Any]:
    return _serialize_row(post, post.annotation, post.annotators)


def _serialize_row(
    post: PostSummary | Task, label: Annotation | None, annotators: Sequence[str]
) -> dict[str, Any]:
    aspects = [
        aspect for aspect in (label.aspects if label else ()) if aspect.end <= EXCERPT_LENGTH
    ]
    return {
        "id": str(post.post_id),
        "text": post.text[:EXCERPT_LENGTH],
        "aspects": serialize_fields(aspects),
        "implicit_aspects": serialize_fields(label and label.implicit_aspects),
        "state": post.state,
        "state_name": STATE_NAMES[post.state],
        "flagged": post.flagged,
        "annotators": annotators,
    }
