import base64
import io
import json

import httpx
import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image
from playwright.sync_api import expect

from aspectlens.annotations.schema import NOT_ENGLISH, POLARITIES, Post
from aspectlens.ui.examples import EXAMPLES
from tests.helpers import open_tab

MARKUP = "<i>cheap</i> &amp; ${2*3} {{y}} hotel"
REVIEW = "The pasta was wonderful but the waiter was rude."
PREDICT_URL = "**/run/analyse_predict"


@pytest.fixture
def result(page, server):
    open_tab(page, server, "analyse")
    page.locator("#analyse-result canvas[data-painted]").wait_for()
    return page.locator("#analyse-result")


@pytest.fixture(scope="module")
def client(server):
    return Client(server.url, verbose=False)


def enter_post(page, text, image_path=None):
    page.locator("#analyse-text textarea").fill(text)
    if image_path:
        page.locator("#analyse-picture input[type=file]").set_input_files(image_path)
    expect(page.locator("#analyse-result[aria-busy=false] .al-text")).to_have_text(text)


def render_record(page, record):
    page.evaluate(
        """async (record) => {
            const { renderPost } = await import("/ui/shared/post_view.js");
            // A late answer to the page's own request cannot overwrite a copy of the element.
            const element = document.querySelector("#analyse-result");
            const copy = element.cloneNode();
            element.replaceWith(copy);
            renderPost(copy, record);
        }""",
        record,
    )


def test_the_page_opens_with_the_models_prediction_and_calls_no_other_host(page, server, client):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    open_tab(page, server, "analyse")
    example = EXAMPLES[0]
    record = client.predict(example.text, handle_file(example.picture), api_name="/predict")
    assert record["aspects"]
    expect(page.locator(".al-mood")).to_be_visible()
    aspect_texts = [aspect["text"] for aspect in record["aspects"]]
    expect(page.locator("#analyse-result mark")).to_have_text(aspect_texts)
    for polarity in POLARITIES:
        expect(page.locator(".al-aspect-card").first).to_contain_text(polarity)
    expect(page.get_by_text("It identifies nobody")).to_be_visible()
    assert [url for url in urls if not url.startswith((server.url, "data:", "blob:"))] == []


def test_the_result_follows_the_example_the_image_and_the_scheme(page, result):
    page.get_by_role("button", name="Restaurant").click()
    expect(result.locator("mark[data-polarity=positive]")).to_have_text("pasta")
    expect(result.locator("mark[data-polarity=negative]")).to_have_text("waiter")
    expect(page.locator("#analyse-text textarea")).to_have_value(REVIEW)
    expect(page.locator("#analyse-picture img, #analyse-result img")).to_have_count(0)

    page.locator("#analyse-picture input[type=file]").set_input_files(EXAMPLES[0].picture)
    expect(result.locator("img")).to_have_count(1)
    page.get_by_label("Remove Image").click()
    expect(result.locator("img")).to_have_count(0)

    with page.expect_response(PREDICT_URL) as response:
        page.locator("#analyse").get_by_label("Scheme").select_option("twitter")
    assert response.value.json()["data"][0]["record"]["model"] == "lens-benchmarks"


def test_typing_is_debounced_and_only_the_latest_request_is_rendered(page, result):
    routes, textarea = [], page.locator("#analyse-text textarea")
    page.route(PREDICT_URL, lambda route: routes.append(route))
    with page.expect_request(PREDICT_URL) as request:
        textarea.evaluate(
            """(field) => {
                for (const text of ["The", "The soup", "The soup was cold"]) {
                    field.value = text;
                    field.dispatchEvent(new Event("input"));
                }
            }"""
        )
    assert request.value.post_data_json["data"][0]["text"] == "The soup was cold"
    expect(result.get_by_role("button", name="Correct this")).to_be_disabled()

    textarea.fill(REVIEW)
    with page.expect_request(PREDICT_URL):
        routes[0].continue_()
    expect(result.locator(".al-text")).to_have_text(EXAMPLES[0].text)
    routes[1].continue_()
    expect(result.locator(".al-text")).to_have_text(REVIEW)
    result.get_by_role("button", name="Correct this").click()
    expect(page.locator("#annotate-editor .ed-text")).to_have_text(REVIEW)


def test_the_typed_post_survives_a_lost_connection_and_a_reload(page, result):
    page.context.set_offline(True)
    page.locator("#analyse-text textarea").fill(REVIEW)
    expect(result).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(result.locator(".al-text")).to_have_text(REVIEW)
    page.reload()
    expect(page.locator("#analyse-text textarea")).to_have_value(REVIEW)
    expect(result.locator("img")).to_have_count(1)


def test_any_word_can_be_selected_as_an_aspect(page, result):
    enter_post(page, "🎉 yesterday the soup was cold")
    point = result.locator(".al-text").evaluate(
        """(element) => {
            const range = new Range();
            range.setStart(element.firstChild, 5);
            range.setEnd(element.firstChild, 6);
            const { x, y, width, height } = range.getBoundingClientRect();
            return { x: x + width / 2, y: y + height / 2 };
        }"""
    )
    page.mouse.click(**point)
    expect(result.locator("mark.al-selected")).to_have_text("yesterday")
    expect(result.locator(".al-aspect-card.al-selected")).to_contain_text("your selection")

    page.locator("#analyse-text textarea").evaluate("(field) => field.setSelectionRange(14, 19)")
    expect(result.locator("mark.al-selected")).to_have_text("the soup")


def test_types_opinions_implicit_aspects_and_image_effects_are_rendered(page, result):
    def build_aspect(start, end, shift, **fields):
        picture_shift = {"negative": -shift, "neutral": 0, "positive": shift}
        return {"start": start, "end": end, "picture_shift": picture_shift, **fields}

    opinion = {"start": 0, "end": 11, "text": "Lost my bag", "polarity": "negative"}
    record = {
        "text": "Lost my bag, Lena. Waited hours.",
        "aspects": [
            build_aspect(8, 11, 0.001, text="bag", aspect_type="term", opinions=[opinion]),
            build_aspect(13, 17, 0.1, text="Lena", aspect_type="entity"),
        ],
        "implicit_aspects": [{"start": 19, "end": 31, "text": "Waited hours"}],
        "picture_mood": {"negative": 0.48, "neutral": 0.3, "positive": 0.22},
    }
    render_record(page, record)
    assert result.locator(".al-text").text_content() == record["text"]
    expect(result.locator(".al-tag")).to_have_text(["term", "entity", "implicit"])
    expect(result.locator(".al-text .al-opinion.al-selected")).to_have_text(["Lost my ", "bag"])
    expect(result.locator(".al-text .al-implicit")).to_have_text("Waited hours")
    expect(result.locator(".al-shift")).to_have_text(
        ["The picture moved this 10.0 points towards positive."]
    )
    expect(result.locator(".al-mood .al-verdict")).to_have_text("unsure")


def test_markup_in_a_post_stays_text(page, result):
    enter_post(page, MARKUP)
    assert result.locator(".al-text").text_content() == MARKUP
    aspect = {"start": 0, "end": 12, "text": MARKUP[:12]}
    render_record(page, {"text": MARKUP, "aspects": [aspect | {"opinions": [aspect]}]})
    assert result.locator(".al-text").text_content() == MARKUP
    expect(result.locator("i")).to_have_count(0)
    render_record(page, {"text": f"🎉🎉{MARKUP}", "aspects": [{"start": 34, "end": 39}]})
    expect(result.locator("mark")).to_have_text("hotel")


def test_a_post_without_aspects_and_invalid_text_are_explained(page, result, client):
    enter_post(page, "ok then")
    expect(result).to_contain_text("No aspects were found")
    expect(result.locator("mark")).to_have_count(0)
    assert client.predict("ok then", None, api_name="/predict")["aspects"] == []

    enter_post(page, "Das Essen war wunderbar, aber der Kellner war leider sehr unfreundlich.")
    expect(result).to_contain_text(NOT_ENGLISH)
    page.locator("#analyse-text textarea").fill("")
    expect(result).to_have_text("Type a post to see its aspects.")


def test_the_page_and_the_model_get_the_upright_image(page, result, client, tmp_path):
    stored = Image.new("RGB", (40, 20), "white")
    stored.paste("red", (0, 0, 10, 10))  # Top right, once upright.
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(tmp_path / "rotated.jpg", exif=exif, quality=100, subsampling=0)
    Image.open(tmp_path / "rotated.jpg").rotate(-90, expand=True).save(tmp_path / "upright.png")

    rotated, upright = (
        client.predict(REVIEW, handle_file(tmp_path / name), "lens", True, api_name="/predict_with")
        for name in ("rotated.jpg", "upright.png")
    )
    for actual, expected in zip(rotated["aspects"], upright["aspects"], strict=True):
        assert np.allclose(actual["attention"]["grid"], expected["attention"]["grid"], atol=0.002)

    enter_post(page, REVIEW, tmp_path / "rotated.jpg")
    url = result.locator(".al-frame img").get_attribute("src")
    displayed = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert displayed.size == (20, 40)
    assert displayed.getpixel((16, 3))[1] < 60 < displayed.getpixel((3, 3))[1]

    corner = {"grid": [[0, 1], [0, 0], [0, 0], [0, 0]], "in_picture": 0.9}
    absent = {**corner, "in_picture": 0.1}
    aspects = [
        {"start": 0, "end": 3, "text": "red", "attention": corner},
        {"start": 4, "end": 8, "text": "wifi", "attention": absent},
    ]
    render_record(page, {"text": "red wifi", "picture": url, "aspects": aspects})
    frame = result.locator(".al-frame")
    expect(frame.locator("img")).to_be_visible()
    assert frame.locator("canvas").bounding_box() == frame.locator("img").bounding_box()
    painted = Image.open(io.BytesIO(frame.screenshot())).convert("RGB")
    assert painted.getpixel((14, 6))[0] > 240  # The red corner glows; the white rest is dimmed.
    assert max(painted.getpixel((6, 32))) < 150

    page.context.set_offline(True)  # Pointing at an aspect needs no server.
    result.locator("mark").nth(1).hover()
    expect(result.locator("figcaption")).to_contain_text("was not found in the picture")
    expect(frame.locator("canvas[data-painted]")).to_have_count(0)
    result.locator("mark").first.click()
    expect(frame.locator("canvas[data-painted]")).to_have_count(1)


def test_an_unreadable_image_gives_a_text_only_prediction(page, result, server, tmp_path):
    image_bytes = EXAMPLES[0].picture.read_bytes()
    for name, content in [
        ("half", image_bytes[: len(image_bytes) // 2]),
        ("empty", b""),
        ("words", b"hello"),
    ]:
        (tmp_path / f"{name}.jpg").write_bytes(content)
        enter_post(page, f"{REVIEW} {name}", tmp_path / f"{name}.jpg")
        expect(result.locator(".al-notice")).to_contain_text("text-only")
        expect(result.locator("img")).to_have_count(0)
        expect(result.locator("mark").first).to_be_visible()

    next(server.home.glob("tmp/uploads/**/words.jpg")).unlink()
    page.locator("#analyse-text textarea").fill(REVIEW)
    expect(result.locator(".al-notice")).to_contain_text("expired")
    assert "words.jpg" not in server.log_path.read_text()


def test_the_api_returns_one_record_and_no_path_of_the_server(client, server):
    record = client.predict(REVIEW, handle_file(EXAMPLES[0].picture), api_name="/predict")
    assert Post.model_validate(record).model == "lens"
    assert record["picture"] == "cheetah.jpg"
    assert str(server.home) not in json.dumps(record)
    assert "text is empty" in client.predict(" ", api_name="/predict")["error"]
    assert set(client.view_api(return_format="dict")["named_endpoints"]) == {
        "/predict",
        "/predict_with",
        "/predict_batch",
    }


def test_the_api_takes_neither_a_models_path_nor_a_file_that_was_not_uploaded(client, server):
    with pytest.raises(AppError, match="no such model"):
        client.predict(REVIEW, None, "models/checkpoints/lens", api_name="/predict_with")
    private = server.home / "private.jpg"
    private.write_bytes(EXAMPLES[0].picture.read_bytes())
    for path in (str(private), f"{server.url}/ui/shared/logo.svg"):
        picture = {"path": path, "meta": {"_type": "gradio.FileData"}}
        reply = httpx.post(f"{server.url}/gradio_api/run/predict", json={"data": [REVIEW, picture]})
        assert reply.status_code == 500
    assert "fetches no addresses" in reply.text
