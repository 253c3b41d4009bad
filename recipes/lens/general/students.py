"""The shipped text models: people's labels and the teachers' together."""

import random
from functools import partial
from typing import Any, NamedTuple

from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from recipes.edits import concatenate_posts
from recipes.lens.augmentation import add_typing_noise
from recipes.lens.context import SMALL_BACKBONE, RecipeContext, log_progress
from recipes.lens.general.teachers import sample_mixture


class Student(NamedTuple):
    config_overrides: dict[str, Any]
    settings: TrainSettings


HEAD_OPTIONS: dict[str, Any] = {
    "picture_backbone": None,
    "aspect_types": True,
    "opinions": True,
    "complaint_threshold": 0.5,
}
STUDENTS = {
    "lens": Student({}, TrainSettings(2, 192, 8e-4, 1.5e-3, domain_ratio=0.1)),
    "lens-small": Student(
        {
            "backbone": SMALL_BACKBONE,
            "lora_rank": 64,
            "case_embeddings": True,
        },
        TrainSettings(3, 256, 1.2e-3, 2e-3, domain_ratio=0.1),
    ),
}
# How often each file's posts appear in an epoch.
MIXTURE = {
    "gold-social": 4,
    "gold-everyday": 3,
    "gold-support": 3,
    "gold-news": 0.6,
    "typed-dmaste-*": 3,
    "typed-memd-*": 1,
    "labelled-posts-*": 1,
    "labelled-reviews-*": 1,
}
LONG_POST_COUNT = 5000


def train_student(context: RecipeContext, name: str) -> None:
    rng = random.Random(0)
    sets = {pattern: context.read_posts(pattern) for pattern in MIXTURE}
    for pattern, domain in (("labelled-posts-*", "posts"), ("labelled-reviews-*", "reviews")):
        for post in sets[pattern]:
            post.domain = domain
    sentences = sets["gold-everyday"] * 20 + sets["labelled-posts-*"]
    long_posts = [
        concatenate_posts(rng.sample(sentences, rng.randint(2, 7)))
        for _ in range(context.sample or LONG_POST_COUNT)
    ]
    student = STUDENTS[name]
    train(
        [add_typing_noise(post, rng) for post in sample_mixture(sets, MIXTURE, rng) + long_posts],
        context.work / f"{name}-text",
        fresh=True,
        dev=context.read_posts("dev-social") + context.read_posts("dev-everyday"),
        config_overrides={
            "backbone": context.student_backbone,
            **HEAD_OPTIONS,
            **student.config_overrides,
        },
        settings=student.settings,
        on_progress=partial(log_progress, name),
    )
