"""The recipe for a CPU: one base-size teacher, whose labels and states train both students."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from accelerate import Accelerator
from torch import Tensor

from aspectlens.annotations.schema import Post
from aspectlens.models.checkpoint import save_checkpoint
from aspectlens.models.collator import Batch
from aspectlens.models.config import BENCHMARK_MODEL, CheckpointConfig
from aspectlens.models.features import Example, build_examples
from aspectlens.models.lens import losses
from aspectlens.models.lens.modeling import Lens
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.training.dev_set import DevSet
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.state import RunState
from aspectlens.services.training.train import STATE_FILE, train
from aspectlens.services.training.trainer import Trainer
from recipes.lens.augmentation import add_typing_noise
from recipes.lens.context import RecipeContext, log_progress
from recipes.lens.general.labeller import Labeller
from recipes.lens.general.state_cache import StateCache
from recipes.lens.general.students import HEAD_OPTIONS
from recipes.lens.general.teachers import sample_mixture

TEACHER_NAME = "teacher"
REFITTED_NAME = "teacher-refitted"
FROZEN_LAYER_COUNT = 6
TEACHER_MIXTURE = {"social": 3, "everyday": 3, "dmaste": 1, "memd": 0.35}
# The teacher labels every nth post of each set.
STRIDES = {"gold-dmaste": 1, "gold-memd": 4, "text-customers": 1, "text-tweets": 4}
STUDENT_MIXTURE = {
    "gold-social": 2,
    "gold-everyday": 2,
    "typed-dmaste-0": 1,
    "typed-memd-0": 1,
    "labelled-posts-0": 1,
}
REFIT_SETTINGS = TrainSettings(3, 32, 0.0, 1e-3)
TUNING_MIXTURE = STUDENT_MIXTURE | {
    "gold-social": 1.2,
    "gold-everyday": 1.5,
    "labelled-posts-0": 0.8,
}
TUNING_SETTINGS = TrainSettings(
    1, 16, 4e-4, 7e-4, seed=1, rehearsal_ratio=0, frozen_layer_count=FROZEN_LAYER_COUNT
)


def train_teacher(context: RecipeContext) -> None:
    """Tune the upper layers of the benchmarks' model on people's and social_posts' labels."""
    rng = random.Random(0)
    sets = {key: context.read_posts(f"gold-{key}") for key in TEACHER_MIXTURE}
    for key in ("dmaste", "memd"):
        sets[key] = [*map(_infer_types_by_case, sets[key])]
    settings = TrainSettings(3, 16, 5e-4, 1.5e-3, epoch_size=10_000, rehearsal_ratio=0)
    train(
        [add_typing_noise(post, rng) for post in sample_mixture(sets, TEACHER_MIXTURE, rng)],
        context.work / TEACHER_NAME,
        model=BENCHMARK_MODEL,
        dev=context.read_posts("dev-social"),
        config_overrides={"aspect_types": True, "opinions": True},
        settings=replace(settings, frozen_layer_count=FROZEN_LAYER_COUNT),
        on_progress=partial(log_progress, TEACHER_NAME),
    )


def label_posts(context: RecipeContext) -> None:
    cache = StateCache(context.work / TEACHER_NAME)
    labeller = Labeller(cache.load_lens(context.work / TEACHER_NAME), reads_domain=False)
    sets = {name: context.read_posts(name)[::stride] for name, stride in STRIDES.items()}
    for posts in (*sets.values(), *map(context.read_posts, ("gold-social", "gold-everyday"))):
        cache.prefetch(posts)
    for name in ("dmaste", "memd"):
        context.write_posts(f"typed-{name}-0", labeller.complete_reviews(sets[f"gold-{name}"]))
    posts = labeller.label_posts(sets["text-customers"] + sets["text-tweets"])
    context.write_posts("labelled-posts-0", posts)


class _HeadRefit(Lens):
    """Only the two heads that whole-post labels inform give a loss."""

    def compute_loss(self, batch: Batch, hidden_states: Tensor) -> Tensor:
        loss = losses.compute_implicit_loss(self.implicit_aspects(hidden_states), batch.examples)
        complaint_logits = self.complaint(hidden_states, batch.word_mask)
        loss = loss + losses.compute_complaint_loss(complaint_logits, batch.examples)
        return loss / len(batch.examples)


def refit_heads(context: RecipeContext) -> None:
    """The teacher, with its implicit aspect head refitted and a complaint head added."""
    directory = context.work / TEACHER_NAME
    teacher = StateCache(directory).load_lens(directory)
    model = _HeadRefit(teacher.backbone, teacher.config.model_copy(update=HEAD_OPTIONS))
    model.load_state_dict(teacher.state_dict(), strict=False)
    model.encoder = teacher.encoder
    sets = {name: context.read_posts(name) for name in STUDENT_MIXTURE}
    examples = [
        example
        for post in sample_mixture(sets, STUDENT_MIXTURE, random.Random(0))
        for example in build_examples(
            post, load_tokenizer(model.backbone), with_context_targets=True
        )
    ]
    run_trainer(context, REFITTED_NAME, model, examples, REFIT_SETTINGS)
    save_checkpoint(model, CheckpointConfig.read(directory), context.work / REFITTED_NAME)


def tune_default_model(context: RecipeContext) -> None:
    """`lens`: the refitted teacher, whose upper layers also learn from the whole-post labels."""
    rng = random.Random(1)
    sets = {name: context.read_posts(name) for name in TUNING_MIXTURE}
    train(
        [add_typing_noise(post, rng) for post in sample_mixture(sets, TUNING_MIXTURE, rng)],
        context.work / "lens-text",
        model=str(context.work / REFITTED_NAME),
        dev=[],
        settings=TUNING_SETTINGS,
        on_progress=partial(log_progress, "lens"),
    )


def run_trainer(
    context: RecipeContext,
    name: str,
    model: Lens,
    examples: Sequence[Example],
    settings: TrainSettings,
) -> None:
    """Train `model` in place. A rerun resumes after the last complete epoch."""
    tokenizer = load_tokenizer(model.backbone)
    dev_posts = context.read_posts("dev-social") + context.read_posts("dev-dmaste-seen")[::3]
    dev_set = DevSet([build_examples(post, tokenizer) for post in dev_posts], True, True)
    state_path = context.work / f"{name}-{STATE_FILE}"
    Trainer(model, examples, settings, Accelerator(cpu=True)).run(
        dev_set, RunState(f"{settings} {len(examples)}"), state_path, partial(log_progress, name)
    )
    state_path.unlink()


def _infer_types_by_case(review: Post) -> Post:
    """A lower-case aspect is a term. A review with a possible unmarked name gives no span loss."""
    review = review.model_copy(deep=True)
    aspects = review.aspects or []
    for aspect in aspects:
        aspect.aspect_type = "term" if aspect.text.islower() else None
    review.complete = all(
        any(aspect.start <= word.start() < aspect.end for aspect in aspects)
        for word in re.finditer(r"(?<=[a-z,] )[A-Z][a-z]", review.text)
    )
    return review
