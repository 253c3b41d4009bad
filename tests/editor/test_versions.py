"""No stale save wins silently, and the editor calls stored only what the server acknowledged."""

import json
from pathlib import Path

from playwright.sync_api import expect

from aspectlens.annotations.workflow.review import find_posts
from tests.editor.editor_page import EditorPage, build_suggested_post

# localStorage and sessionStorage as release 980a88f left them while its saves were blocked.
RELEASED_STORAGE = Path(__file__).parent / "fixtures" / "browser_storage_980a88f.json"


def build_posts(*texts):
    return [build_suggested_post(text, ("tea", "neutral", 0.9)) for text in texts]


def build_tea_span(polarity):
    return {"start": 0, "end": 3, "polarity": polarity}


def test_a_stale_save_does_not_replace_a_decision(team_editor, team):
    editor = team_editor.add_posts(*build_posts("tea one")).open("reviewer")
    review = EditorPage(editor.page, team, editor.project, root="#review")
    editor.switch_tab("Review")
    review.get_button("Open in the editor").click()
    review.press("3", "Enter")
    review.wait_until_saved()
    editor.switch_tab("Annotate")
    expect(editor.marks).to_have_attribute("data-polarity", "positive")

    editor.save_as("admin", 0, build_tea_span("negative"), kind="decision")
    editor.press("2", "Enter")
    expect(editor.saves).to_have_text("1 save not stored")
    assert len(editor.get_histories()[0]) == 2
    editor.get_button("Open").click()
    expect(editor.root).to_contain_text("Undo shows what is stored now")
    editor.press("z")
    expect(editor.marks).to_have_attribute("data-polarity", "negative")
    editor.press("y", "Enter")
    assert editor.get_stored_labels() == [[(0, 3, "neutral")]]


def test_an_unsaved_edit_is_never_called_stored_and_an_overruled_one_is_reported(team_editor):
    editor = team_editor.add_posts(*build_posts("tea one", "tea two", "tea three")).open("first")
    for next_text in ("tea two", "tea three"):
        editor.press("Enter")
        editor.expect_text(next_text)
    editor.press("p")
    editor.mark_span(4, 7, "3")
    expect(editor.tags).to_contain_text("Unsaved edit")
    editor.press("f", "Enter", "p")
    expect(editor.tags).to_contain_text("Stored label")
    expect(editor.marks).to_have_text(["tea"])

    editor.press("1", "p")
    editor.expect_text("tea one")
    expect(editor.saves).to_have_text("1 unsaved edit")
    editor.save_as("reviewer", 0, build_tea_span("negative"), kind="decision")
    editor.press("3", "Enter")
    expect(editor.root).to_contain_text("A reviewer has already decided this post")
    flagged_posts = find_posts(editor.server.store, editor.project, flagged=True)
    assert [post.text for post in flagged_posts] == ["tea one", "tea two"]

    editor.page.reload()
    editor.expect_text("tea three")
    editor.get_button("Dismiss").click()
    editor.get_button("1 unsaved edit").click()
    editor.expect_text("tea two")
    expect(editor.marks).to_have_attribute("data-polarity", "negative")
    editor.get_button("Discard the edit").click()
    expect(editor.saves).to_have_text("All saved")
    assert editor.get_stored_labels() == [[(0, 3, "negative")], [(0, 3, "neutral")]]


def test_saves_and_edits_that_the_last_release_left_in_a_browser_are_delivered(team_editor):
    texts = ["tea to box 🎉", "tea to save twice", "tea to skip", "tea to flag"]
    texts += ["tea left unsaved", "tea to decide"]
    editor = team_editor.add_posts(*build_posts(*texts))
    post_ids = dict(zip(texts, map(str, editor.get_post_ids()), strict=True))
    storages = json.loads(RELEASED_STORAGE.read_text(encoding="utf-8"))
    # The fixture's row ids are those of the database that it was recorded with.
    for item in storages["localStorage"].values():
        item["save"]["post_id"] = item["post"]["id"] = post_ids[item["save"]["text"]]
    storages["sessionStorage"] = {
        f"{key.rpartition('/')[0]}/{post_ids[value[0]]}": value
        for key, value in storages["sessionStorage"].items()
    }
    editor.page.goto(f"{editor.server.url}/health")
    editor.page.evaluate(
        """(storages) => Object.entries(storages).forEach(([name, items]) => {
            for (const key in items) window[name].setItem(key, JSON.stringify(items[key]));
        })""",
        storages,
    )

    editor.open("reviewer").expect_text("tea left unsaved")
    editor.press("Enter")
    assert [
        (post.text, post.aspects[0].polarity, post.aspects[0].box)
        for post in editor.get_stored_posts()
    ] == [
        ("tea to box 🎉", "negative", (0.325, 0.3, 0.725, 0.7)),
        ("tea to save twice", "positive", None),
        ("tea left unsaved", "positive", None),
        ("tea to decide", "negative", None),
    ]
    assert [[response.kind for response in history] for history in editor.get_histories()] == [
        ["label"],
        ["label", "label"],
        ["skip"],
        ["flag"],
        ["label"],
        ["decision"],
    ]
