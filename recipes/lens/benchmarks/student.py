"""The student: people's labels, the teachers' labels and template sentences together."""

import random
from functools import partial

from aspectlens.annotations.schema import Post
from aspectlens.models.config import BENCHMARK_MODEL, WEIGHTS_FILE
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from recipes.edits import concatenate_posts
from recipes.lens.augmentation import add_typing_noise
from recipes.lens.benchmarks import teachers, vocabulary
from recipes.lens.benchmarks.entities import load_entity_types
from recipes.lens.benchmarks.teachers import DOMAIN_CORPORA, load_dev, load_gold
from recipes.lens.benchmarks.templates import generate_opinions, generate_small_talk
from recipes.lens.context import RecipeContext, log_progress
from recipes.lens.stages import Stage

STUDENT_DIRECTORY = f"{BENCHMARK_MODEL}-tuned"

# SemEval never marks the laptop itself, and people are marked only by name.
_EXCLUDED_CLASSES = ("laptop", "person", "cell phone")
_STAFF = ["waiter", "waitress", "chef", "staff", "driver", "guide", "bartender"]


def build_benchmark_stages(context: RecipeContext) -> dict[str, Stage]:
    return {
        "teachers": {
            f"teacher-{domain}-{seed}/{WEIGHTS_FILE}": partial(
                teachers.train_teacher, context, domain, seed
            )
            for domain, count in teachers.TEACHER_COUNTS.items()
            for seed in range(count)
        }
        | {"unlabelled-names-0.jsonl": partial(teachers.write_unlabelled, context)},
        "labels": {
            f"labelled-{name}-{shard}.jsonl": partial(teachers.label_shard, context, name, shard)
            for name, unlabelled in teachers.UNLABELLED_SETS.items()
            for shard in range(unlabelled.shard_count)
        },
        "students": {f"{STUDENT_DIRECTORY}/{WEIGHTS_FILE}": partial(train_student, context)},
    }


def train_student(context: RecipeContext) -> None:
    train(
        _build_training_posts(context),
        context.work / STUDENT_DIRECTORY,
        fresh=True,
        dev=load_dev(context, *(name for names in DOMAIN_CORPORA.values() for name in names)),
        config_overrides={"backbone": context.student_backbone, "picture_backbone": None},
        settings=TrainSettings(2, 128, 8e-4, 1e-3, epoch_size=120_000, domain_ratio=0.2),
        on_progress=partial(log_progress, BENCHMARK_MODEL),
    )


def _build_training_posts(context: RecipeContext) -> list[Post]:
    rng = random.Random(0)
    tweets = load_gold(context, *DOMAIN_CORPORA["posts"])
    reviews = load_gold(context, *DOMAIN_CORPORA["reviews"])
    labelled = [p.model_copy(update={"picture": None}) for p in context.read_posts("labelled-*")]
    objects = [
        term
        for name, terms in vocabulary.TERMS_OF_CLASS.items()
        for term in terms
        if name not in _EXCLUDED_CLASSES
    ]
    topics = vocabulary.UNSEEN + vocabulary.UNBOXED + _STAFF
    topics += [term for _, terms in vocabulary.GROUPS for term in terms]
    names = [name for name in load_entity_types(context.data) if name[:1].isupper()]
    synthetic = generate_opinions([objects + topics, topics, names, names + 10 * topics], 4000, rng)
    synthetic += generate_small_talk(400, rng)
    pools = [reviews, reviews, reviews + synthetic, tweets, tweets + reviews + synthetic]
    long_posts = [
        concatenate_posts(rng.sample(rng.choice(pools), rng.randint(2, 6))) for _ in range(2500)
    ]
    posts = 3 * tweets + 2 * reviews + 2 * load_gold(context, "news-mt") + labelled
    posts += load_gold(context, "acl14")[:2500]
    posts += context.limit_posts(synthetic) + context.limit_posts(long_posts)
    return [add_typing_noise(post, rng) for post in posts]
