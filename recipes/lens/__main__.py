"""Rebuild Lens. Each finished job leaves its output in WORK, so a rerun resumes."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from aspectlens.models.config import BENCHMARK_MODEL, WEIGHTS_FILE
from aspectlens.services.inference.loader import get_device_name
from aspectlens.services.model_store import DEFAULT_MODEL, SMALL_MODEL
from recipes.grounding.distillation import distil_head
from recipes.grounding.stages import (
    HEAD_OPTIONS,
    HEAD_PATH,
    SMALL_HEAD_OPTIONS,
    SMALL_HEAD_PATH,
    build_grounding_stages,
)
from recipes.lens.assembly import assemble_checkpoint
from recipes.lens.benchmarks.student import build_benchmark_stages
from recipes.lens.context import RecipeContext
from recipes.lens.general.stages import build_text_stages
from recipes.lens.stages import run_stages


def main(
    data: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    work: Annotated[Path, typer.Argument(help="The run's directory; a model goes in WORK/NAME.")],
    benchmarks: Annotated[
        bool, typer.Option("--benchmarks", help=f"Rebuild {BENCHMARK_MODEL} instead.")
    ] = False,
    teachers: Annotated[
        bool | None, typer.Option(help="Distil large teachers. By default, if there is a GPU.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(help="Run only these stages.")] = None,
    jobs: Annotated[int, typer.Option(help="Processes at once; each teacher takes 14 GB.")] = 1,
) -> None:
    data, work = data.absolute(), work.absolute()
    use_teachers = get_device_name() == "cuda" if teachers is None else teachers
    context = RecipeContext(data, work, use_teachers=use_teachers)
    stages = build_benchmark_stages(context) if benchmarks else build_text_stages(context)
    stages |= build_grounding_stages(data, work)
    # The SigLIP head reads no text hidden states, so it fits any text half.
    heads = {BENCHMARK_MODEL if benchmarks else DEFAULT_MODEL: (HEAD_PATH, HEAD_OPTIONS)}
    if not benchmarks:
        heads[SMALL_MODEL] = SMALL_HEAD_PATH, SMALL_HEAD_OPTIONS
        paths = work / HEAD_PATH, work / f"{SMALL_MODEL}-tuned", work / SMALL_HEAD_PATH
        stages["small-grounding"] = {SMALL_HEAD_PATH: partial(distil_head, data, *paths)}
    stages["assembly"] = {
        f"{name}/{WEIGHTS_FILE}": partial(
            assemble_checkpoint, work / f"{name}-tuned", work / head_path, options, work / name
        )
        for name, (head_path, options) in heads.items()
    }
    run_stages(stages, work, only, jobs)


if __name__ == "__main__":
    typer.run(main)
