"""Types, opinions, implicit aspects, categories and several boxes in the editor."""

import pytest
from playwright.sync_api import expect

from aspectlens.annotations.schema import Post
from aspectlens.ui.examples import EXAMPLES
from tests.editor.editor_page import PHONE, EditorPage, build_span, get_point

TEXT = "Tasty but overpriced tacos at Azul. Waited two hours, never again"
IMAGE_PATH = str(EXAMPLES[0].picture)
ALL_FIELDS = {
    "label_opinions": True,
    "label_implicit_aspects": True,
    "categories": [{"name": "food", "description": "<b>taste</b>"}, {"name": "service"}],
}


def build_post(suffix="", **fields):
    opinions = [build_span(TEXT, "Tasty", "positive")]
    tacos = {"confidence": 0.5, "aspect_type": "term", "category": "food", "opinions": opinions}
    aspects = [
        build_span(TEXT, "tacos", "positive", **tacos),
        build_span(TEXT, "Azul", "neutral", confidence=0.9, aspect_type="entity", opinions=[]),
    ]
    implicit_aspects = [build_span(TEXT, "never again", "negative", confidence=0.8)]
    record = {"text": TEXT + suffix, "model": "imported", "split": "train"}
    return Post(aspects=aspects, implicit_aspects=implicit_aspects, **record | fields)


def list_opinions(aspect):
    return [(opinion.text, opinion.polarity) for opinion in aspect.opinions]


def list_implicit_aspects(post):
    return [(span.text, span.polarity) for span in post.implicit_aspects]


def test_accepting_takes_one_key_and_each_correction_two(editor):
    posts = (build_post(f" {word}") for word in ("one", "two", "three", "four"))
    editor.add_posts(*posts, **ALL_FIELDS).open()
    opinion = editor.text.locator(".ed-opinion.ed-linked")
    expect(opinion).to_have_text("Tasty")
    expect(opinion).to_have_css("text-decoration-line", "underline")
    for word, keys in (("one", ""), ("two", "oc"), ("three", "k2"), ("four", "ig")):
        editor.expect_text(f"{TEXT} {word}")
        editor.press(*keys, "Enter")
    expect(editor.root).to_contain_text("Nothing left")

    accepted, linked, recategorized, with_implicit = editor.get_stored_posts()
    expected = build_post(" one").as_label()
    assert accepted.aspects == expected.aspects
    assert accepted.implicit_aspects == expected.implicit_aspects
    assert list_opinions(linked.aspects[0]) == [("Tasty", "positive"), ("overpriced", "positive")]
    assert recategorized.aspects[0].category == "service"
    added = with_implicit.implicit_aspects[0]
    assert added.text == "Waited two hours" and added.polarity  # The model's polarity.


def test_keyboard_edits_of_a_blind_post_survive_undo_a_reload_and_the_outbox(team_editor):
    editor = team_editor.add_posts(build_post(split="test", picture=IMAGE_PATH), **ALL_FIELDS)
    editor.open("first")
    expect(editor.root.locator(".ed-row")).to_have_count(0)
    editor.press(*["ArrowRight"] * 4, "3", "t", "o", "a", "Tab", "1")
    expect(editor.get_button("Opinion Tasty is negative")).to_be_visible()  # It follows its aspect.
    editor.press("2", "j", "3", "o", "Shift+B", "c", "Control+Shift+ArrowRight", "1", "k", "1")
    editor.press("b", *["ArrowLeft"] * 14, "a", "ArrowDown", "Escape")
    editor.press("i", "Escape", "i", *["ArrowRight"] * 3, "Shift+ArrowRight", "Space", "1")
    editor.press("Delete", "z")
    editor.page.route("**/annotate_save", lambda route: route.abort())
    editor.page.reload()
    expect(editor.tags).to_contain_text("Unsaved edit")
    editor.press("Enter")
    editor.page.reload()
    expect(editor.root).to_contain_text("Nothing left")
    editor.press("p")
    expect(editor.tags).to_contain_text("Save pending")
    expect(editor.text.locator(".ed-implicit")).to_have_text("Waited two")
    editor.page.unroute("**/annotate_save")

    (post,) = editor.get_stored_posts()
    (tacos,) = post.aspects
    assert (tacos.polarity, tacos.aspect_type, tacos.category) == ("neutral", "entity", "food")
    assert list_opinions(tacos) == [("Tasty", "positive"), ("overpriced", "negative")]
    assert tacos.boxes == [(0, 0.3, 0.4, 0.7), (0.3, 0.325, 0.7, 0.725)]  # The edge keeps its size.
    assert tacos.box == tacos.boxes[0]
    assert list_implicit_aspects(post) == [("Waited two", "negative")]


@pytest.mark.parametrize("is_touch", [False, True], ids=["mouse", "touch"])
def test_every_field_by_pointer(browser, team, is_touch):
    with browser.new_context(**PHONE if is_touch else {}) as context:
        page = context.new_page()
        editor = EditorPage(page, team, f"fields by pointer {is_touch}")
        editor.add_posts(build_post(picture=IMAGE_PATH), **ALL_FIELDS).open("first")
        tap_point = page.touchscreen.tap if is_touch else page.mouse.click
        drag = editor.swipe if is_touch else editor.drag

        def tap(name):
            button = editor.get_button(name)
            return button.tap() if is_touch else button.click()

        tap("Link an opinion to Azul")
        tap_point(*editor.get_center(10, 20))
        tap("Opinion overpriced is neutral")
        tap("Remove opinion Tasty")
        tap("Type of tacos")
        tap("Category of Azul")
        expect(editor.get_button("food")).to_contain_text("<b>taste</b>")
        tap("service")
        tap("Remove never again")
        tap("Add an implicit aspect")
        editor.text.scroll_into_view_if_needed()
        drag(*editor.get_edges(43, 46))
        tap("two: negative")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        tap("Azul")
        editor.wait_for_image()
        frame = editor.root.locator(".ed-frame")
        width = frame.bounding_box()["width"]
        tap("Enlarge")
        assert frame.bounding_box()["width"] > 1.3 * width
        for button, top in (("Draw box", 0.1), ("Add box", 0.5)):
            tap(button)
            drag(get_point(frame, 0.05, top), get_point(frame, 0.25, top + 0.3))
        tap("Close")
        tap("Save and next")
        expect(editor.root).to_contain_text("Nothing left")
        (post,) = editor.get_stored_posts()
    tacos, azul = post.aspects
    assert (tacos.aspect_type, tacos.opinions) == ("entity", [])
    assert (azul.category, list_opinions(azul)) == ("service", [("overpriced", "positive")])
    expected_coordinates = pytest.approx([0.05, 0.1, 0.25, 0.4, 0.05, 0.5, 0.25, 0.8], abs=0.02)
    assert [coordinate for box in azul.boxes for coordinate in box] == expected_coordinates
    assert list_implicit_aspects(post) == [("two", "negative")]


def test_a_plain_project_shows_and_stores_no_optional_field_but_keeps_own_keys(team_editor):
    post = build_post(model=None)
    post.aspects[0].__pydantic_extra__["sku"] = 12345678901234567890
    editor = team_editor.add_posts(post, aspects_as="suggestions").open("first")
    expect(editor.tags).to_contain_text("Imported suggestion")
    editor.press("o", "i", "k", "t", "j", "Control+Shift+ArrowLeft")
    optional_controls = ".ed-row-fields, .ed-field-button, .ed-picker, .ed-opinion, .ed-implicit"
    expect(editor.root.locator(optional_controls)).to_have_count(0)
    editor.get_button("Remove overpriced tacos").dblclick()
    expect(editor.marks).to_have_text(["Azul"])
    editor.press("z")
    editor.get_button("Remove Azul").click()
    editor.press("Enter")
    (stored,) = editor.get_stored_posts()
    assert stored.implicit_aspects is None
    source_keys = {  # The suggestion names no model, so its unlabelled fields are the user's data.
        "source_aspect_type": "term",
        "source_category": "food",
        "source_opinions": [build_span(TEXT, "Tasty", "positive") | {"text": "Tasty"}],
    }
    assert stored.to_record()["aspects"] == [
        build_span(TEXT, "overpriced tacos", "positive", sku=12345678901234567890)
        | {"text": "overpriced tacos", **source_keys}
    ]
