"""A project's settings form on the Data page. settings/settings.js renders `FORM_FIELDS`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import gradio as gr

from aspectlens.annotations.db.projects import get_project, update_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.guidelines import build_default_guidelines
from aspectlens.annotations.project import Project, ProjectSettings
from aspectlens.annotations.schema import SCHEMES, CategoryDefinition
from aspectlens.services.categories.definitions import format_category, parse_categories
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.progress_plots import Panel
from aspectlens.ui.pages.project_deletion import build_deletion_panel
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.rpc import Payload, ProjectPayload, Reply, register_rpc

FormValue = bool | int | float | str


@dataclass(frozen=True)
class FormField:
    """A control, and the conversions between its value and that of the setting `name`."""

    name: str
    kind: Literal["text", "number", "select", "checkbox"]
    section: str
    help: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    to_form: Callable[[Any], FormValue] = lambda value: "" if value is None else value
    from_form: Callable[[Any], Any] = lambda value: value

    def serialize(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "label": ProjectSettings.model_fields[self.name].title,
            "kind": self.kind,
            "section": self.section,
            "help": self.help,
            "options": list(self.options.items()),
        }


def _parse_percent(value: FormValue) -> float:
    if isinstance(value, str) or not 0 <= value <= 100:
        raise UserError("The settings were not saved. Give a percentage from 0 to 100.")
    return value / 100


def _parse_category_lines(value: FormValue) -> tuple[CategoryDefinition, ...]:
    lines = str(value).strip().splitlines()
    return tuple(parse_categories(lines)) if lines else ()


_FIELDS = (
    FormField(
        "scheme",
        "select",
        "What is labelled",
        "Decides what counts as an aspect, for the suggestions and the default guidelines.",
        {
            "general": "General: names, and things that are judged",
            "twitter": "Twitter: names only",
            "semeval": "SemEval: features of a product or service",
            "": "Twitter or SemEval, by the kind of text",
        },
        from_form=lambda value: value or None,
    ),
    FormField(
        "label_opinions",
        "checkbox",
        "What is labelled",
        "The words that judge each aspect. With the general scheme, also entity or term.",
    ),
    FormField(
        "label_implicit_aspects",
        "checkbox",
        "What is labelled",
        "Judgements of something that is not named, such as “never again”.",
    ),
    FormField(
        "categories",
        "text",
        "What is labelled",
        "One a line: a name, or “name: a few words that describe it”. Leave empty for none.",
        to_form=lambda categories: "\n".join(map(format_category, categories)),
        from_form=_parse_category_lines,
    ),
    FormField(
        "guidelines",
        "text",
        "Instructions",
        "Annotators see these under the editor. Leave empty for the scheme's own.",
    ),
    FormField(
        "annotators_per_post",
        "number",
        "The queue",
        "With two or more, answers that differ go to a reviewer.",
    ),
    FormField(
        "order",
        "select",
        "The queue",
        options={
            "imported": "As imported",
            "random": "Random",
            "informative": "Most informative first",
        },
    ),
    FormField(
        "blind_share",
        "number",
        "The queue",
        "In percent. Labels made with the suggestion in view flatter the model's scores.",
        to_form=lambda ratio: round(100 * ratio, 6),
        from_form=_parse_percent,
    ),
    FormField(
        "domain",
        "select",
        "The queue",
        options={
            "": "Let the model tell",
            "posts": "Social posts",
            "reviews": "Reviews",
            "news": "News",
        },
        from_form=lambda value: value or None,
    ),
)
FORM_FIELDS = {form_field.name: form_field for form_field in _FIELDS}


class FieldChange(Payload):
    """A control's new `value`, and the `base` value that it showed when the edit began."""

    base: FormValue
    value: FormValue


class SettingsPayload(ProjectPayload):
    changes: dict[str, FieldChange]


def build_settings_panel(page: PageContext, project: gr.Dropdown) -> Panel:
    store = page.store
    view = create_script_view("settings/settings.js", elem_id="settings")
    deletion = build_deletion_panel(page, project)

    @register_rpc("admin")
    def get_settings(payload: ProjectPayload, caller: Caller) -> Reply:
        settings = get_project(store, payload.project)
        return {
            "project": payload.project,
            "user": caller.name,
            "fields": [form_field.serialize() for form_field in FORM_FIELDS.values()],
            "values": get_form_values(settings),
            "default_guidelines": {
                scheme or "": build_default_guidelines(scheme, settings.labelled_fields)
                for scheme in (*SCHEMES, None)
            },
        }

    @register_rpc("admin")
    def save_settings(payload: SettingsPayload, caller: Caller) -> Reply:
        return {"values": get_form_values(apply_changes(store, payload.project, payload.changes))}

    def show_settings(name: str | None) -> list[Any]:
        # The time makes the value differ, so that the script fetches the settings again.
        return [{"project": name, "requested_at": time.time()}, deletion.refresh(name)]

    outputs = [view, *deletion.outputs]
    project.change(show_settings, project, outputs, show_progress="hidden")
    return Panel(show_settings, outputs)


def get_form_values(settings: ProjectSettings) -> dict[str, FormValue]:
    return {name: item.to_form(getattr(settings, name)) for name, item in FORM_FIELDS.items()}


def apply_changes(store: Store, name: str, changes: Mapping[str, FieldChange]) -> Project:
    """Write the changed settings. Raises ConflictError if one no longer has its base value."""
    settings = get_project(store, name)
    form_values = get_form_values(settings)
    base, values = {}, {}
    for key, change in changes.items():
        if key not in FORM_FIELDS:
            raise UserError(f"There is no setting {key[:50]!r}. Discard the changes.")
        from_form = FORM_FIELDS[key].from_form
        # `to_form` may round, so a current base stands for the exact stored value.
        is_current = change.base == form_values[key]
        base[key] = getattr(settings, key) if is_current else from_form(change.base)
        values[key] = from_form(change.value)
    return update_project(store, name, base=base, **values)
