"""No correction is lost or doubled, whatever happens to the connection, the login or the disk."""

import resource

import pytest
from playwright.sync_api import expect

from aspectlens.annotations.workflow.accounts import find_user, set_password
from aspectlens.annotations.workflow.deletion import erase_post
from aspectlens.annotations.workflow.queue import lease_tasks, release_leases
from tests.editor.editor_page import PASSWORD, EditorPage, build_suggested_post
from tests.helpers import sign_in

SAVE_URL = "**/annotate_save"


def build_posts(count):
    return [build_suggested_post(f"tea number {n}", ("tea", "neutral", 0.9)) for n in range(count)]


def open_with_next_post_fetched(editor, user):
    def is_prefetch_reply(reply):
        return "lease_posts" in reply.url and reply.request.post_data_json["data"][0]["count"] > 1

    with editor.page.expect_response(is_prefetch_reply) as reply:
        editor.open(user)
    reply.value.finished()
    editor.page.evaluate("new Promise(requestAnimationFrame)")


def get_answers(editor):
    return [
        [(response.user, response.annotation.aspects[0].polarity) for response in history]
        for history in editor.get_histories()
    ]


def test_a_lost_reply_stores_one_answer_that_can_still_be_edited(team_editor):
    editor = team_editor.add_posts(*build_posts(1)).open("first")

    def lose_reply(route):
        assert route.fetch().ok
        route.abort()

    editor.page.route(SAVE_URL, lose_reply, times=1)
    editor.press("3", "Enter")
    expect(editor.root).to_contain_text("1 save is kept in this browser")
    editor.wait_until_saved()
    assert get_answers(editor) == [[("first", "positive")]]
    editor.press("p", "1", "Enter")
    assert editor.get_stored_labels() == [[(0, 3, "negative")]]


def test_saves_survive_a_lost_connection_and_a_reload(team_editor):
    editor, page = team_editor.add_posts(*build_posts(3)), team_editor.page
    open_with_next_post_fetched(editor, "first")
    page.context.set_offline(True)
    editor.press("1", "Enter")
    editor.expect_text("tea number 1")  # The next post needs no server.
    editor.press("2", "Enter", "p", "3", "Enter")
    expect(editor.saves).to_have_text("3 saves pending")

    page.route(SAVE_URL, lambda route: route.abort())
    # Going online sends a save at once, which must not race with the reload.
    with page.expect_event("requestfailed", lambda sent: sent.failure == "net::ERR_FAILED"):
        page.context.set_offline(False)
    page.reload()
    editor.expect_text("tea number 2")
    expect(editor.saves).to_have_text("3 saves pending")
    assert get_answers(editor) == [[], [], []]
    page.unroute(SAVE_URL)
    assert editor.get_stored_labels() == [[(0, 3, "negative")], [(0, 3, "positive")]]
    assert [len(history) for history in get_answers(editor)] == [1, 2, 0]


def test_edits_not_yet_saved_survive_a_reload_and_can_be_undone(team_editor):
    editor = team_editor.add_posts(*build_posts(1)).open("first")
    editor.press("1")
    editor.mark_span(4, 10, "3")
    editor.page.reload()
    expect(editor.marks).to_have_text(["tea", "number"])
    editor.press("z")
    expect(editor.marks).to_have_attribute("data-polarity", "neutral")
    editor.press("y", "Enter")
    assert editor.get_stored_labels() == [[(0, 3, "negative"), (4, 10, "positive")]]
    assert (
        editor.page.evaluate("JSON.stringify(localStorage).includes('aspectlens.draft')") is False
    )


def test_a_save_waits_for_its_own_author_to_sign_in_again(team_editor, team):
    editor, page = team_editor.add_posts(*build_posts(1)).open("first"), team_editor.page
    set_password(team.store, "first", PASSWORD)  # Ends the login.
    editor.press("1", "Enter")
    expect(editor.root).to_contain_text("You are signed out")

    sign_in(page, team, "second", PASSWORD)
    with page.expect_response(SAVE_URL) as reply:
        page.evaluate("dispatchEvent(new Event('online'))")
    assert reply.value.json()["data"][0]["signed_out"]

    sign_in(page, team, "first", PASSWORD)
    with page.expect_response(SAVE_URL):
        page.goto(team.url)  # The editor need not be opened.
    assert get_answers(editor) == [[("first", "negative")]]


def test_two_tabs_neither_lose_nor_repeat_each_others_work(team_editor, team):
    first_tab = team_editor.add_posts(*build_posts(3)).open("first")
    second_tab = EditorPage(first_tab.page.context.new_page(), team, first_tab.project).open()
    second_tab.expect_text("tea number 0")
    first_tab.page.context.route(SAVE_URL, lambda route: route.abort())
    first_tab.press("1", "Enter")
    second_tab.expect_text("tea number 1")
    second_tab.press("3", "Enter")
    expect(first_tab.saves).to_have_text("2 saves pending")
    second_tab.page.close()
    first_tab.page.context.unroute(SAVE_URL)
    first_tab.expect_text("tea number 2")
    first_tab.wait_until_saved()
    assert get_answers(first_tab) == [[("first", "negative")], [("first", "positive")], []]


def test_posts_held_through_a_long_pause_are_leased_again(team_editor, team):
    editor = team_editor.add_posts(*build_posts(3))
    open_with_next_post_fetched(editor, "first")
    release_leases(team.store, find_user(team.store, "first"))  # As when the leases expire.
    taken = lease_tasks(team.store, editor.project, find_user(team.store, "second"), 2)
    assert [task.text for task in taken] == ["tea number 0", "tea number 1"]
    with editor.page.expect_response("**/annotate_lease_posts") as reply:
        editor.page.evaluate("const later = Date.now() + 3600e3; Date.now = () => later; null")
        editor.press("1")
    reply.value.finished()
    editor.page.evaluate("new Promise(requestAnimationFrame)")
    editor.press("Enter")
    editor.expect_text("tea number 2")


def test_a_refused_save_shows_why_and_keeps_its_edit(team_editor, team):
    editor = team_editor.add_posts(*build_posts(2)).open("first")
    erase_post(team.store, editor.get_post_ids()[0])
    editor.press("1", "Enter")
    expect(editor.root).to_contain_text("Not saved. This post is no longer in the store")
    editor.expect_text("tea number 1")
    editor.press("Enter")
    expect(editor.root).to_contain_text("1 of 1 post labelled")  # It does not hold up later saves.

    editor.page.reload()
    editor.get_button("Open").click()
    editor.expect_text("tea number 0")
    expect(editor.marks).to_have_attribute("data-polarity", "negative")
    editor.page.once("dialog", lambda dialog: dialog.accept())
    editor.get_button("Discard").click()
    editor.wait_until_saved()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="prlimit is Linux's alone")
def test_a_full_disk_refuses_the_save_visibly_and_keeps_the_edit(team_editor, team):
    editor = team_editor.add_posts(*build_posts(2))
    open_with_next_post_fetched(editor, "first")
    limits = resource.prlimit(team.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(team.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        editor.press("1", "Enter")
        expect(editor.root.locator(".ed-alert")).to_contain_text("disk has space")
        expect(editor.saves).to_have_text("1 save not stored")
        assert get_answers(editor) == [[], []]
    finally:
        resource.prlimit(team.process.pid, resource.RLIMIT_FSIZE, limits)
    editor.wait_until_saved()
    assert get_answers(editor) == [[("first", "negative")], []]


def test_full_browser_storage_keeps_the_post_on_screen(team_editor):
    editor = team_editor.add_posts(*build_posts(2)).open("first")
    editor.page.evaluate("""() => {
        for (let size = 2 ** 22, n = 0; size >= 1; n++) {
            try { localStorage.setItem(n, "x".repeat(size)); } catch { size /= 2; }
        }
    }""")
    editor.press("1", "Enter")
    expect(editor.root).to_contain_text("Not saved: this browser's storage is full")
    editor.page.evaluate("localStorage.clear()")
    editor.press("Enter")
    assert editor.get_stored_labels() == [[(0, 3, "negative")]]
