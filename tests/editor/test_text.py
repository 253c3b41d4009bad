"""Texts whose offsets are easy to get wrong."""

import random

import pytest
from playwright.sync_api import expect

from aspectlens.annotations.schema import Post
from aspectlens.ui.pages.practice import PRACTICE_CONFIGS
from tests.editor.editor_page import build_suggested_post

CONFIG = PRACTICE_CONFIGS["full"]
MARKUP = "<i>cheap</i> &amp; ${2*3} {{y}} hotel"
CASES = {
    "emoji": ("🎉🎉 great pizza", [(9, 14, "pizza")]),
    "crlf": ("Nice room\r\nbad wifi", [(15, 19, "wifi")]),
    "markup": (MARKUP, [(32, 37, "hotel")]),
    "arabic": ("أحب القهوة هنا", [(4, 10, "القهوة")]),
    "repeated": ("tea was hot, later the tea was cold", [(23, 26, "tea")]),
    "adjacent": ("Thanks Lena Omar", [(7, 11, "Lena"), (12, 16, "Omar")]),
    "joined": ("👩‍👩‍👧 🇵🇹 cafe\u0301 open", [(9, 14, "cafe\u0301")]),
}


def test_a_drag_stores_code_points(editor):
    editor.add_posts(*(build_suggested_post(text) for text, _ in CASES.values())).open()
    for text, spans in CASES.values():
        editor.expect_text(text)
        for start, end, _ in spans:
            editor.mark_span(start, end, "3")
        expect(editor.marks).to_have_text([words for _, _, words in spans])
        expect(editor.text.locator("i")).to_have_count(0)
        editor.press("Enter")

    stored = [
        (p.text, [(a.start, a.end, a.text) for a in p.aspects]) for p in editor.get_stored_posts()
    ]
    assert stored == list(CASES.values())

    editor.page.reload()
    expect(editor.root).to_contain_text("Nothing left")
    for text, spans in reversed(CASES.values()):
        editor.press("p")
        editor.expect_text(text)
        expect(editor.marks).to_have_text([words for _, _, words in spans])
        if text == CASES["adjacent"][0]:
            lena, omar = (mark.bounding_box() for mark in editor.marks.all())
            assert lena["x"] + lena["width"] < omar["x"]

    editor.page.get_by_role("tab", name="Review").click()
    row = editor.page.locator(".rv-row", has_text="hotel")
    row.click()
    for view in (row, editor.page.locator(".rv-post")):
        expect(view.locator(".al-text")).to_have_js_property("textContent", MARKUP)


def test_either_direction_and_a_repeated_word(editor):
    arabic, tea = CASES["arabic"][0], CASES["repeated"][0]
    editor.add_posts(build_suggested_post(arabic), build_suggested_post(tea)).open()
    assert editor.get_center(0, 3)[0] > editor.get_center(11, 14)[0]
    editor.drag(*reversed(editor.get_edges(4, 10)))
    editor.press("2", "Enter")
    editor.expect_text(tea)
    editor.mark_span(23, 26, "1")
    editor.mark_span(0, 3, "3")
    editor.press("Enter")
    assert editor.get_stored_labels() == [
        [(4, 10, "neutral")],
        [(0, 3, "positive"), (23, 26, "negative")],
    ]


def test_a_post_with_no_aspect_says_so_and_takes_one(editor):
    editor.add_posts(build_suggested_post("ok then")).open()
    expect(editor.root).to_contain_text("No aspect is marked")
    editor.mark_span(3, 7, "2")
    editor.press("Enter")
    assert editor.get_stored_labels() == [[(3, 7, "neutral")]]


def test_markers_stay_on_a_right_to_left_word_and_an_emoji_can_be_tapped(team_editor):
    text = "We loved שלום עולם cafe 😍 today"
    editor = team_editor.add_posts(build_suggested_post(text)).open("first")
    editor.mark_span(9, 13, "3")
    expect(editor.marks).to_have_text(["שלום"])
    (left, _), (right, _) = editor.get_edges(9, 13)
    get_x = "(element) => element.getBoundingClientRect().x"
    for selector, expected_x in (
        (".ed-badge", right),
        ("[data-edge=start]", right),
        ("[data-edge=end]", left),
    ):
        assert editor.text.locator(selector).evaluate(get_x) == pytest.approx(expected_x, abs=2)
    assert editor.selected.evaluate("(mark) => mark.getClientRects().length") == 1
    editor.page.mouse.click(*editor.get_center(24, 25))
    expect(editor.marks).to_have_text(["שלום", "😍"])


def test_any_sequence_of_edits_leaves_valid_spans_and_can_be_undone(page, server):
    fragments = [
        "tea",
        "🎉",
        " ",
        "  ",
        "\r\n",
        "e\u0301",
        "#Love",
        "Messi's",
        "القهوة",
        "咖啡",
        "!",
    ]
    texts = ["a" + "".join(random.Random(seed).choices(fragments, k=15)) for seed in range(60)]
    page.goto(f"{server.url}/health")
    results = page.evaluate(
        """async ([texts, config]) => {
            const { Draft } = await import("/ui/editor/draft.js");
            let seed = 1;
            const randomInt = (count) => (seed = (seed * 48271) % 2147483647) % count;
            return texts.map((text) => {
                const draft = new Draft({ text, config });
                const length = Array.from(text).length;
                const withRange = (edit) => (snap) => {
                    const start = randomInt(length);
                    const end = start + 1 + randomInt(5);
                    const range = draft.segments.expandToUnits({ start, end }, snap);
                    if (range) edit(range);
                };
                const addAspect = withRange((range) => draft.addAspect(range, "neutral"));
                const getDirection = () => randomInt(2) * 2 - 1;
                const edits = [
                    addAspect,
                    addAspect,
                    withRange((range) => draft.selectedAspect && draft.addOpinion(range)),
                    withRange((range) => draft.addImplicitAspect(range)),
                    (snap) => draft.moveEdge(["start", "end"][randomInt(2)], getDirection(), snap),
                    (snap) => draft.selectNextWord(getDirection(), snap),
                    () => draft.selectNextSpan(getDirection()),
                    () => draft.selectNextOpinion(),
                    () => draft.selected && draft.setPolarity(draft.selected, "negative"),
                    () => draft.selected && draft.remove(draft.selected),
                ];
                for (let step = 0; step < 60; step++) {
                    edits[randomInt(edits.length)](randomInt(2) === 0);
                }
                const { annotation, aspects } = draft;
                const restored = new Draft({ text, config });
                restored.replace(JSON.parse(JSON.stringify(draft.snapshot)));
                while (draft.canUndo) draft.undo();
                const undone = draft.annotation;
                while (draft.canRedo) draft.redo();
                const redone = draft.annotation;
                return { aspects, annotation, undone, redone, restored: restored.annotation };
            });
        }""",
        [texts, CONFIG],
    )
    assert any(aspect["opinions"] for result in results for aspect in result["aspects"])
    assert sum(len(result["aspects"]) for result in results) > len(texts)
    for text, result in zip(texts, results, strict=True):
        # Post refuses spans that overlap, or whose text is not Python's slice.
        for aspect in Post(text=text, aspects=result["aspects"]).aspects:
            assert aspect.text == aspect.text.strip()
            assert not text[aspect.end :].startswith("\u0301")
        post = Post(text=text, **result["annotation"])
        assert not any(span.model_extra for span in post.iter_spans())
        assert result["undone"] == {"aspects": [], "implicit_aspects": []}
        assert result["redone"] == result["restored"] == result["annotation"]
