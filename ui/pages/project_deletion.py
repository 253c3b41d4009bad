"""Deleting a project, and restoring a deleted one, on the Data page."""

import html

import gradio as gr

from aspectlens.annotations.backup.archive import RETENTION_DAYS
from aspectlens.annotations.backup.project_restore import (
    list_deleted_projects,
    restore_deleted_project,
)
from aspectlens.annotations.db.projects import get_project, list_projects
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.workflow.deletion import delete_project
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.progress_plots import Panel


def build_deletion_panel(page: PageContext, project: gr.Dropdown) -> Panel:
    store = page.store
    with gr.Accordion("Delete this project", open=False):
        typed_name = gr.Textbox(
            label="Type the project's name to confirm",
            info=f"It is backed up first, and can be restored here for {RETENTION_DAYS} days.",
        )
        delete_button = gr.Button("Back up and delete", variant="stop", size="md")
    with gr.Accordion("Restore a deleted project", open=False):
        # Gradio forgets a session's choices at a restart, so the store validates the value.
        backup = gr.Dropdown([], label="Deleted project", allow_custom_value=True)
        new_name = gr.Textbox(label="New name", info="Needed only if its own name is taken.")
        restore_button = gr.Button("Restore", size="md")

    def list_backups(_project: str | None = None) -> gr.Dropdown:
        choices = [
            (
                f"{deleted.name}, deleted {deleted.deleted_at:%Y-%m-%d %H:%M UTC}",
                deleted.backup_name,
            )
            for deleted in list_deleted_projects(store)
        ]
        return gr.Dropdown(choices=choices, value=choices[0][1] if choices else None)

    def list_project_names(selected_name: str | None = None) -> gr.Dropdown:
        names = [item.name for item in list_projects(store)]
        value = selected_name or next(iter(names), None)
        return gr.Dropdown(choices=names, value=value, visible=bool(names))

    def delete_current_project(
        name: str | None, confirmation: str | None
    ) -> tuple[gr.Dropdown, gr.Dropdown, str]:
        delete_project(store, get_project(store, name or "").name, confirmation or "")
        gr.Info(html.escape(f"Deleted {name}. “Restore a deleted project” brings it back."))
        return list_project_names(), list_backups(), ""

    def restore_project(
        backup_name: str | None, name: str | None
    ) -> tuple[gr.Dropdown, gr.Dropdown, str]:
        if not backup_name:
            raise UserError(f"No project was deleted in the last {RETENTION_DAYS} days.")
        restored_name = restore_deleted_project(store, backup_name, (name or "").strip() or None)
        gr.Info(html.escape(f"Restored {restored_name}."))
        return list_project_names(restored_name), list_backups(), ""

    delete_button.click(
        delete_current_project, [project, typed_name], [project, backup, typed_name]
    )
    restore_button.click(restore_project, [backup, new_name], [project, backup, new_name])
    return Panel(list_backups, [backup])
