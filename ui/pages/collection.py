"""Collection: upload a file and start its analysis. collection_rpc.py serves the results."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import gradio as gr

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import PostReader
from aspectlens.services.categories.definitions import parse_categories
from aspectlens.services.categories.taxonomy import Taxonomy
from aspectlens.services.collection import SAMPLE_NOTE, SAMPLE_PATH
from aspectlens.services.collection.analysis import JobStatus, iter_input_posts
from aspectlens.services.collection.columns import list_date_columns
from aspectlens.services.collection.estimates import count_work, estimate_seconds, format_duration
from aspectlens.services.collection.job import (
    VISITOR_MAX_POSTS,
    Job,
    JobRequest,
    build_storage_error,
)
from aspectlens.services.model_store import DEFAULT_MODEL, SMALL_MODEL, find_model
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.collection_rpc import get_owner, get_token, register_handlers, run_task
from aspectlens.ui.pages.upload_fields import Choices
from aspectlens.ui.pages.uploads import (
    Preview,
    Upload,
    build_upload_input,
    fill_preview,
    format_page_error,
    parse_choices,
    receive_upload,
    require_upload,
)
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web import inference
from aspectlens.ui.web.auth import Caller, get_caller
from aspectlens.ui.web.files import VISITOR_LIMIT_NOTE, allocate_directory

ESTIMATE_SAMPLE_SIZE = 5000
SAMPLE_MAX_BYTES = 2 * 10**6
CATEGORIES_PLACEHOLDER = (
    "delivery: late, lost or damaged parcels\nprice\n…or leave this empty for a proposal"
)


def build(page: PageContext) -> None:
    upload = gr.State()
    with gr.Row(elem_id="collection-start"):
        with gr.Column(scale=1, min_width=280):
            files = build_upload_input(label="Posts and their pictures", elem_id="collection-files")
            sample = gr.Button("Try it on sample hotel reviews", elem_id="collection-sample")
            categories = gr.Textbox(
                label="Categories, one a line (optional)",
                placeholder=CATEGORIES_PLACEHOLDER,
                lines=3,
                elem_id="collection-categories",
            )
            gr.Markdown(
                "Find what a whole file of posts criticises and praises, where, and whether it is "
                f"changing. {SAMPLE_NOTE} Visitors get the first {VISITOR_MAX_POSTS} posts. "
                f"{VISITOR_LIMIT_NOTE} A file enters no project, and is deleted when left unused.",
                elem_classes="al-muted",
            )
        with gr.Column(scale=2, min_width=280):
            view = create_script_view("data/upload.js", elem_id="collection-view")
    results = create_script_view("collection/collection.js", elem_id="collection-results")

    def handle_task(event: gr.EventData, request: gr.Request) -> dict[str, Any]:
        outcome = run_task(page.store, getattr(event, "task", None), get_caller(request))
        return {"outcome": outcome, "revision": uuid4().hex}

    shared: dict[str, Any] = {"concurrency_limit": 4, "concurrency_id": "collection"}
    latest = {"trigger_mode": "always_last", **shared}
    files.change(take_upload, [files, upload], [upload, view], **latest)
    view.input(update_preview, upload, view, show_progress="minimal", **latest)
    view.submit(start_job, [upload, categories], results, show_progress="hidden", **shared)
    sample.click(start_sample_job, None, results, show_progress="hidden", **shared)
    results.submit(
        handle_task, None, results, show_progress="hidden", trigger_mode="multiple", **shared
    )
    register_handlers(page.store)


def take_upload(
    files: list[tuple[str, str]], previous: Upload | None, request: gr.Request
) -> tuple[Upload | None, dict[str, Any] | None]:
    caller = get_caller(request)
    return receive_upload(
        files, lambda upload: _build_preview(upload, {}, caller), caller, previous
    )


def update_preview(
    upload: Upload | None, event: gr.EventData, request: gr.Request
) -> dict[str, Any]:
    caller = get_caller(request)
    return _build_preview(require_upload(upload, caller), parse_choices(event), caller).serialize()


def _build_preview(upload: Upload, choices: Choices, caller: Caller) -> Preview:
    # The file's own aspect labels are not used, so the preview asks nothing about them.
    unused_columns = dict.fromkeys(("column:aspect", "column:split"), "")
    preview = Preview("Analyse", {**unused_columns, **choices})
    if not fill_preview(upload, preview, with_labels=False):
        return preview
    sample_size = ESTIMATE_SAMPLE_SIZE if caller.user else VISITOR_MAX_POSTS
    posts = list(islice(iter_input_posts(upload.open_reader(preview.choices)), sample_size))
    date_columns = list_date_columns(posts)
    if preview.choices.get("date") not in ("", *date_columns):
        preview.choices = {**preview.choices, "date": next(iter(date_columns), "")}
    if date_columns:
        options = {name: name for name in date_columns} | {"": "None"}
        preview.add_field("Analyse", "date", "Date, for a trend", options)
    names = inference.list_model_names(caller)
    names.sort(key=lambda name: (name != DEFAULT_MODEL, name != SMALL_MODEL))
    unit = f" per {ESTIMATE_SAMPLE_SIZE:,} posts" if len(posts) == ESTIMATE_SAMPLE_SIZE else ""
    labels = {}
    for name in names:
        seconds = estimate_seconds(name, count_work(posts, find_model(name)))
        labels[name] = name if seconds is None else f"{name}: {format_duration(seconds)}{unit}"
    preview.add_field("Analyse", "model", "Model", labels)
    return preview


def start_job(
    upload: Upload | None, categories: str, event: gr.EventData, request: gr.Request
) -> dict[str, Any]:
    caller, choices = get_caller(request), parse_choices(event)
    upload, model = require_upload(upload, caller), choices.get("model", DEFAULT_MODEL)
    if model not in inference.list_model_names(caller):
        raise UserError("There is no such model. Choose one from the list.", "unknown_model")
    taxonomy = None
    if (categories or "").strip():
        taxonomy = Taxonomy.from_definitions(parse_categories(categories.splitlines()))
    reader = upload.open_reader(choices)
    name = ", ".join(path.name for path, _ in reader.files)
    status = JobStatus(name=name, model=model, date_column=choices.get("date") or None)
    return _start(upload.directory.parent, reader, taxonomy, status, caller)


def start_sample_job(request: gr.Request) -> dict[str, Any]:
    caller = get_caller(request)
    status = JobStatus(
        name="Sample hotel reviews", model=DEFAULT_MODEL, date_column="date", notes=[SAMPLE_NOTE]
    )
    try:
        with allocate_directory(caller, "posts", SAMPLE_MAX_BYTES) as directory:
            return _start(directory, PostReader(SAMPLE_PATH), None, status, caller)
    except OSError as error:
        raise build_storage_error(error) from error


def _start(
    parent: Path, reader: PostReader, taxonomy: Taxonomy | None, status: JobStatus, caller: Caller
) -> dict[str, Any]:
    """The job's directory is inside `parent`, so it shares the upload's expiry and disk budget."""
    job = Job(parent / uuid4().hex)
    status.owner, status.is_visitor = get_owner(caller), caller.user is None
    charge_characters = partial(inference.charge_model_time, caller)
    job.start(JobRequest(reader, taxonomy, charge_characters, format_page_error), status)
    return {"token": get_token(job)}
