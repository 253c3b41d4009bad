import random
import shutil

import pytest

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import set_model
from aspectlens.annotations.schema import Post
from aspectlens.annotations.startup import open_store
from aspectlens.services.retraining.library import get_models_directory
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from tests.tiny_backbones import build_tiny_dinov2, build_tiny_roberta

# Each aspect always has the same polarity, opinion and category, which a tiny model learns quickly.
ASPECTS = {
    "pizza": ("positive", "great", "food"),
    "soup": ("negative", "cold", "food"),
    "wifi": ("neutral", "fine", "comfort"),
}
FILLER_WORDS = "the a is was and but very so we my this at in on"
FAST_SETTINGS = TrainSettings(4, 8, 0.01, 0.02, early_stopping_epochs=4)


def make_reviews(train=0, dev=0, test=0, seed=0, fields=()):
    """Labelled posts. `fields` names the optional aspect fields that they label."""
    rng = random.Random(seed)
    posts = []
    for index, split in enumerate(["train"] * train + ["dev"] * dev + ["test"] * test):
        prefix, suffix = (" ".join(rng.sample(FILLER_WORDS.split(), 3)) for _ in range(2))
        term = rng.choice(list(ASPECTS))
        polarity, opinion, category = ASPECTS[term]
        text = f"{prefix} {term} {opinion} {suffix}"
        aspect, opinion_span = (
            {"start": text.index(word), "end": text.index(word) + len(word), "polarity": polarity}
            for word in (term, opinion)
        )
        optional = {"opinions": [opinion_span], "category": category, "aspect_type": "term"}
        aspect |= {field: optional[field] for field in fields}
        posts.append(Post(id=f"{seed}-{index}", text=text, split=split, aspects=[aspect]))
    return posts


def train_tiny_lens(directory, posts, settings):
    overrides = {
        "backbone": build_tiny_roberta(),
        "picture_backbone": build_tiny_dinov2(),
        "picture_side": 56,
        "opinion_hidden_size": 32,
    }
    train(posts, directory, fresh=True, config_overrides=overrides, settings=settings)
    return directory


@pytest.fixture(scope="session")
def baseline_model(tmp_path_factory):
    """A tiny Lens without optional heads, trained for one step."""
    directory = tmp_path_factory.mktemp("models") / "baseline"
    return train_tiny_lens(directory, make_reviews(1), TrainSettings(epochs=1))


@pytest.fixture(scope="session")
def general_model(tmp_path_factory):
    """A tiny Lens that has learnt the reviews' aspect types and opinions."""
    posts = make_reviews(96, seed=5, fields=["aspect_type", "opinions"])
    settings = TrainSettings(8, 8, 0.01, 0.01, resumable=False)
    return train_tiny_lens(tmp_path_factory.mktemp("models") / "general", posts, settings)


def create_project(store, name, model_directory, posts):
    destination = get_models_directory(store) / model_directory.name
    shutil.copytree(model_directory, destination, dirs_exist_ok=True)
    import_posts(store, name, posts)
    set_model(store, name, model_directory.name)


@pytest.fixture
def without_export(home, monkeypatch):
    monkeypatch.setenv("ASPECTLENS_INT8", "off")


@pytest.fixture
def store(home, without_export):
    with open_store(home) as opened_store:
        yield opened_store
