"""Plain probes of the shipped checkpoints."""

import shutil
from pathlib import Path

import gradio
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.models.config import SHIPPED_DIRECTORY, WEIGHTS_FILE
from aspectlens.services.inference import loader
from aspectlens.services.inference.predictor import predict
from recipes.lens.general.metrics import has_complaint

IMAGES = Path(gradio.__file__).parent / "media_assets" / "images"


def predict_post(post, **options):
    return next(predict([post], wait_for_export=True, **options))


def predict_pairs(text, **options):
    return [(a.text, a.polarity) for a in predict_post(Post(text=text), **options).aspects]


@pytest.mark.parametrize("model", ["lens", "lens-small", "lens-benchmarks"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "The pasta was wonderful but the waiter was rude",
            [("pasta", "positive"), ("waiter", "negative")],
        ),
        ("The screen is not good.", [("screen", "negative")]),
        ("The soup wasn't bad at all.", [("soup", "positive")]),
        (
            "Messi was superb tonight, but Ronaldo played terribly",
            [("Messi", "positive"), ("Ronaldo", "negative")],
        ),
        ("🎉🎉 great pizza", [("pizza", "positive")]),
        ("Fell in love with #Lisbon 😍 https://t.co/abc123", [("Lisbon", "positive")]),
        ("I will be there at about six.", []),
    ],
)
def test_plain_sentences(model, text, expected):
    assert predict_pairs(text, model=model) == expected


def test_the_default_scheme_gives_types_opinions_and_implicit_aspects():
    post = predict_post(Post(text="@united lost my bag again. Been on hold for two hours."))
    assert [
        (aspect.text, aspect.aspect_type, aspect.polarity, [span.text for span in aspect.opinions])
        for aspect in post.aspects
    ] == [("united", "entity", "negative", []), ("bag", "term", "negative", ["lost"])]
    (implicit,) = post.implicit_aspects
    assert "on hold" in implicit.text
    assert implicit.polarity == "negative"


@pytest.mark.parametrize("model", ["lens", "lens-small"])
def test_a_complaint_that_names_no_target_has_a_negative_finding(model):
    texts = ["@acmeair two hours and we are still at the gate", "@acmeair thanks, see you Monday"]
    complaint, thanks = (predict_post(Post(text=text), model=model) for text in texts)
    assert has_complaint(complaint) and not has_complaint(thanks)


def test_a_scheme_selects_the_convention():
    text = "Lena's dog is adorable"
    assert ("dog", "positive") in predict_pairs(text)
    assert [span for span, _ in predict_pairs(text, scheme="twitter")] == ["Lena"]
    assert predict_post(Post(text=text), domain="reviews").model == "lens-benchmarks"


def test_html_entities_give_the_same_aspects():
    escaped = predict_pairs("Ben &amp; Jerry&#39;s is wonderful")
    assert escaped == [("Ben &amp; Jerry&#39;s", "positive")]


def test_a_long_post_is_read_to_its_end():
    text = "and then we went on for a while longer . " * 60 + "the battery is awful"
    last = predict_post(Post(text=text)).aspects[-1]
    assert (last.start, last.text, last.polarity) == (text.index("battery"), "battery", "negative")
    assert [span.start for span in last.opinions] == [text.index("awful")]


def test_no_finding_is_an_empty_list():
    record = predict_post(Post(text="ok then")).to_record()
    assert record == {"text": "ok then", "aspects": [], "implicit_aspects": [], "model": "lens"}


@pytest.mark.parametrize("model", ["lens", "lens-small"])
def test_an_object_is_found_in_the_image_and_a_service_is_not(model):
    aspects = [Aspect(start=4, end=7), Aspect(start=27, end=34)]
    text = "The bus was lovely but the service was slow"
    post = Post(text=text, picture=str(IMAGES / "bus.png"), aspects=aspects)
    prediction = predict_post(post, model=model, given=True, attention=True)
    bus, service = (aspect.attention for aspect in prediction.aspects)
    assert bus.in_picture > 0.5 > service.in_picture
    assert np.sum(bus.grid) == pytest.approx(1, abs=0.01)
    assert np.abs(np.subtract(bus.grid, service.grid)).sum() > 0.2


@pytest.mark.parametrize("model", ["lens", "lens-small"])
def test_an_image_that_cannot_change_the_output_is_not_encoded(model, monkeypatch):
    post = Post(text="The bus was lovely", picture=str(IMAGES / "bus.png"))
    (expected,) = predict_post(post, model=model, attention=True).aspects
    monkeypatch.setattr(loader, "get_image_directory", lambda *_: pytest.fail("Image encoder."))
    (actual,) = predict_post(post, model=model).aspects
    assert (actual.text, actual.probabilities) == (expected.text, expected.probabilities)


def test_an_image_is_encoded_if_it_can_change_a_polarity(tmp_path):
    directory = shutil.copytree(SHIPPED_DIRECTORY / "lens-small", tmp_path / "model")
    weights = load_file(directory / WEIGHTS_FILE)
    weights["regions.shift.weight"][0] = 5
    save_file(weights, directory / WEIGHTS_FILE)
    posts = [Post(text="The bus was lovely", picture=path) for path in (None, f"{IMAGES}/bus.png")]
    without_image, with_image = predict(posts, str(directory), use_export=False)
    assert with_image.aspects[0].probabilities != without_image.aspects[0].probabilities


def test_all_checkpoints_total_under_60_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED_DIRECTORY.glob("*/*.safetensors")) < 60e6
