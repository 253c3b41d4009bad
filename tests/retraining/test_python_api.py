import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import aspectlens
from aspectlens.ui.cli.main import app
from tests.retraining.conftest import make_reviews

pytestmark = pytest.mark.usefixtures("without_export")

TEXTS = ["we so my pizza great at in on", "the a is soup cold and but very"]
IMPORT_SCRIPT = """
import csv, logging, os, signal, sys, warnings
from PIL import Image

def get_state():
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    limits = Image.MAX_IMAGE_PIXELS, csv.field_size_limit()
    return handlers, limits, dict(os.environ), list(logging.root.handlers), list(sys.path)

state = get_state()
import aspectlens
assert not {"pydantic", "numpy"} & set(sys.modules)
[getattr(aspectlens, name) for name in aspectlens.__all__]
assert get_state() == state
assert not {"torch", "gradio", "pandas", "sqlalchemy"} & set(sys.modules)
"""


def get_pairs(posts):
    return [[(aspect.text, aspect.polarity) for aspect in post.aspects or ()] for post in posts]


def test_importing_is_lazy_and_changes_no_global_state():
    subprocess.run([sys.executable, "-c", IMPORT_SCRIPT], check=True)


def test_every_kind_of_source_gives_the_commands_predictions(general_model, tmp_path):
    frame = pd.DataFrame({"stars": [5, 1], "review": TEXTS})
    frame.to_csv(path := tmp_path / "my reviews.csv", index=False)
    output = CliRunner().invoke(app, ["predict", str(path), "--model", str(general_model)]).stdout
    posts = aspectlens.predict(path, general_model)
    assert [post.to_record() for post in posts] == list(map(json.loads, output.splitlines()))
    assert get_pairs(posts) == [[("pizza", "positive")], [("soup", "negative")]]
    records = frame.to_dict("records")
    for source in (str(path), TEXTS, iter(TEXTS), frame, frame["review"], records, posts):
        assert get_pairs(aspectlens.predict(source, general_model)) == get_pairs(posts)
    assert get_pairs(aspectlens.predict(TEXTS[0], general_model)) == get_pairs(posts)[:1]
    assert aspectlens.predict([], general_model) == []
    assert pickle.loads(pickle.dumps(posts)) == posts


def test_a_dataframe_keeps_its_rows_and_columns(general_model):
    frame = pd.DataFrame(
        {
            "text": [TEXTS[0], None, TEXTS[1], TEXTS[1]],
            "stars": pd.array([5, 3, None, None], dtype="Int64"),
            "day": pd.to_datetime(["2024-05-01", None, "2024-05-03", "2024-05-03"]),
            "tags": [np.array([1, 2]), None, [], []],
        },
        index=pd.Index(list("abcd"), name="id"),
    )
    posts = aspectlens.predict(frame, general_model)
    assert [(post.id, bool(post.error)) for post in posts] == [(x, x == "b") for x in "abcd"]
    assert [bool(post.error) for post in aspectlens.predict(frame["text"], general_model)][1]
    table = aspectlens.to_dataframe(posts)
    first = table.iloc[0]
    assert (first.aspect, first.polarity, first.aspect_type) == ("pizza", "positive", "term")
    assert (first.stars, first.day[:10], first.tags) == (5, "2024-05-01", [1, 2])
    assert "great" in str(first.opinions) and table.id.tolist() == list("abcd")
    assert {"text", "aspect", "polarity"} <= set(aspectlens.to_dataframe([]))


def test_a_post_draws_its_text_escaped_with_its_overlay(general_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (60, 40), "red").save("red.png")
    record = {"text": f"{TEXTS[0]} <script>", "picture": Path("red.png")}
    (post,) = aspectlens.predict([record], general_model)
    assert post.aspects[0].attention and not post.warning
    markup = post._repr_html_()
    assert "&lt;script&gt;" in markup and "<script" not in markup
    assert "<mark" in markup and "data:image/" in markup


def test_labels_survive_a_dataframe_and_a_file(tmp_path):
    posts = make_reviews(3, fields=["opinions", "category", "aspect_type"])
    aspectlens.write_posts(aspectlens.to_dataframe(posts), path := tmp_path / "labels.jsonl")
    actual = [post.to_record() for post in aspectlens.read_posts(path)]
    assert actual == [post.to_record() for post in posts]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_table_outputs_of_the_command_have_the_new_fields(general_model, tmp_path, suffix):
    path = tmp_path / f"predictions{suffix}"
    options = ["--text", TEXTS[0], "--model", str(general_model), "--out", str(path)]
    assert CliRunner().invoke(app, ["predict", *options]).exit_code == 0
    (aspect,) = aspectlens.read_posts(path)[0].aspects
    assert (aspect.aspect_type, aspect.opinions[0].text) == ("term", "great")


def test_train_returns_a_model_for_evaluate_and_keeps_the_random_state(general_model, tmp_path):
    posts, random_state = make_reviews(8, test=4), torch.get_rng_state()
    model = aspectlens.train(posts, tmp_path / "mine", general_model, epochs=1)
    assert torch.equal(torch.get_rng_state(), random_state)
    scores = aspectlens.evaluate(posts, model)
    assert (scores["model"], scores["posts"], scores["pair_f1"]) == ("mine", 4, 100)


def test_an_error_has_the_commands_message():
    for source, arguments in (("missing.csv", ["missing.csv"]), (" ", ["--text", " "])):
        with pytest.raises(aspectlens.UserError) as raised:
            aspectlens.predict(source)
        assert str(raised.value) == str(CliRunner().invoke(app, ["predict", *arguments]).exception)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda: aspectlens.predict(42), "invalid_source"),
        (lambda: aspectlens.predict(["fine", 42]), "invalid_source"),
        (lambda: aspectlens.predict(TEXTS, "missing"), "unknown_model"),
        (lambda: aspectlens.predict(TEXTS, scheme="other"), "unknown_scheme"),
        (lambda: aspectlens.predict(TEXTS, domain="other"), "unknown_domain"),
        (lambda: aspectlens.predict(TEXTS, categories=[]), "invalid_categories"),
        (lambda: aspectlens.evaluate(TEXTS), "no_labelled_posts"),
        (lambda: aspectlens.train(TEXTS, "unused"), "no_training_posts"),
        (lambda: aspectlens.train(TEXTS, "unused", epochs=0), "invalid_setting"),
    ],
)
def test_invalid_input_raises_a_typed_error(call, code):
    with pytest.raises(aspectlens.UserError) as raised:
        call()
    assert raised.value.code == code


def test_a_report_reuses_predictions(general_model, tmp_path):
    posts = aspectlens.predict(TEXTS, general_model)
    path = aspectlens.report(posts, tmp_path / "report.html", categories=["food: pizza, soup"])
    assert "pizza" in path.read_text()


def test_a_report_does_not_overwrite_its_source(tmp_path):
    aspectlens.write_posts(TEXTS, path := tmp_path / "posts.xlsx")
    with pytest.raises(aspectlens.UserError, match="--out would overwrite"):
        aspectlens.report(path, path)
    assert [post.text for post in aspectlens.read_posts(path)] == TEXTS
