"""The stages that train the text half of `lens` and `lens-small`."""

from functools import partial

from aspectlens.models.config import WEIGHTS_FILE
from recipes.lens.context import RecipeContext
from recipes.lens.general import (
    datasets,
    distillation,
    self_training,
    students,
    teachers,
    thresholds,
)
from recipes.lens.stages import Stage


def build_text_stages(context: RecipeContext) -> dict[str, Stage]:
    build_training_stages = _build_gpu_stages if context.use_teachers else _build_cpu_stages
    return {
        "datasets": {"datasets.done": partial(datasets.prepare_datasets, context)},
        **build_training_stages(context),
        "thresholds": {
            f"{name}-tuned/{WEIGHTS_FILE}": partial(thresholds.tune_thresholds, context, name)
            for name in students.STUDENTS
        },
    }


def _build_gpu_stages(context: RecipeContext) -> dict[str, Stage]:
    return {
        "teachers": {
            f"teacher-{seed}/{WEIGHTS_FILE}": partial(teachers.train_teacher, context, seed)
            for seed in range(teachers.TEACHER_COUNT)
        }
        | {
            f"unlabelled-{domain}.jsonl": partial(teachers.write_unlabelled, context, domain)
            for domain in teachers.REWRITE_COUNTS
        },
        "labels": {
            f"labelled-posts-{shard}.jsonl": partial(teachers.label_shard, context, shard)
            for shard in range(teachers.SHARD_COUNT)
        },
        "students": {
            f"{name}-text/{WEIGHTS_FILE}": partial(students.train_student, context, name)
            for name in students.STUDENTS
        },
    }


def _build_cpu_stages(context: RecipeContext) -> dict[str, Stage]:
    jobs = {
        "teachers": (f"{self_training.TEACHER_NAME}/{WEIGHTS_FILE}", self_training.train_teacher),
        "labels": ("labelled-posts-0.jsonl", self_training.label_posts),
        "heads": (f"{self_training.REFITTED_NAME}/{WEIGHTS_FILE}", self_training.refit_heads),
        "tuning": (f"lens-text/{WEIGHTS_FILE}", self_training.tune_default_model),
        "students": (f"lens-small-text/{WEIGHTS_FILE}", distillation.distil_small_model),
    }
    return {stage: {file: partial(job, context)} for stage, (file, job) in jobs.items()}
