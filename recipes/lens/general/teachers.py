"""Large teachers, and the texts that their ensemble labels for the students."""

import random
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from aspectlens.annotations.schema import Domain, Post
from aspectlens.models.base import AspectModel
from aspectlens.models.checkpoint import load_checkpoint
from aspectlens.models.collator import Batch, Spans
from aspectlens.models.lens.modeling import Lens, NamedTensors
from aspectlens.services.inference.loader import get_device_name
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from recipes.lens.augmentation import WordReplacer, add_typing_noise
from recipes.lens.context import RecipeContext, log_progress
from recipes.lens.general.labeller import Labeller

TEACHER_COUNT = 3
SHARD_COUNT = 8
THRESHOLDS = {
    "span_threshold": 0.45,
    "term_threshold": 0.4,
    "opinion_threshold": 0.38,
}
# How often each set appears in an epoch. A fraction takes that part of it.
TEACHER_MIXTURE = {
    "social": 3.5,
    "everyday": 2,
    "support": 2,
    "dmaste": 2,
    "memd": 0.8,
    "twitter": 0.8,
    "news": 0.4,
}
# The number of rewrites of each set, by the convention in which they are labelled.
REWRITE_COUNTS: dict[Domain, dict[str, int]] = {
    "posts": {
        "gold-social": 8,
        "gold-everyday": 10,
        "gold-support": 10,
        "text-customers": 4,
        "text-firms": 10,
        "text-tweets": 2,
        "text-sentences": 1,
    },
    "reviews": {"gold-dmaste": 8, "gold-memd": 1, "text-reviews": 1},
}
# The unchanged texts that the teachers label. A repeated name has twice the weight.
REAL_TEXTS: dict[Domain, list[str]] = {
    "posts": ["customers", "customers", "firms", "firms", "tweets", "sentences"],
    "reviews": ["reviews"],
}


class Ensemble(Lens):
    """The mean of the members' outputs. Its hidden states are theirs, stacked."""

    def __init__(self, members: Sequence[AspectModel]) -> None:
        AspectModel.__init__(self, members[0].backbone, members[0].config)
        self.members = nn.ModuleList(members)

    def encode(self, batch: Batch) -> Tensor:
        return torch.stack([member.encode(batch) for member in self._get_members()])

    def score_text(self, hidden_states: Tensor, word_mask: Tensor) -> NamedTensors:
        pairs = zip(self._get_members(), hidden_states, strict=True)
        return _average([member.score_text(states, word_mask) for member, states in pairs])

    def score_aspects(self, hidden_states: Tensor, word_mask: Tensor, spans: Spans) -> NamedTensors:
        pairs = zip(self._get_members(), hidden_states, strict=True)
        return _average(
            [member.score_aspects(states, word_mask, spans) for member, states in pairs]
        )

    def _get_members(self) -> list[Lens]:
        return [member for member in self.members if isinstance(member, Lens)]


def _average(outputs: Sequence[NamedTensors]) -> NamedTensors:
    return {name: torch.stack([output[name] for output in outputs]).mean(0) for name in outputs[0]}


def sample_mixture(
    sets: dict[str, list[Post]], weights: Mapping[str, float], rng: random.Random
) -> list[Post]:
    return [
        post
        for name, weight in weights.items()
        for post in sets[name] * int(weight)
        + rng.sample(sets[name], int(weight % 1 * len(sets[name])))
    ]


def train_teacher(context: RecipeContext, seed: int) -> None:
    rng = random.Random(seed)
    sets = {name: context.read_posts(f"gold-{name}") for name in TEACHER_MIXTURE}
    train(
        [add_typing_noise(post, rng) for post in sample_mixture(sets, TEACHER_MIXTURE, rng)],
        context.work / f"teacher-{seed}",
        fresh=True,
        dev=[],
        config_overrides={
            "backbone": context.teacher_backbone,
            "tuning": "full",
            "picture_backbone": None,
            "aspect_types": True,
            "opinions": True,
            **THRESHOLDS,
        },
        settings=TrainSettings(2, 48, 2.5e-5, 7e-4, seed=seed, domain_ratio=1.0, resumable=False),
        on_progress=partial(log_progress, f"teacher-{seed}"),
    )


def load_ensemble(context: RecipeContext) -> Ensemble:
    members = [
        load_checkpoint(context.work / f"teacher-{seed}").to(get_device_name())
        for seed in range(TEACHER_COUNT)
    ]
    return Ensemble(members).eval()


def write_unlabelled(context: RecipeContext, domain: Domain) -> None:
    """The real unlabelled texts, and rewrites of all training texts with any whole-post label."""
    torch.manual_seed(0)
    sources = [
        source
        for name, count in REWRITE_COUNTS[domain].items()
        for source in [*map(_strip_spans, context.read_posts(name))] * count
    ]
    posts = WordReplacer(context.teacher_backbone).replace_words(sources, 0.25, random.Random(0))
    posts += [post for name in REAL_TEXTS[domain] for post in context.read_posts(f"text-{name}")]
    context.write_posts(f"unlabelled-{domain}", posts)


def _strip_spans(post: Post) -> Post:
    return post.model_copy(update={"aspects": None, "implicit_aspects": None, "domain": None})


def label_shard(context: RecipeContext, shard: int) -> None:
    labeller = Labeller(load_ensemble(context), reads_domain=True)
    read_shard = partial(context.read_posts, rows=slice(shard, None, SHARD_COUNT))
    for name in ("dmaste", "memd"):
        typed = labeller.complete_reviews(read_shard(f"gold-{name}"))
        context.write_posts(f"typed-{name}-{shard}", typed)
    reviews = labeller.label_reviews(read_shard("unlabelled-reviews"))
    context.write_posts(f"labelled-reviews-{shard}", reviews)
    posts = labeller.label_posts(read_shard("unlabelled-posts"))
    context.write_posts(f"labelled-posts-{shard}", posts)
