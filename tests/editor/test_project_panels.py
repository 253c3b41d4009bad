"""The Progress and Settings panels of the Data page."""

import pytest
from playwright.sync_api import expect

from aspectlens.annotations.db.projects import get_project, list_projects, update_project
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import ProjectSettings
from aspectlens.ui.pages.project_settings import (
    FORM_FIELDS,
    FieldChange,
    apply_changes,
    get_form_values,
)
from tests.editor.editor_page import PASSWORD, EditorPage, ProjectFixture, build_suggested_post
from tests.helpers import open_tab, sign_in


@pytest.fixture
def project(team, request):
    return ProjectFixture(team, request.node.name).add_posts(build_suggested_post("tea is hot"))


def change_settings(project, base_values, **values):
    changes = {key: FieldChange(base=base_values[key], value=values[key]) for key in values}
    return apply_changes(project.server.store, project.project, changes)


def test_the_form_has_every_setting():
    assert FORM_FIELDS.keys() == ProjectSettings.model_fields.keys()


def test_two_forms_overwrite_neither_other_fields_nor_the_same_one(project, team):
    base_values = get_form_values(update_project(team.store, project.project, blind_share=1 / 3))
    change_settings(project, base_values, guidelines="Mark drinks.", categories="tea: leaf\n\nmilk")
    settings = change_settings(project, base_values, blind_share=50, scheme="")
    assert (settings.guidelines, settings.blind_share, settings.scheme) == (
        "Mark drinks.",
        0.5,
        None,
    )
    assert get_form_values(settings)["categories"] == "tea: leaf\nmilk"
    with pytest.raises(UserError) as error:
        change_settings(project, base_values, guidelines="Mark food.", order="random")
    assert error.value.code == "conflict"
    assert get_project(team.store, project.project) == settings
    assert change_settings(project, get_form_values(settings), categories=" \n").categories == ()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"annotators_per_post": 0}, "People for each post"),
        ({"blind_share": 101}, "from 0 to 100"),
        ({"categories": "tea\nTea"}, "listed twice"),
    ],
)
def test_an_invalid_setting_is_named_as_the_form_names_it(project, team, values, message):
    settings = get_project(team.store, project.project)
    with pytest.raises(UserError, match=message):
        change_settings(project, get_form_values(settings), **values)
    assert get_project(team.store, project.project) == settings


def test_plots_settings_drafts_and_restoring_a_deleted_project(page, team):
    data = EditorPage(page, team, "zz panels", root="#page-data")
    posts = map(build_suggested_post, ("tea is hot", "tea is cold"))
    data.add_posts(*posts, annotators_per_post=2, categories=[{"name": "drinks"}])
    for user, polarity, category in (("first", "negative", "drinks"), ("second", "neutral", None)):
        data.save_as(user, 0, {"start": 0, "end": 3, "polarity": "positive", "category": "drinks"})
        data.save_as(user, 1, {"start": 0, "end": 3, "polarity": polarity, "category": category})
    ProjectFixture(team, "a first project").add_posts(build_suggested_post("milk"))
    sign_in(page, team, "admin", PASSWORD)
    open_tab(page, team, "review")
    page.locator("#review").get_by_label("Project").select_option(data.project)

    data.switch_tab("Data")
    root = data.root
    expect(root.get_by_label("Project", exact=True)).to_have_value(data.project)
    data.switch_tab("Progress")
    charts = root.locator(".pl-chart")
    expect(charts.filter(has_text="Posts by state")).to_contain_text("Disputed1 (50%)")
    scores = charts.filter(has_text="Agreement between").locator(".pl-figure")
    expect(scores).to_have_text(["100.0", "50.0", "0.40", "100.0"])
    expect(charts.filter(has_text="each field")).to_contain_text("Category, accuracy (2)50.0")
    expect(charts.filter(has_text="Pace")).to_contain_text("first (2)900")

    data.switch_tab("Settings")
    expect(root.get_by_label("People for each post")).to_have_value("2")
    guidelines = root.get_by_label("Guidelines", exact=True)
    guidelines.fill("Mark drinks.")
    root.get_by_label("Opinions", exact=True).check()
    update_project(team.store, data.project, guidelines="Mark <b>food</b>.", order="random")
    page.reload()
    expect(root.get_by_label("Project", exact=True)).to_have_value(data.project)
    data.switch_tab("Settings")
    expect(guidelines).to_have_value("Mark drinks.")
    data.get_button("Save settings").click()
    expect(root.locator(".st-conflict")).to_have_text("Guidelines: Mark <b>food</b>.")
    data.get_button("Overwrite them").click()
    expect(root.get_by_text("The settings are saved.")).to_be_visible()
    settings = get_project(team.store, data.project)
    assert (settings.guidelines, settings.order) == ("Mark drinks.", "random")
    assert settings.label_opinions

    root.get_by_text("Delete this project").click()
    for typed_name, message in (
        ("another", "Nothing was deleted"),
        (data.project, "brings it back"),
    ):
        root.get_by_label("Type the project's name").fill(typed_name)
        data.get_button("Back up and delete").click()
        expect(page.get_by_text(message)).to_be_visible()
    assert data.project not in [project.name for project in list_projects(team.store)]
    root.get_by_role("button", name="Restore a deleted project").click()
    data.get_button("Restore").click()
    expect(root.get_by_label("Project", exact=True)).to_have_value(data.project)
    assert [len(history) for history in data.get_histories()] == [2, 2]
