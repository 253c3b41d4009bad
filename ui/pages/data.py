"""Data: import into a project, follow its progress, export it, and change its settings."""

from itertools import count
from typing import Any, get_args

import gradio as gr

from aspectlens.annotations.db.ingest import AspectsAs
from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import WRITABLE_FORMATS
from aspectlens.annotations.schema import SPLITS, Split
from aspectlens.services.export_report import CONTENTS, Content
from aspectlens.services.exporting import ExportOptions, export_project
from aspectlens.services.importing import InvalidRowsError, import_file
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.current_project import READ_CURRENT_PROJECT_JS, WRITE_CURRENT_PROJECT_JS
from aspectlens.ui.pages.progress_plots import build_progress_panel
from aspectlens.ui.pages.project_settings import build_settings_panel
from aspectlens.ui.pages.upload_fields import OPTION_LABELS, Choices
from aspectlens.ui.pages.uploads import (
    Preview,
    Upload,
    UploadedFiles,
    build_upload_input,
    fill_preview,
    format_page_error,
    parse_choices,
    receive_upload,
    require_upload,
)
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web.auth import get_caller
from aspectlens.ui.web.files import create_download

DEFAULT_PROJECT = "my-posts"
PROGRESS_INTERVAL_ROWS = 500
ASPECTS_AS = {"": "As the file says", "labels": "Labels", "suggestions": "Suggestions to check"}
SPLIT_CHOICES = {"": "Divide them for me"} | {str(split): split for split in SPLITS}
NO_PROGRESS_BAR: dict[str, Any] = {"show_progress": "hidden"}


def build(page: PageContext) -> None:
    project = gr.Dropdown([], label="Project", filterable=False, elem_id="data-project")
    # Gradio validates against the session's choices, which a restart forgets. The store validates.
    project.preprocess = _get_project_name  # type: ignore[method-assign]
    with gr.Tabs(elem_id="data-tabs"):
        with gr.Tab("Import"):
            _build_import_panel(page, project)
        with gr.Tab("Progress") as progress_tab:
            progress = build_progress_panel(page, project)
        with gr.Tab("Export"):
            _build_export_panel(page, project)
        with gr.Tab("Settings") as settings_tab:
            settings = build_settings_panel(page, project)

    def offer_projects(name: str | None) -> gr.Dropdown:
        return _build_project_dropdown(page, name)

    opened = page.on_open(
        offer_projects, project, project, js=READ_CURRENT_PROJECT_JS, preprocess=False
    )
    opened.then(progress.refresh, project, progress.outputs, **NO_PROGRESS_BAR)
    project.change(None, project, js=WRITE_CURRENT_PROJECT_JS)
    progress_tab.select(progress.refresh, project, progress.outputs, **NO_PROGRESS_BAR)
    settings_tab.select(settings.refresh, project, settings.outputs, **NO_PROGRESS_BAR)


def _get_project_name(payload: Any) -> str | None:
    return payload if isinstance(payload, str) else None


def _build_project_dropdown(page: PageContext, requested: str | None) -> gr.Dropdown:
    names = [project.name for project in list_projects(page.store)]
    selected = requested if requested in names else next(iter(names), None)
    return gr.Dropdown(choices=names, value=selected, visible=bool(names))


def _build_import_panel(page: PageContext, project: gr.Dropdown) -> None:
    upload_state = gr.State()
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            files = build_upload_input(label="Posts and their pictures", elem_id="import-files")
            target = gr.Textbox(
                DEFAULT_PROJECT,
                label="Into the project",
                info="Type a new name to make a project.",
                elem_id="import-project",
            )
        with gr.Column(scale=2, min_width=280):
            view = create_script_view("data/upload.js", elem_id="import-view")

    def take_upload(
        uploaded: UploadedFiles, request: gr.Request
    ) -> tuple[Upload | None, dict[str, Any] | None]:
        return receive_upload(uploaded, lambda item: _build_preview(item, {}), get_caller(request))

    def update_preview(
        upload: Upload | None, event: gr.EventData, request: gr.Request
    ) -> dict[str, Any]:
        upload = require_upload(upload, get_caller(request))
        return _build_preview(upload, parse_choices(event)).serialize()

    def run_import(
        upload: Upload | None,
        name: str | None,
        event: gr.EventData,
        request: gr.Request,
        progress: gr.Progress = gr.Progress(),  # noqa: B008  Gradio finds it by its default.
    ) -> tuple[dict[str, Any], Any]:
        upload, choices = require_upload(upload, get_caller(request)), parse_choices(event)
        row_numbers = count(1)

        def report_progress() -> None:
            if (row_count := next(row_numbers)) % PROGRESS_INTERVAL_ROWS == 0:
                progress((row_count, None), "Importing", unit="posts")

        try:
            report = import_file(
                page.store,
                name or "",
                upload.open_reader(choices),
                aspects_as=next((x for x in get_args(AspectsAs) if x == choices.get("as")), None),
                skip_bad=bool(choices.get("skip_bad")),
                allow_missing_images=bool(choices.get("allow_missing_pictures")),
                on_row=report_progress,
            )
        except UserError as error:
            return _build_preview(upload, choices, error).serialize(), gr.skip()
        result = Preview("", {}, True, report.headline, "", report.details, report.issues)
        return result.serialize(), _build_project_dropdown(page, (name or "").strip())

    files.change(take_upload, files, [upload_state, view], trigger_mode="always_last")
    view.input(
        update_preview, upload_state, view, trigger_mode="always_last", show_progress="minimal"
    )
    view.submit(run_import, [upload_state, target], [view, project], show_progress_on=view)
    project.change(None, project, target, js=f"(name) => name || {DEFAULT_PROJECT!r}")


def _build_preview(upload: Upload, choices: Choices, error: UserError | None = None) -> Preview:
    """`error` is that of a failed import."""
    preview = Preview("Import", choices)
    summary = fill_preview(upload, preview, with_labels=True)
    if summary is None:
        return preview
    if isinstance(error, InvalidRowsError):
        preview.issues = error.lines
        preview.error = "Nothing was imported. Fix the rows listed below, or tick “Skip bad rows”."
    elif error:
        preview.error = format_page_error(error)
    if summary.labelled_count:
        preview.add_field("Import", "as", "Take the aspects as", ASPECTS_AS)
    if summary.splits.total() < summary.post_count or choices.get("split"):
        preview.add_field("Import", "split", "Train, dev or test", SPLIT_CHOICES)
    for key, error_code, is_relevant in (
        ("skip_bad", "invalid_rows", summary.invalid_count),
        ("allow_missing_pictures", "missing_images", summary.images.unusable),
    ):
        if is_relevant or key in choices or (error and error.code == error_code):
            preview.add_field("Import", key, OPTION_LABELS[key])
    return preview


def _build_export_panel(page: PageContext, project: gr.Dropdown) -> None:
    formats = [(file_format.title, name) for name, file_format in WRITABLE_FORMATS.items()]
    splits = [("All", ""), *((split, split) for split in SPLITS)]
    contents = [(title, name) for name, title in CONTENTS.items()]
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            inputs: list[Any] = [
                gr.Dropdown(formats, label="Format", filterable=False, elem_id="export-format"),
                gr.Radio(contents, value="labels", label="What"),
                gr.Radio(splits, value="", label="Split"),
                gr.Checkbox(label="Replace annotators' names by numbers"),
            ]
            button = gr.Button("Export", variant="primary", elem_id="export-run")
        with gr.Column(scale=2, min_width=280):
            view = create_script_view("data/export.js", elem_id="export-view")

    def run_export(
        name: str | None,
        format_name: str,
        content: Content,
        split: Split | None,
        anonymous: bool,
        request: gr.Request,
    ) -> dict[str, Any]:
        if not name:
            return {"error": "There is no project yet. Import some posts first."}
        download = create_download(get_caller(request), f"{name[:50]}-{format_name}.zip")
        options = ExportOptions(format_name, content, split or None, anonymous)
        try:
            report = export_project(page.store, name, download.path, options)
        except UserError as error:
            return {"error": format_page_error(error)}
        lines = [*report.format_lines(), *filter(None, [report.format.import_note])]
        url = download.url if report.splits else None
        return {"url": url, "name": download.path.name, "lines": lines}

    # A link belongs to the inputs that produced it, so a change or a new export clears it.
    triggers = [project.change, *(component.change for component in inputs)]
    gr.on(triggers, None, None, view, js="() => null")
    button.click(None, None, view, js="() => null")
    button.click(run_export, [project, *inputs], view)
