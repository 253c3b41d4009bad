import subprocess
import sys

import pytest

from aspectlens.annotations.schema import NOT_ENGLISH, Aspect, Post
from aspectlens.models.lens.modeling import Lens
from aspectlens.services.inference.language import is_foreign
from aspectlens.services.inference.predictor import predict, predict_one
from tests.helpers import ROOT
from tests.lens.conftest import REVIEWS, write_records

pytestmark = pytest.mark.usefixtures("without_export")


def test_every_line_yields_its_record_in_order(cli, tiny_lens, tmp_path):
    (tmp_path / "notes.jpg").write_text("not a picture")
    file = tmp_path / "posts.jsonl"
    file.write_text(
        '{"id": "a", "text": "the soup is awful", "likes": 3}\n'
        '{"id": "b", "text": "  "}\n'
        '{"id": "c", "text": \n'
        '{"id": "d", "text": "the dog is great", "picture": "notes.jpg"}\n'
    )
    valid, empty, malformed, text_only = cli("predict", file, "--model", tiny_lens, "--attention")
    assert (valid["id"], valid["likes"], valid["model"]) == ("a", 3, "tiny")
    assert [(a["start"], a["end"], a["polarity"]) for a in valid["aspects"]] == [(4, 8, "negative")]
    assert "empty" in empty["error"]
    assert "line 3" in malformed["error"]
    assert "text-only" in text_only["warning"]
    assert "attention" not in text_only["aspects"][0]


def test_given_spans_are_returned_unchanged(tiny_lens):
    spans = [(1, 5), (5, 11), (11, 12), (12, 26)]
    aspects = [Aspect(start=start, end=end) for start, end in spans]
    post = Post(text="#LoveLisbon https://t.co/a", aspects=aspects)
    prediction = predict_one(post, str(tiny_lens), given=True)
    assert [(aspect.start, aspect.end) for aspect in prediction.aspects] == spans
    assert all(
        sum(aspect.probabilities.values()) == pytest.approx(1, 1e-4)
        for aspect in prediction.aspects
    )
    assert all(aspect.polarity is None for aspect in post.aspects)


def test_an_earlier_prediction_is_discarded(tiny_lens, picture):
    first = predict_one(
        Post(text="the dog is great", picture=picture), str(tiny_lens), attention=True
    )
    first.warning, first.picture = "stale", None
    second = predict_one(first, str(tiny_lens), given=True)
    assert first.picture_mood
    assert (second.warning, second.picture_mood, second.aspects[0].attention) == (None, None, None)


def test_prediction_streams(tiny_lens):
    posts = iter(REVIEWS * 1000)
    next(predict(posts, str(tiny_lens), device="cpu"))
    assert len(list(posts)) > 17_000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--text", " "], "text is empty"),
        (["--text", "x" * 100_001], "over the limit"),
        (["--text", "fine", "--model", "nonesuch"], "no model or directory"),
        (["missing.jsonl"], "does not exist"),
        (["posts.jsonl", "--text", "fine"], "not both"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, cause):
    assert cause in cli("predict", *arguments)


def test_out_never_overwrites_the_input(cli, tmp_path):
    file = write_records(tmp_path / "labels.jsonl", REVIEWS)
    assert "overwrite" in cli("predict", file, "--out", file)


def test_without_network_or_backbone_one_line_says_so(tmp_path, monkeypatch):
    monkeypatch.delenv("ASPECTLENS_INT8")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    command = [sys.executable, "-m", "aspectlens", "predict", "--text", "fine"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot be downloaded" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "La comida estaba muy rica pero el servicio fue lento",
        "Das Essen war wunderbar, aber der Kellner war unfreundlich",
        "Le service était horrible et la chambre très sale",
        "أحب القهوة هنا",
        "这家餐厅很好吃",
    ],
)
def test_other_languages_carry_a_warning(tiny_lens, text):
    assert NOT_ENGLISH in predict_one(Post(text=text), str(tiny_lens)).warning


@pytest.mark.parametrize(
    "text",
    ["ok then", "🎉🎉 great pizza", "Thanks Lena Omar", "Rio de Janeiro at dawn", "#tbt @ana 2-1"],
)
def test_short_english_and_names_carry_no_warning(text):
    assert not is_foreign(text)


def test_a_post_without_given_spans_is_not_encoded(tiny_lens, monkeypatch):
    encoded_texts, encode = [], Lens.encode

    def record_texts(model, batch):
        encoded_texts.extend(example.post.text for example in batch.examples)
        return encode(model, batch)

    monkeypatch.setattr(Lens, "encode", record_texts)
    posts = [Post(text="the wifi is fine", aspects=[]), REVIEWS[0]]
    empty, labelled = predict(posts, str(tiny_lens), given=True)
    assert encoded_texts == [REVIEWS[0].text]
    assert (empty.aspects, labelled.aspects[0].polarity) == ([], REVIEWS[0].aspects[0].polarity)
