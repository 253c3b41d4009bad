"""The Models page: retrain a project's model, compare it, and promote, roll back or delete it."""

import html
import secrets

import gradio as gr

from aspectlens.annotations.db.projects import list_projects
from aspectlens.services.retraining import launch, library, overview, promotion
from aspectlens.ui.page import PageContext
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import create_download
from aspectlens.ui.web.rpc import Name, Payload, ProjectPayload, Reply, register_rpc


class OverviewPayload(Payload):
    project: Name | None = None


class ModelPayload(Payload):
    model: Name


class ProjectModelPayload(ProjectPayload, ModelPayload):
    pass


class PromotionPayload(ProjectModelPayload):
    force: bool = False


def build(page: PageContext) -> None:
    view = create_script_view("models/page.js", elem_id="models")
    _add_load_form(page, view)
    store = page.store

    @register_rpc("admin")
    def get_overview(payload: OverviewPayload, caller: Caller) -> Reply:
        names = [project.name for project in list_projects(store)]
        if not names:
            return {"projects": [], "models": overview.describe_models()}
        name = payload.project if payload.project in names else names[0]
        return {"projects": names, **overview.build_project_overview(store, name)}

    @register_rpc("admin")
    def get_progress(payload: ProjectPayload, caller: Caller) -> Reply:
        return {"run": overview.describe_latest_run(store, payload.project)}

    @register_rpc("admin")
    def get_report(payload: ProjectModelPayload, caller: Caller) -> Reply:
        return {"run": overview.describe_report(store, payload.project, payload.model)}

    @register_rpc("admin")
    def start_retraining(payload: ProjectPayload, caller: Caller) -> Reply:
        return {"run": launch.start_retraining(store, payload.project, user=caller.name)}

    @register_rpc("admin")
    def start_comparison(payload: ProjectModelPayload, caller: Caller) -> Reply:
        return {"run": launch.start_comparison(store, payload.project, payload.model, caller.name)}

    @register_rpc("admin")
    def resume_run(payload: ProjectPayload, caller: Caller) -> Reply:
        return {"run": launch.resume_run(store, payload.project)}

    @register_rpc("admin")
    def cancel_run(payload: ProjectPayload, caller: Caller) -> Reply:
        launch.cancel_run(store, payload.project)
        return {}

    @register_rpc("admin")
    def promote_model(payload: PromotionPayload, caller: Caller) -> Reply:
        promotion.promote_model(
            store, payload.project, payload.model, force=payload.force, user=caller.name
        )
        return {}

    @register_rpc("admin")
    def roll_back_model(payload: ProjectPayload, caller: Caller) -> Reply:
        return {"model": promotion.roll_back_model(store, payload.project, caller.name)}

    @register_rpc("admin")
    def delete_model(payload: ModelPayload, caller: Caller) -> Reply:
        library.delete_model(store, payload.model)
        return {}

    @register_rpc("admin")
    def download_model(payload: ModelPayload, caller: Caller) -> Reply:
        download = create_download(caller, f"{library.get_listed_model(payload.model).name}.zip")
        library.pack_model(payload.model, download.path)
        return {"url": download.url}


def _add_load_form(page: PageContext, view: gr.HTML) -> None:
    def load_model(source: str | None) -> str:
        name = library.add_model(page.store, source or "")
        gr.Success(f"{html.escape(name)} is among your models.")
        return secrets.token_hex(4)  # Any new value makes the view fetch the list again.

    with gr.Accordion("Load a model", open=False), gr.Row(elem_id="models-load"):
        source = gr.Textbox(
            label="Folder or Hugging Face repo id",
            placeholder="A folder on the server, or a Hugging Face repo id: owner/name",
            container=False,
            scale=4,
        )
        load_button = gr.Button("Load", min_width=100)
        upload_button = gr.UploadButton("Upload a zip", file_types=[".zip"], min_width=140)
    gr.on([load_button.click, source.submit], load_model, source, view, show_progress_on=source)
    upload_button.upload(load_model, upload_button, view, show_progress_on=source)
