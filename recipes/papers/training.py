"""Train and score the runs. Several processes may share one work directory and one GPU."""

import gc
import json
import tempfile
import time
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from aspectlens.annotations.schema import Post
from aspectlens.models.config import BENCHMARK_MODEL, CheckpointConfig
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.services.training.train import train
from recipes import corpora
from recipes.lens.context import RecipeContext, log_progress
from recipes.papers.data import load_posts, read_parses
from recipes.papers.image_posts import score_pointing
from recipes.papers.runs import DESCRIBED_SUFFIX, IMAGES, Run


def execute_runs(runs: Iterable[Run], context: RecipeContext, overrides: Mapping[str, Any]) -> None:
    """Execute each run that is neither finished nor locked by another process.

    A failure is recorded and ends the process, whose CUDA context may be invalid.
    """
    read_parses(context)
    (context.work / "runs").mkdir(exist_ok=True)
    for run in runs:
        stem = context.work / "runs" / run.key
        result_path, error_path = stem.with_suffix(".json"), stem.with_suffix(".failed")
        with suppress(Timeout), FileLock(stem.with_suffix(".lock"), timeout=0):
            if result_path.exists() or error_path.exists():
                continue
            try:
                result_path.write_text(json.dumps(_execute_run(run, context, overrides)))
            except Exception:
                error_path.write_text(traceback.format_exc())
                raise
            gc.collect()
            torch.cuda.empty_cache()  # For the other processes.


def score_checkpoint(
    run: Run, directory: Path, context: RecipeContext
) -> dict[str, dict[str, float]]:
    """The test scores, by data set."""
    config, model = CheckpointConfig.read(directory), str(directory)
    scores = {
        name: corpora.score_corpus(
            name.removesuffix(DESCRIBED_SUFFIX),
            _load_split(context, [name], "test"),
            model,
            finds=config.finds_spans,
        )
        for name in run.test_sets
    }
    if config.reads_images:
        scores["pointing"] = score_pointing(load_posts(context.data, IMAGES, "test"), model)
    return scores


def _execute_run(run: Run, context: RecipeContext, overrides: Mapping[str, Any]) -> dict[str, Any]:
    start_time = time.monotonic()
    option_names = (*MODEL_REGISTRY[run.system].load().config_class.model_fields, "backbone")
    options = run.options | {name: overrides[name] for name in option_names if name in overrides}
    # The two news sets share their dev posts.
    dev_sets = [name for name in run.test_sets if name in run.train_sets]
    with tempfile.TemporaryDirectory() as temp_directory:
        parent = context.work / "checkpoints" if run.keeps_weights else Path(temp_directory)
        directory = parent / run.key
        config = train(
            _load_split(context, run.train_sets, "train"),
            directory,
            model=run.system,
            fresh=True,
            shared_encoder=BENCHMARK_MODEL if run.shares_encoder else None,
            dev=_load_split(context, dev_sets, "dev"),
            config_overrides=options,
            settings=replace(run.settings, epochs=1) if context.sample else run.settings,
            on_progress=partial(log_progress, run.key),
        )
        result: dict[str, Any] = {
            "dev_scores": config.training["dev_scores"],
            "scores": score_checkpoint(run, directory, context),
        }
        if config.reads_images:
            dev_posts = load_posts(context.data, IMAGES, "dev")
            result["dev_pointing"] = score_pointing(dev_posts, str(directory))
    result["seconds"] = round(time.monotonic() - start_time)
    print(f"{run.key}: finished in {result['seconds']} s", flush=True)
    return result


def _load_split(context: RecipeContext, names: Iterable[str], split: str) -> list[Post]:
    return [
        post
        for name in names
        for post in context.limit_posts(load_posts(context.data, name, split))
    ]
