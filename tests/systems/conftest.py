import numpy as np
import pytest
import torch
from PIL import Image

from aspectlens.annotations.schema import Aspect, Post


def build_post(text, polarities, **fields):
    """A post with an aspect at the first occurrence of each key of `polarities`."""
    aspects = [
        Aspect(start=text.index(term), end=text.index(term) + len(term), polarity=polarity)
        for term, polarity in polarities.items()
    ]
    return Post(text=text, aspects=aspects, **fields)


@pytest.fixture(scope="package", autouse=True)
def single_thread():
    """For tensors this small, threading costs more than it saves."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="session")
def image_paths(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for index in range(2):
        blocks = Image.fromarray(rng.integers(0, 256, (4, 4, 3), dtype=np.uint8))
        blocks.resize((96, 64), Image.Resampling.NEAREST).save(directory / f"{index}.png")
    return [str(path) for path in sorted(directory.iterdir())]


@pytest.fixture(scope="session")
def posts(image_paths):
    """Of different lengths, with and without an image. The first has two opposite polarities."""
    first = build_post(
        "great pizza but the hotel room is awful",
        {"pizza": "positive", "hotel room": "negative"},
        picture=image_paths[0],
        picture_mood={"positive": 1.0},
        caption="A pizza on a car.",
        anps=["bad room", "good food", "cold tea"],
    )
    first.aspects[0].box = (0.0, 0.0, 0.5, 0.5)
    first.aspects[1].pictured = False
    second = build_post(
        "Lena in Lisbon",
        {"Lena": "neutral"},
        picture=image_paths[1],
        caption="A woman.",
        anps=["lovely woman"],
    )
    return [
        first,
        second,
        build_post("I hate my wifi", {"wifi": "negative"}),
        build_post("so slow", {}),
    ]
