"""The Annotate page: a project's queue in the span editor, or a practice editor for visitors."""

from pydantic import Field

from aspectlens.annotations.db.image_store import get_image_path
from aspectlens.annotations.db.ingest import add_post
from aspectlens.annotations.db.projects import get_project, list_projects, update_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post, check_text
from aspectlens.annotations.workflow.progress import get_state_counts
from aspectlens.annotations.workflow.queue import Task, list_recent_post_ids, open_task
from aspectlens.annotations.workflow.responses import ResponseCreate, save_response
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.editor_payloads import (
    AnnotatedInlinePost,
    SpanPayload,
    predict_span_fields,
)
from aspectlens.ui.pages.practice import PRACTICE_CONFIGS, register_practice_handlers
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
from aspectlens.ui.web.serializers import serialize_label_config, serialize_task

CORRECTIONS_PROJECT = "corrections"
MAX_HELD_POSTS = 10_000
MAX_LEASE_COUNT = 10
MAX_REQUESTED_POSTS = 50
DONE_STATES = ("labelled", "disputed", "reviewed", "imported")

_RESUME_SAVING_JS = """() => {
    import(new URL("ui/editor/outbox.js", document.baseURI))
        .then((outbox) => outbox.resumeSaving());
}"""


class HeldPostsPayload(ProjectPayload):
    held_ids: list[RowId] = Field(max_length=MAX_HELD_POSTS)


class LeasePayload(HeldPostsPayload):
    count: int = Field(ge=0, le=MAX_LEASE_COUNT)


class PostsPayload(Payload):
    post_ids: list[RowId] = Field(max_length=MAX_REQUESTED_POSTS)
    review: bool = False


class SavePayload(ResponseCreate):
    """A response, with the name of its author and the text that it was made on."""

    user: Name
    text: str


class StoredSpanPayload(PostPayload, SpanPayload):
    pass


class PredictionPayload(AnnotatedInlinePost):
    model: Name
    warning: str | None = Field(None, max_length=1000)


def build(page: PageContext) -> None:
    store, suggester = page.store, page.suggester
    create_script_view("annotate/annotate.js", elem_id="annotate-editor")
    page.app.load(None, js=_RESUME_SAVING_JS)
    register_practice_handlers()

    def serialize_with_config(task: Task) -> Reply:
        return serialize_task(task, get_project(store, task.project))

    @register_rpc("visitor")
    def get_session(payload: Payload, caller: Caller) -> Reply:
        if not caller.user:
            return {"user": None, "practice_configs": PRACTICE_CONFIGS}
        return {"user": caller.name, "projects": [project.name for project in list_projects(store)]}

    @register_rpc("annotator")
    def lease_posts(payload: LeasePayload, caller: Caller) -> Reply:
        user = caller.require_role("annotator")
        tasks = suggester.lease_tasks(payload.project, user, payload.count, payload.held_ids)
        return {
            "posts": [serialize_task(task) for task in tasks],
            "config": serialize_label_config(get_project(store, payload.project)),
            "progress": _get_progress(store, payload.project),
            "model_error": suggester.error,
        }

    @register_rpc("annotator")
    def get_previous_post(payload: HeldPostsPayload, caller: Caller) -> Reply:
        user, held_ids = caller.require_role("annotator"), set(payload.held_ids)
        for post_id in list_recent_post_ids(store, payload.project, user, limit=len(held_ids) + 1):
            if post_id not in held_ids:
                return {"post": serialize_with_config(suggester.open_task(post_id, user))}
        raise UserError("You have no earlier post in this project.")

    @register_rpc("annotator")
    def get_posts(payload: PostsPayload, caller: Caller) -> Reply:
        """The current version of each post that still exists."""
        user, posts = caller.require_role("annotator"), []
        for post_id in payload.post_ids:
            try:
                posts.append(serialize_with_config(open_task(store, post_id, user, payload.review)))
            except UserError as error:
                if error.code != "post_not_found":
                    raise
        return {"posts": posts}

    # Open to visitors, so that a browser whose session has ended is told to keep the save.
    @register_rpc("visitor")
    def save(payload: SavePayload, caller: Caller) -> Reply:
        if caller.user is None or caller.name != payload.user:
            return {"refused": "You are not signed in as this save's author.", "signed_out": True}
        task = open_task(store, payload.post_id, caller.user)
        # Pending saves outlive a restore, after which their ids may belong to other posts.
        if task.text != payload.text:
            raise UserError("The post is no longer in this database. Discard the edit.")
        result = save_response(store, caller.user, payload)
        return {
            "overruled": result.overruled,
            "progress": _get_progress(store, task.project),
            "model_error": suggester.error,
        }

    @register_rpc("annotator", queue=True)
    def predict_span(payload: StoredSpanPayload, caller: Caller) -> Reply:
        task = open_task(store, payload.post_id, caller.require_role("annotator"))
        if task.blind:
            raise UserError("The model makes no prediction for a post that is used to score it.")
        project = get_project(store, task.project)
        image_path = str(get_image_path(store, task.picture)) if task.picture else None
        return predict_span_fields(task.text, image_path, payload, project)

    @register_rpc("annotator")
    def add_correction(payload: PredictionPayload, caller: Caller) -> Reply:
        """Add a post from the Analyse page to the corrections project."""
        check_text(payload.text)
        is_new_project = all(item.name != CORRECTIONS_PROJECT for item in list_projects(store))
        with payload.write_temp_image() as image_path:
            post = Post.model_validate(dict(payload) | {"picture": image_path})
            post_id = add_post(store, CORRECTIONS_PROJECT, post)
        if is_new_project and post.implicit_aspects is not None:
            # Everything that the Analyse page showed must be open to correction.
            update_project(
                store, CORRECTIONS_PROJECT, label_opinions=True, label_implicit_aspects=True
            )
        task = open_task(store, post_id, caller.require_role("annotator"))
        return {"post": serialize_with_config(task)}


def _get_progress(store: Store, project: str) -> Reply:
    counts = get_state_counts(store, project)
    done_count = sum(counts[state] for state in DONE_STATES)
    return {"project": project, "done": done_count, "total": sum(counts.values()) - counts["copy"]}
