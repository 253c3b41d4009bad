"""The editor by keyboard, by mouse and by touch."""

from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import expect

from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.progress import get_state_counts
from aspectlens.ui.examples import EXAMPLES
from tests.editor.editor_page import PHONE, EditorPage, build_suggested_post, get_point

TEXT = "The green tea was fine but #LoveLisbon's wifi was awful"
IMAGE_PATH = str(EXAMPLES[0].picture)


def build_post(**fields):
    return build_suggested_post(TEXT, ("tea", "neutral", 0.9), ("wifi", "positive", 0.4), **fields)


def test_accept_takes_one_action_and_a_change_or_a_new_span_two(editor):
    rude = "The pasta was wonderful but the waiter was rude."
    accepted = build_suggested_post("Lovely soup", ("soup", "positive", 0.9))
    editor.add_posts(accepted, build_post(), build_suggested_post(rude, picture=IMAGE_PATH)).open()
    editor.press("Enter")
    editor.expect_text(TEXT)
    expect(editor.selected).to_have_text("wifi")  # The least confident.
    editor.press("1", "Enter")
    editor.expect_text(rude)
    editor.drag(*editor.get_edges(32, 38))
    editor.press("Enter")
    expect(editor.root).to_contain_text("Nothing left")
    assert editor.get_stored_labels() == [
        [(7, 11, "positive")],
        [(10, 13, "neutral"), (41, 45, "negative")],
        [(32, 38, "negative")],
    ]
    expect(editor.root.locator(".ed-done")).to_have_text("3 of 3 posts labelled")
    expect(editor.root.locator(".ed-time-per-post")).to_contain_text("s a post")
    editor.press("p")
    expect(editor.root.locator("figcaption")).to_contain_text("“waiter”")  # Its overlay came too.


def test_keyboard_alone(editor):
    posts = (
        build_post(picture=IMAGE_PATH),
        build_suggested_post("to skip"),
        build_suggested_post("to flag"),
        build_suggested_post("none"),
    )
    editor.add_posts(*posts, guidelines="Mark <b>food</b>.").open()
    expect(editor.root.locator(".ed-guidelines p")).to_have_text("Mark <b>food</b>.")
    editor.press("n", "Tab", "Control+Shift+ArrowLeft")
    expect(editor.selected).to_have_text("green tea")
    editor.press("b", "ArrowRight", "Shift+ArrowDown", "Escape", "Delete")
    expect(editor.marks).to_have_text(["wifi"])
    editor.press("z", "y", "Control+z", "Tab", "ArrowLeft")
    expect(editor.text.locator(".ed-cursor")).to_have_text("LoveLisbon")
    editor.press("3", "w", *["Control+Shift+ArrowRight"] * 4, "w", *["Shift+ArrowRight"] * 2)
    expect(editor.marks).to_have_text(["green tea", "Lisbon", "wifi"])  # Its neighbour stops it.
    editor.press("Enter")
    editor.expect_text("to skip")
    editor.press("s")
    editor.expect_text("to flag")
    editor.press("f")
    editor.page.keyboard.type("spam? 123")
    editor.press("Enter")
    editor.expect_text("none")
    editor.page.keyboard.down("Enter")
    editor.page.keyboard.up("Enter")

    first, last = editor.get_stored_posts()
    assert [(a.text, a.polarity, a.box, a.pictured) for a in first.aspects] == [
        ("green tea", "neutral", (0.325, 0.3, 0.725, 0.725), None),
        ("Lisbon", "positive", None, None),
        ("wifi", "positive", None, False),
    ]
    assert last.aspects == []
    kinds = [[(item.kind, item.comment) for item in history] for history in editor.get_histories()]
    assert kinds[1:3] == [[("skip", "")], [("flag", "spam? 123")]]


def test_keys_are_ignored_when_held_down_or_on_another_page(editor):
    editor.add_posts(
        build_suggested_post("one"), build_suggested_post("two"), build_suggested_post("three")
    ).open()
    editor.page.keyboard.down("Enter")
    editor.expect_text("two")
    editor.page.keyboard.down("Enter")
    editor.page.keyboard.up("Enter")
    editor.page.get_by_role("tab", name="Analyse").click()
    expect(editor.text).to_be_hidden()
    editor.press("s")
    editor.page.get_by_role("tab", name="Annotate").click()
    editor.expect_text("two")
    editor.press("Enter")
    editor.expect_text("three")
    editor.wait_until_saved()
    assert get_state_counts(editor.server.store, editor.project)["labelled"] == 2


@contextmanager
def delay_prediction(editor, mark_span):
    """Call `mark_span`, and deliver its prediction only when the block ends."""
    page, routes = editor.page, []
    page.route("**/call/annotate_predict_span/*", lambda route: routes.append(route))
    with page.expect_request("**/call/annotate_predict_span/*"):
        mark_span(*editor.get_center(10, 13))
    yield
    page.evaluate("new Promise(requestAnimationFrame)")
    with page.expect_request_finished(lambda request: "annotate_predict_span/" in request.url):
        routes[0].continue_()
    page.evaluate("new Promise(requestAnimationFrame)")


def test_a_prediction_does_not_interrupt_a_drag(editor):
    editor.add_posts(build_suggested_post(TEXT)).open()
    mouse = editor.page.mouse
    with delay_prediction(editor, mouse.click):
        source, target = editor.get_edges(41, 45)
        mouse.move(*source)
        mouse.down()
    mouse.move(*target)
    mouse.up()
    expect(editor.marks).to_have_text(["tea", "wifi"])


def test_a_prediction_does_not_cancel_a_click(editor):
    editor.add_posts(build_suggested_post(TEXT, picture=IMAGE_PATH)).open()
    mouse, button = editor.page.mouse, editor.get_button("Draw box")
    with delay_prediction(editor, mouse.click):
        editor.wait_for_image()
        button.hover()
        mouse.down()
    mouse.up()
    expect(button).to_have_attribute("aria-pressed", "true", timeout=5000)
    expect(editor.root.locator("figcaption")).to_contain_text("“tea”")  # The deferred render.


def test_a_double_click_saves_one_post(editor):
    editor.add_posts(
        build_suggested_post("one"), build_suggested_post("two"), build_suggested_post("three")
    ).open()
    editor.press("Enter")
    editor.expect_text("two")
    editor.press("p")
    editor.get_button("Save and next").dblclick()
    editor.expect_text("two")
    assert [len(history) for history in editor.get_histories()][1:] == [0, 0]


def test_mouse_alone(editor):
    editor.add_posts(build_post(picture=IMAGE_PATH)).open()
    editor.get_button("Remove wifi").click()
    editor.drag(
        get_point(editor.text.locator("[data-edge=start]"), 0, 0.5), editor.get_center(4, 9)
    )
    editor.get_button("green tea: positive").click()
    editor.wait_for_image()
    frame = editor.root.locator(".ed-frame")
    editor.drag(get_point(frame, 0.8, 0.9), get_point(frame, 0.2, 0.1))
    editor.page.mouse.click(*get_point(editor.text, 0.97, 0.97))  # A blank spot marks nothing.
    editor.drag(editor.get_center(29, 30), editor.get_center(34, 35))
    expect(editor.marks).to_have_text(["green tea", "LoveLisbon"])
    editor.get_button("Undo").click()
    editor.get_button("Snap").click()
    editor.drag(*editor.get_edges(32, 38))
    editor.get_button("Lisbon: neutral").click()
    editor.get_button("Not pictured").click()
    editor.get_button("Save and next").click()

    tea, lisbon = editor.get_stored_posts()[0].aspects
    assert (tea.text, tea.polarity) == ("green tea", "positive")
    assert tea.box == pytest.approx((0.2, 0.1, 0.8, 0.9), abs=0.01)
    assert (lisbon.text, lisbon.polarity, lisbon.pictured) == ("Lisbon", "neutral", False)


def test_touch_alone_on_a_phone(browser, server):
    with browser.new_context(**PHONE) as context:
        page = context.new_page()
        editor = EditorPage(page, server, "phone").add_posts(
            build_suggested_post("The green tea was fine", picture=IMAGE_PATH)
        )
        editor.open()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.touchscreen.tap(*editor.get_center(10, 13))
        expect(editor.marks).to_have_text(["tea"])
        x, y = get_point(editor.text.locator("[data-edge=start]"), 0, 1)
        editor.swipe((x, y + 6), (editor.get_center(4, 9)[0], y + 6))
        expect(editor.marks).to_have_text(["green tea"])
        editor.swipe(*editor.get_edges(4, 17))
        expect(editor.marks).to_have_text(["green tea was"])
        editor.get_button("Undo").tap()
        expect(editor.marks).to_have_text(["green tea"])
        editor.get_button("green tea: negative").tap()
        editor.wait_for_image()
        editor.get_button("Draw box").tap()
        expect(editor.get_button("Draw box")).to_have_attribute("aria-pressed", "true")
        frame = editor.root.locator(".ed-frame")
        editor.swipe(get_point(frame, 0.1, 0.1), get_point(frame, 0.5, 0.6))
        expect(frame.locator(".al-box")).to_have_count(1)
        editor.get_button("Save and next").tap()
        expect(editor.root).to_contain_text("Nothing left")
        (aspect,) = editor.get_stored_posts()[0].aspects
    assert (aspect.text, aspect.polarity) == ("green tea", "negative")
    assert aspect.box == pytest.approx((0.1, 0.1, 0.5, 0.6), abs=0.02)


def test_a_blind_post_gets_no_prediction(editor):
    editor.add_posts(build_post(split="test")).open()
    expect(editor.root).to_contain_text("No suggestion, on purpose")
    expect(editor.marks).to_have_count(0)
    editor.drag(*editor.get_edges(41, 45))
    editor.press("Enter")
    expect(editor.root).to_contain_text("Choose a polarity for “wifi”")
    editor.press("1", "Enter")
    assert editor.get_stored_labels() == [[(41, 45, "negative")]]
    assert editor.get_histories()[0][0].suggestion_id is None


def test_the_overlay_is_aligned_with_an_exif_rotated_image(editor, tmp_path):
    photo = Image.new("RGB", (40, 20), "white")
    photo.paste("red", (0, 0, 10, 10))
    exif = Image.Exif()
    exif[0x0112] = 6  # Upright, the red corner is at the top right.
    photo.save(tmp_path / "rotated.jpg", exif=exif)
    rotated = build_suggested_post(
        "red corner", ("corner", "neutral", 1), picture=str(tmp_path / "rotated.jpg")
    )
    record = rotated.to_record()
    record["aspects"][0]["attention"] = {"grid": [[0, 1], [0, 0], [0, 0], [0, 0]], "in_picture": 1}
    editor.add_posts(Post(**record)).open()

    image, overlay = (editor.root.locator(f".ed-frame {tag}") for tag in ("img", "canvas"))
    expect(image).to_have_js_property("naturalHeight", 40)
    assert image.bounding_box() == overlay.bounding_box()
    corners = """(source) => {
        const context = new OffscreenCanvas(20, 40).getContext("2d");
        context.drawImage(source, 0, 0, 20, 40);
        const getPixel = (x, y) => [...context.getImageData(x, y, 1, 1).data];
        return [getPixel(16, 3), getPixel(3, 3), getPixel(3, 36), getPixel(16, 36)];
    }"""
    assert [green < 100 for _, green, _, _ in image.evaluate(corners)] == [1, 0, 0, 0]
    green_levels = [green for _, green, _, _ in overlay.evaluate(corners)]
    assert green_levels[0] > 2 * max(green_levels[1:])


def test_an_unreadable_image_shows_a_notice_and_not_the_previous_image(editor, tmp_path):
    jpeg = EXAMPLES[0].picture.read_bytes()
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "truncated.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    bad = [
        Post(text=f"The soup was {name}", picture=str(tmp_path / f"{name}.jpg"), split="train")
        for name in ("missing", "empty", "truncated")
    ]
    editor.add_posts(build_post(picture=IMAGE_PATH), *bad).open()
    expect(editor.root.locator("img")).to_be_visible()
    for post in bad:
        editor.press("Enter")
        editor.expect_text(post.text)
        expect(editor.root.locator(".ed-image-notice")).to_contain_text("text only")
        expect(editor.root.locator("img")).to_have_count(0)
    editor.press("Enter")
    assert len(editor.get_stored_posts()) == 4
