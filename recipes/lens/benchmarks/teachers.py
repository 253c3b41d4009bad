"""Large teachers for each domain, and the texts that they label for the student."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from aspectlens.annotations.duplicates import compute_text_hash
from aspectlens.annotations.schema import POLARITIES, Aspect, Domain, Post
from aspectlens.models.base import AspectModel
from aspectlens.models.checkpoint import load_checkpoint
from aspectlens.models.config import CheckpointConfig
from aspectlens.models.features import build_examples
from aspectlens.models.outputs import PredictOptions
from aspectlens.models.probabilities import softmax
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.loader import get_device_name
from aspectlens.services.inference.postprocessing import locate_predictions, predict_windows
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from recipes import corpora
from recipes.lens.augmentation import WordReplacer, add_typing_noise
from recipes.lens.benchmarks.entities import load_entity_types, swap_aspects
from recipes.lens.benchmarks.templates import generate_small_talk
from recipes.lens.context import RecipeContext, log_progress


class UnlabelledSet(NamedTuple):
    span_domain: Domain | None  # Whose teachers find its spans; None keeps the spans that it has.
    polarity_domain: Domain
    shard_count: int


DOMAIN_CORPORA: dict[Domain, tuple[str, ...]] = {
    "posts": ("twitter15", "twitter17"),
    "reviews": ("rest14", "lap14"),
    "news": ("news-mt",),
}
TEACHER_COUNTS: dict[Domain, int] = {"posts": 3, "reviews": 2, "news": 1}
EPOCHS: dict[Domain, int] = {"posts": 7, "reviews": 6, "news": 4}
UNLABELLED_SETS = {
    "posts": UnlabelledSet("posts", "posts", 5),
    "real": UnlabelledSet("posts", "posts", 1),
    "reviews": UnlabelledSet("reviews", "reviews", 3),
    "news": UnlabelledSet(None, "news", 1),
    "names": UnlabelledSet("posts", "news", 1),
}


def load_gold(context: RecipeContext, *names: str) -> list[Post]:
    return context.limit_posts(corpora.load_training_posts(context.data, *names))


def load_dev(context: RecipeContext, *names: str) -> list[Post]:
    posts = [post for name in names for post in corpora.load_corpus(context.data, name).dev]
    return context.limit_posts(posts)


def load_mvsa_train(context: RecipeContext) -> list[Post]:
    held_out = corpora.load_evaluation_keys(context.data)
    posts = corpora.load_mvsa(context.data, "train")
    return context.limit_posts([p for p in posts if compute_text_hash(p.text) not in held_out])


def train_teacher(context: RecipeContext, domain: Domain, seed: int) -> None:
    rng = random.Random(seed)
    posts = load_gold(context, *DOMAIN_CORPORA[domain])
    if domain == "posts":
        # Every post of Twitter-15 and -17 has an aspect, so negatives come from elsewhere.
        texts = [post.text for post in load_mvsa_train(context)]
        posts += [Post(text=text, aspects=[]) for text in texts if not _may_have_name(text)]
        posts += context.limit_posts(generate_small_talk(60, rng))
    if domain != "news":
        posts += [add_typing_noise(post, rng) for post in rng.sample(posts, len(posts) // 8)]
    train(
        posts,
        context.work / f"teacher-{domain}-{seed}",
        fresh=True,
        dev=load_dev(context, *DOMAIN_CORPORA[domain]),
        config_overrides={
            "backbone": context.teacher_backbone,
            "tuning": "full",
            "picture_backbone": None,
        },
        settings=TrainSettings(
            EPOCHS[domain], 32, 2.2e-5, 5e-4, early_stopping_epochs=9, seed=seed, resumable=False
        ),
        on_progress=partial(log_progress, f"teacher-{domain}-{seed}"),
    )


def write_unlabelled(context: RecipeContext) -> None:
    """Real tweets without aspect labels, and rewrites of every set's train sentences."""
    rng = random.Random(0)
    torch.manual_seed(0)
    replace_words = WordReplacer(context.teacher_backbone).replace_words
    tweets, news = load_gold(context, *DOMAIN_CORPORA["posts"]), load_gold(context, "news-mt")
    mvsa = load_mvsa_train(context)
    swapped_tweets = swap_aspects(tweets * 12, load_entity_types(context.data), 0.6, rng)
    swapped_reviews = [
        post
        for name in DOMAIN_CORPORA["reviews"]
        for post in swap_aspects(load_gold(context, name) * 5, {}, 0.3, rng)
    ]
    sets = {
        "posts": replace_words(swapped_tweets + mvsa, 0.22, rng),
        "real": mvsa + load_gold(context, "acl14"),
        "reviews": replace_words(swapped_reviews, 0.22, rng),
        "news": replace_words(news * 3, 0.2, rng),
        "names": news[:3000],
    }
    held_out = corpora.load_evaluation_keys(context.data)
    for name, posts in sets.items():
        posts = [post for post in posts if compute_text_hash(post.text) not in held_out]
        for shard in range(shard_count := UNLABELLED_SETS[name].shard_count):
            context.write_posts(f"unlabelled-{name}-{shard}", posts[shard::shard_count])


def label_shard(context: RecipeContext, name: str, shard: int) -> None:
    """Keep the spans whose mean probability passes one half, with mean polarity probabilities."""
    span_domain, polarity_domain, _ = UNLABELLED_SETS[name]
    posts = context.read_posts(f"unlabelled-{name}-{shard}")
    teachers = {
        domain: [
            _load_teacher(context.work / f"teacher-{domain}-{seed}")
            for seed in range(TEACHER_COUNTS[domain])
        ]
        for domain in {span_domain, polarity_domain}
        if domain
    }
    if span_domain:
        posts = _find_spans(posts, [model for model, _ in teachers[span_domain]])
    windows = [build_examples(post, load_tokenizer(context.teacher_backbone)) for post in posts]
    probabilities = [
        [
            softmax(span.logits / temperature)
            for predictions in predict_windows(model, windows, PredictOptions(given=True))
            for prediction in predictions
            for span in prediction.spans
        ]
        for model, temperature in teachers[polarity_domain]
    ]
    aspects = [aspect for post in posts for aspect in post.aspects or ()]
    for aspect, mean in zip(aspects, np.mean(probabilities, 0), strict=True):
        aspect.polarity = POLARITIES[mean.argmax()]
        aspect.probabilities = dict(zip(POLARITIES, mean.round(4).tolist(), strict=True))
    labelled = (post.model_copy(update={"domain": polarity_domain}) for post in posts)
    context.write_posts(f"labelled-{name}-{shard}", labelled)


def _find_spans(posts: Sequence[Post], teachers: Sequence[AspectModel]) -> list[Post]:
    posts = [post.model_copy(update={"aspects": None, "complete": True}) for post in posts]
    windows = [build_examples(post, load_tokenizer(teachers[0].backbone)) for post in posts]
    means: list[dict[tuple[int, int], float]] = [defaultdict(float) for _ in posts]
    for teacher in teachers:
        for index, output in enumerate(predict_windows(teacher, windows, PredictOptions())):
            for aspect, span in locate_predictions(posts[index], windows[index], output, False):
                means[index][aspect.start, aspect.end] += span.span_probability / len(teachers)
    for post, span_means in zip(posts, means, strict=True):
        # Two overlapping spans cannot both pass one half.
        spans = sorted(span for span, mean in span_means.items() if mean > 0.5)
        post.aspects = [Aspect(start=a, end=b, text=post.text[a:b]) for a, b in spans]
    return posts


def _load_teacher(directory: Path) -> tuple[AspectModel, float]:
    config = CheckpointConfig.read(directory)
    config.switches["span_threshold"] = 0.15
    return load_checkpoint(directory, config).to(get_device_name()), config.calibration.temperature


def _may_have_name(text: str) -> bool:
    return bool(re.search(r"[A-Z#@]", re.sub(r"^RT @\w+: |https?://\S+|\bI\b", "", text)[1:]))
