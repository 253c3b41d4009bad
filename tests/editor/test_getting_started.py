""" "Correct this" with no set-up, the People page, and the practice editor."""

import json
import zipfile

from playwright.sync_api import expect

from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.db.queries import iter_labelled_posts
from aspectlens.annotations.formats import read_posts
from aspectlens.annotations.workflow.accounts import list_users
from aspectlens.ui.examples import EXAMPLES
from tests.editor.editor_page import PASSWORD, EditorPage, build_span
from tests.helpers import create_http_client, open_tab


def download_corrections(editor, path):
    with editor.page.expect_download() as download:
        editor.get_button("Download corrections").click()
    download.value.save_as(path)
    return list(read_posts(path))


def test_a_local_user_corrects_a_post_then_creates_accounts(page, start_server, home):
    server = start_server(home)
    editor = EditorPage(page, server, "corrections")
    open_tab(page, server, "annotate")
    expect(editor.root).to_contain_text("No project yet")
    editor.switch_tab("Analyse")
    page.get_by_role("button", name="Correct this").click()
    editor.expect_text(EXAMPLES[0].text)
    expect(editor.root.locator("img")).to_be_visible()
    editor.mark_span(4, 11, "2")
    editor.press("Enter")
    (stored,) = editor.get_stored_posts()
    assert (stored.aspects[0].text, stored.aspects[0].polarity) == ("cheetah", "neutral")
    assert stored.picture and stored.split == "train"

    editor.switch_tab("People")
    people = page.locator("#people")
    for name in ("owner", "member"):
        people.get_by_label("Name", exact=True).fill(name)
        people.get_by_label("Password", exact=True).fill(PASSWORD)
        people.get_by_role("button", name="Add").dblclick()
        expect(people.locator(f"[data-name={name}]")).to_be_visible()
    expect(people.get_by_role("status")).to_have_text("member was added.")
    people.get_by_label("Role of owner").select_option("annotator")
    expect(people).to_contain_text("owner is the only admin")
    expect(people.get_by_label("Role of owner")).to_have_value("admin")
    people.get_by_label("Role of member").select_option("reviewer")
    expect(people).to_contain_text("member is now reviewer")
    row = people.locator("[data-name=member]")
    row.get_by_role("button", name="Password…").click()
    page.keyboard.type("another password\n")
    expect(people).to_contain_text("member has a new password")
    create_http_client(server, "member", "another password")
    page.once("dialog", lambda dialog: dialog.accept())
    row.get_by_role("button", name="Remove").click()
    expect(row).to_have_count(0)
    assert [(user.name, user.role) for user in list_users(server.store)] == [("owner", "admin")]

    # With accounts, a caller who is signed out gets the practice editor.
    page.context.clear_cookies()
    open_tab(page, server, "analyse", as_visitor=True)
    for _ in range(2):
        editor.switch_tab("Analyse")
        page.get_by_role("button", name="Correct this").click()
        expect(editor.root).to_contain_text("Practice")
        editor.expect_text(EXAMPLES[0].text)
        editor.drag(*editor.get_edges(16, 27))
        editor.press("Enter")
        editor.expect_text(EXAMPLES[1].text)
    archive = home.with_name("corrections.zip")
    (correction,) = download_corrections(editor, archive)
    assert "magnificent" in [aspect.text for aspect in correction.aspects if aspect.polarity]
    assert "pictures/1.jpg" in zipfile.ZipFile(archive).namelist()
    assert list(iter_labelled_posts(server.store, "corrections")) == [stored]
    assert [project.name for project in list_projects(server.store)] == ["corrections"]


def test_the_practice_download_is_what_the_editor_shows(page, team, tmp_path):
    text = "tea was cold, never again"
    aspects = [build_span(text, "tea", "neutral", confidence=0.5, opinions=[])]
    record = {"text": text, "aspects": aspects, "implicit_aspects": [], "model": "lens"}
    page.add_init_script(f"if (!sessionStorage.length) aspectlensCorrect = {json.dumps(record)}")
    page.on("dialog", lambda dialog: dialog.accept())
    editor = EditorPage(page, team, None).open()
    editor.press("1", "o", "c", "Enter", "p", "s", "p", "i", "d", "1")
    page.reload()
    editor.expect_text(text)
    expect(editor.tags).to_contain_text("Unsaved edit")

    (post,) = download_corrections(editor, tmp_path / "corrections.zip")
    assert post.split == "train"
    assert [(span.text, span.polarity) for span in post.iter_spans()] == [
        ("tea", "negative"),
        ("cold", "negative"),
        ("never again", "negative"),
    ]
    assert post.aspects[0].confidence is None
