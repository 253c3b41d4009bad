"""Posts with images: generated sentences that train region attention, and others that score it."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from aspectlens.annotations.schema import Aspect, Polarity, Post
from aspectlens.services.inference.predictor import predict
from recipes import corpora
from recipes.grounding.datasets import GroundingItem, build_items, load_boxed_images, load_phrases
from recipes.papers.runs import TWITTER

TRAIN_TEMPLATES: dict[Polarity, tuple[str, ...]] = {
    "positive": (
        "I love {}",
        "Honestly {} is wonderful",
        "So glad about {} !",
        "We really liked {}, it was great.",
        "How lovely {} looks here",
    ),
    "neutral": (
        "Here is {}",
        "They asked about {}.",
        "We will see {} later",
        "Is that {} over there?",
    ),
    "negative": (
        "I hate {}",
        "Sadly {} was terrible.",
        "So disappointed with {} ...",
        "We waited and {} was still awful",
    ),
}
DETERMINERS = ("the ", "the ", "my ", "this ", "your ")
SCORING_TEMPLATES = (
    "Just spotted the {} on our way back.",
    "Why would anyone put that {} there?",
    "Our {} has seen better days",
    "Check out the {} in this shot 😍",
)
TEST_SOURCE = "tiny_coco"
SENTENCE_COUNTS = {"coco": 4, "scenery": 3, "objects": 1, "logos": 1}  # For each item of a group.
PHRASE_COUNTS = {"abstract": 100, "person": 100, "location": 30}
SENTENCES_PER_PHRASE = 2
# Labelled posts that are paired with unrelated images, so that an image does not shift polarity.
UNRELATED_POST_COUNTS = {TWITTER: 120, ("rest14",): 240}
IMAGES_PER_POST = 3


def build_training_posts(data: Path) -> list[Post]:
    rng, items = random.Random(0), build_items(data, "train")
    posts = [
        _generate_post(item, "" if item.group == "logos" else rng.choice(DETERMINERS), rng)
        for item in items
        for _ in range(SENTENCE_COUNTS[item.group])
    ]
    image_paths = sorted({item.image_path for item in items})
    people = [item for item in items if item.name == "person"]
    for kind, count in PHRASE_COUNTS.items():
        for phrase in load_phrases(data)[kind][:count] * SENTENCES_PER_PHRASE:
            if kind == "person":  # A name points at people, or at nothing if there are none.
                person = rng.choice(people)
                item = GroundingItem(person.image_path, phrase, kind, person.boxes)
            else:
                item = GroundingItem(rng.choice(image_paths), phrase, kind)
            posts.append(_generate_post(item, "the " if kind == "abstract" else "", rng))
    for names, count in UNRELATED_POST_COUNTS.items():
        for post in _select_common_posts(corpora.load_training_posts(data, *names), count):
            paths = rng.sample(image_paths, IMAGES_PER_POST)
            posts += [post.model_copy(update={"picture": str(path)}) for path in paths]
    return posts


def build_scoring_posts(data: Path, split: str) -> list[Post]:
    """A sentence for each COCO class in the COCO images of `split`, and for as many absent ones.

    Test has only the images of TEST_SOURCE: the parents of `transfer` trained on the others.
    """
    sources = {image.path: image.source for image in load_boxed_images(data)}
    items = [item for item in build_items(data, split) if item.group == "coco"]
    items.sort(key=lambda item: (not item.boxes, item.image_path))
    return [
        _fill_template(template, item, None)
        for item, template in zip(items, cycle(SCORING_TEMPLATES))
        if split != "test" or sources[item.image_path] == TEST_SOURCE
    ]


def score_pointing(posts: Sequence[Post], model: str) -> dict[str, float]:
    """How often the peak is in a box of the named class, and how well presence is ranked."""
    hits, is_present, presence_scores = [], [], []
    predictions = predict(posts, model, given=True, attention=True, wait_for_export=True)
    for post, prediction in zip(posts, predictions, strict=True):
        (gold,), (predicted,) = post.aspects or [], prediction.aspects or []
        if predicted.attention is None:
            raise ValueError(f"{model} gave no attention for {post.picture}.")
        is_present.append(bool(gold.all_boxes))
        presence_scores.append(predicted.attention.in_picture)
        grid = np.array(predicted.attention.grid)
        y, x = (np.array(np.unravel_index(grid.argmax(), grid.shape)) + 0.5) / grid.shape
        if gold.all_boxes:
            hits.append(any(x0 <= x <= x1 and y0 <= y <= y1 for x0, y0, x1, y1 in gold.all_boxes))
    return {
        "pointing_accuracy": round(100 * float(np.mean(hits)), 1),
        "presence_auc": round(float(roc_auc_score(is_present, presence_scores)), 3),
        "objects": len(hits),
    }


def _generate_post(item: GroundingItem, determiner: str, rng: random.Random) -> Post:
    polarity = rng.choice(list(TRAIN_TEMPLATES))
    template = rng.choice(TRAIN_TEMPLATES[polarity]).replace("{}", determiner + "{}")
    return _fill_template(template, item, polarity)


def _fill_template(template: str, item: GroundingItem, polarity: Polarity | None) -> Post:
    start = template.index("{}")
    location = {"box": item.boxes[0], "boxes": item.boxes} if item.boxes else {"pictured": False}
    span = {"start": start, "end": start + len(item.phrase.text), "polarity": polarity}
    return Post(
        text=template.format(item.phrase.text),
        picture=str(item.image_path),
        aspects=[Aspect.model_validate(span | location)],
        complete=False,
    )


def _select_common_posts(posts: Sequence[Post], count: int) -> list[Post]:
    """The posts with the fewest rare words. Each new phrase costs a pass of the text tower."""
    frequencies = Counter(word for post in posts for word in post.text.lower().split())
    return sorted(
        (post for post in posts if post.aspects),
        key=lambda post: sum(frequencies[word] ** -0.5 for word in post.text.lower().split()),
    )[:count]
