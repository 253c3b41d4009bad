"""The heads of the general scheme, on a tiny model that is trained here."""

import numpy as np
import pytest
import torch

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.models.checkpoint import build_model
from aspectlens.models.collator import Batch
from aspectlens.models.config import CheckpointConfig
from aspectlens.models.features import build_examples
from aspectlens.models.lens.config import LensConfig
from aspectlens.models.lens.decoding import (
    MAX_SPAN_LENGTH,
    NEGATIVE,
    AspectOutput,
    SelectedAspect,
    TextOutput,
    WindowOutputs,
    decode_window,
    select_aspects,
)
from aspectlens.models.outputs import PredictOptions
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.predictor import predict, predict_one
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from recipes.lens.general.written_posts import load_written_posts, parse_markup
from tests.tiny_backbones import build_tiny_roberta

OPTIONS = {
    "picture_backbone": None,
    "aspect_types": True,
    "opinions": True,
    "opinion_hidden_size": 32,
    "complaint_threshold": 0.5,
    "categories": ["food", "other"],
}


def build_post(markup):
    post = parse_markup(markup)
    for aspect in post.aspects + post.implicit_aspects:
        categories = {"soup": "food", "pizza": "food", "Lisbon": None}
        aspect.category = categories.get(aspect.text, "other")
    return post


POSTS = [
    build_post(markup)
    for markup in (
        "the [soup|T-] is {not good|-1} but the [pizza|T+] is {great|+2}",
        "[Lena|E0] is in [Lisbon|E0]",
        "the [wifi|T-] is {slow|-1} and {awful|-1}",
        "I <hate this|->",
        "we are in the room",
    )
]


@pytest.fixture(scope="module")
def general_lens(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "general"
    settings = TrainSettings(120, 5, 1e-2, 1e-2, resumable=False)
    overrides = OPTIONS | {"backbone": build_tiny_roberta()}
    train(POSTS, directory, fresh=True, config_overrides=overrides, settings=settings)
    return str(directory)


@pytest.mark.parametrize("int8", ["off", "on"])
def test_every_field_is_learnt_and_predicted(general_lens, int8, monkeypatch, tmp_path):
    monkeypatch.setenv("ASPECTLENS_INT8", int8)
    monkeypatch.setenv("ASPECTLENS_CACHE", str(tmp_path))
    texts = [Post(text=post.text) for post in POSTS * 2]
    predictions = predict(texts, general_lens, wait_for_export=True, device="cpu")
    assert [post.as_label().to_record() for post in predictions] == 2 * [
        post.to_record() for post in POSTS
    ]


def test_given_spans_gain_other_fields_only_on_request(general_lens, without_export):
    post = Post(text=POSTS[2].text, aspects=[Aspect(start=4, end=8, category="mine")])
    plain = predict_one(post, general_lens, given=True)
    filled = predict_one(post, general_lens, given=True, fill_missing=True)
    assert (plain.aspects[0].opinions, plain.implicit_aspects) == (None, None)
    assert [opinion.text for opinion in filled.aspects[0].opinions] == ["slow", "awful"]
    assert (filled.aspects[0].category, filled.implicit_aspects) == ("mine", [])


def test_a_posts_own_labels_are_not_part_of_its_prediction(tiny_lens, without_export):
    assert predict_one(POSTS[3], str(tiny_lens)).implicit_aspects is None


@pytest.mark.parametrize("is_labelled", [False, True])
def test_an_absent_field_gives_no_gradient(is_labelled):
    backbone = build_tiny_roberta()
    model = build_model(CheckpointConfig(system="lens", backbone=backbone, switches=OPTIONS))
    post = POSTS[2]
    if not is_labelled:
        post = Post(text=post.text, aspects=[Aspect(start=4, end=8, polarity="negative")])
    examples = build_examples(post, load_tokenizer(backbone))
    model(Batch.collate(examples, torch.device("cpu"))).backward()
    for head in (model.opinions, model.implicit_aspects, model.complaint, model.categories):
        assert any(parameter.grad.any() for parameter in head.parameters()) == is_labelled
    assert model.aspects.classify.weight.grad.any()


@pytest.mark.parametrize("seed", range(10))
def test_selected_spans_are_ordered_disjoint_and_inside_the_text(seed):
    rng = np.random.default_rng(seed)
    word_count = int(rng.integers(1, 20))
    (example,) = build_examples(
        Post(text="tea " * word_count), load_tokenizer(build_tiny_roberta())
    )
    probabilities = (rng.random((word_count + 3, MAX_SPAN_LENGTH, 2)) / 2).astype(np.float32)
    text = TextOutput(aspect_probabilities=probabilities)
    spans = select_aspects(example, text, LensConfig(term_threshold=0.05), PredictOptions())
    covered = [index for span in spans for index in range(span.first, span.last + 1)]
    assert covered and covered == sorted(set(covered)) and covered[-1] < word_count


@pytest.mark.parametrize(
    ("text", "complaint_probability", "expected"),
    [
        ("@acme still no reply", 0.9, [(3, 4)]),
        ("@acme still no reply", 0.2, []),
        ("the wifi still no reply", 0.9, []),  # Its negative aspect is the complaint.
    ],
)
def test_a_complaint_without_a_finding_gets_its_likeliest_span(
    text, complaint_probability, expected
):
    (example,) = build_examples(Post(text=text), load_tokenizer(build_tiny_roberta()))
    implicit = np.zeros((5, MAX_SPAN_LENGTH, 3), np.float32)
    # The first overlaps the aspect, and the last ends after the text.
    implicit[[1, 3, 4], [0, 1, 1], NEGATIVE] = 0.2, 0.1, 0.3
    output = TextOutput(
        implicit_probabilities=implicit, complaint_probability=np.array(complaint_probability)
    )
    negative = AspectOutput(np.eye(3)[[NEGATIVE]], np.ones((1, 5)))
    outputs = WindowOutputs(output, [SelectedAspect(1, 1, 0.9)], negative)
    config = LensConfig(complaint_threshold=0.5)
    spans = decode_window(example, outputs, config, PredictOptions()).implicit_spans
    assert [(span.first, span.last) for span in spans] == expected


def test_the_recipes_written_posts_are_valid():
    posts = load_written_posts("everyday") + load_written_posts("support")
    assert len(posts) > 1000
    assert not [post.text for post in posts if set(post.text) & set("|{}")]
