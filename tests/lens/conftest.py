import json
import random
import sys

import pytest
from PIL import Image

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from aspectlens.ui.cli.main import main
from tests.tiny_backbones import build_tiny_dinov2, build_tiny_roberta

THINGS = ["pizza", "soup", "waiter", "hotel", "wifi", "dog"]
QUALITIES = {"great": "positive", "awful": "negative", "fine": "neutral"}


def review(thing, quality, **fields):
    aspect = Aspect(start=4, end=4 + len(thing), polarity=QUALITIES[quality])
    return Post(text=f"the {thing} is {quality}", aspects=[aspect], **fields)


REVIEWS = [review(thing, quality) for thing in THINGS for quality in QUALITIES]


def tiny_switches():
    return {
        "backbone": build_tiny_roberta(),
        "picture_backbone": build_tiny_dinov2(),
        "picture_side": 56,
    }


@pytest.fixture(scope="session")
def tiny_lens(tmp_path_factory):
    """A tiny Lens that has learnt REVIEWS."""
    folder = tmp_path_factory.mktemp("models") / "tiny"
    settings = TrainSettings(50, 18, 1e-2, 1e-2, resumable=False)
    train(REVIEWS, folder, fresh=True, config_overrides=tiny_switches(), settings=settings)
    return folder


@pytest.fixture
def without_export(monkeypatch):
    monkeypatch.setenv("ASPECTLENS_INT8", "off")


@pytest.fixture
def picture(tmp_path):
    path = tmp_path / "noise.png"
    Image.frombytes("RGB", (60, 40), random.Random(0).randbytes(60 * 40 * 3)).save(path)
    return str(path)


@pytest.fixture
def cli(monkeypatch, capfd, home):
    """Runs a command in this process. Returns its JSON lines, or the message that it exits with."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["aspectlens", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        sys.stdout.flush()
        printed = capfd.readouterr().out
        return ending.value.code or [json.loads(line) for line in printed.splitlines()]

    return run


def write_records(path, posts):
    path.write_text("".join(json.dumps(post.to_record()) + "\n" for post in posts))
    return path
