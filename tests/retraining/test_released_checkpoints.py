"""Checkpoints that release 980a88f trained load whole and give the predictions that it recorded."""

import json
import shutil
from pathlib import Path

import pytest

from aspectlens.annotations.schema import Post
from aspectlens.models.config import CONFIG_FILE, CheckpointConfig
from aspectlens.services.evaluation.metrics import keep_spans_only
from aspectlens.services.inference.predictor import predict
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train

FIXTURES = Path(__file__).with_name("released_checkpoints")


@pytest.fixture(params=["lens", "dmvrl"])
def checkpoint(request, tmp_path, home, monkeypatch):
    """A copy whose config names its backbones by absolute path."""
    monkeypatch.setenv("ASPECTLENS_INT8", "off")
    monkeypatch.chdir(FIXTURES)  # The recorded posts name their image relative to it.
    directory = shutil.copytree(FIXTURES / request.param, tmp_path / request.param)
    config = (directory / CONFIG_FILE).read_text()
    (directory / CONFIG_FILE).write_text(config.replace('"backbones/', f'"{FIXTURES}/backbones/'))
    return directory


def read_recorded(checkpoint):
    lines = (checkpoint / "predictions.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def flatten(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    leaves = (flatten(item, (*path, key)) for key, item in items)
    return {path: None} | {key: leaf for group in leaves for key, leaf in group.items()}


def test_predictions_are_unchanged(checkpoint):
    expected = read_recorded(checkpoint)
    posts = [keep_spans_only(Post.model_validate(record).as_label()) for record in expected]
    options = {"attention": True} if checkpoint.name == "lens" else {"given": True}
    actual = [post.to_record() for post in predict(posts, str(checkpoint), **options)]
    assert flatten(actual) == pytest.approx(flatten(expected), abs=1e-3)


def test_fine_tuning_keeps_the_stored_keys(checkpoint, tmp_path):
    stored = CheckpointConfig.read(checkpoint)
    stored_settings = stored.training["settings"]
    assert stored_settings.items() <= TrainSettings.from_record(stored_settings).to_record().items()
    posts = [Post.model_validate(record).as_label() for record in read_recorded(checkpoint)]
    train(posts, tmp_path / "tuned", model=str(checkpoint), settings=TrainSettings(epochs=1))
    tuned = CheckpointConfig.read(tmp_path / "tuned")
    assert stored.switches.keys() <= tuned.switches.keys()
    assert stored_settings.keys() <= tuned.training["settings"].keys()
