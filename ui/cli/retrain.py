"""`aspectlens retrain`, `promote`, `roll-back`, `add-model` and `delete-model`."""

import json
import shlex
import time
from typing import TYPE_CHECKING, Annotated

import typer

from aspectlens.annotations.errors import UserError
from aspectlens.services.training.settings import TrainSettings
from aspectlens.ui.cli.common import ProjectOption, open_default_store, print_status

if TYPE_CHECKING:
    from aspectlens.annotations.db.runs import Run
    from aspectlens.annotations.db.store import Store

POLL_INTERVAL_SECONDS = 0.3

commands = typer.Typer()


@commands.command("retrain")
def retrain_model(
    project: ProjectOption,
    promote: Annotated[
        bool, typer.Option("--promote", help="Promote the new model if it proves better.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Resume an interrupted run.")] = False,
    compare: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Train nothing; compare this model.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, max=1000)] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
) -> None:
    """Fine-tune a project's model on its labels, and compare old and new on its test posts."""
    from aspectlens.services.evaluation.comparison import Comparison
    from aspectlens.services.retraining import launch, promotion

    with open_default_store() as store:
        if resume:
            run_id = launch.resume_run(store, project)
        elif compare:
            run_id = launch.start_comparison(store, project, compare)
        else:
            run_id = launch.start_retraining(store, project, TrainSettings(epochs, seed=seed))
        run = _wait_for_run(store, run_id)
        result = Comparison.model_validate(run.result)
        print_status(f"{run.model} against {run.parent}: {result.summary}")
        is_promoted = promote and result.verdict == "better"
        if is_promoted:
            promotion.promote_model(store, project, run.model)
            print_status(f"{run.model} now makes the suggestions.")
        elif result.gain >= 0 and result.verdict != "worse":
            command = f"aspectlens promote {run.model} --project {shlex.quote(project)}"
            print_status(f"To use it: {command}")
    summary = result.model_dump(exclude={"fixed", "broken", "scores", "confusion"})
    sides = {
        side: {"model": name, **result.scores[index], "confusion": result.confusion[index]}
        for index, (side, name) in enumerate((("old", run.parent), ("new", run.model)))
    }
    print(json.dumps({"model": run.model, "promoted": is_promoted, **summary, **sides}))


@commands.command("promote")
def promote_model(
    model: str,
    project: ProjectOption,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it scores worse, or has not been compared.")
    ] = False,
) -> None:
    """Use a model for a project's suggestions. A running app follows without a restart."""
    from aspectlens.services.retraining import promotion

    with open_default_store() as store:
        promotion.promote_model(store, project, model, force=force)
    print_status(f"{model} now makes the suggestions.")


@commands.command("roll-back")
def roll_back_model(project: ProjectOption) -> None:
    """Undo the project's last promotion."""
    from aspectlens.services.retraining import promotion

    with open_default_store() as store:
        print_status(f"{promotion.roll_back_model(store, project)} makes the suggestions again.")


@commands.command("add-model")
def add_model(
    source: Annotated[str, typer.Argument(help="A directory, a zip or a Hugging Face repo id.")],
) -> None:
    """Validate a model, copy it to your own models, and print its name."""
    from aspectlens.services.retraining import library

    with open_default_store() as store:
        print(library.add_model(store, source))


@commands.command("delete-model")
def delete_model(
    model: Annotated[str, typer.Argument(help="A name from `aspectlens models`.")],
) -> None:
    """Delete one of your own models that no project uses, with its scores and reports."""
    from aspectlens.services.retraining import library

    with open_default_store() as store:
        library.delete_model(store, model)
    print_status(f"{model} is deleted.")


def _wait_for_run(store: "Store", run_id: int) -> "Run":
    """Show the run's progress until it ends. Raise UserError unless it succeeded."""
    from tqdm import tqdm

    from aspectlens.annotations.db.runs import get_run
    from aspectlens.services.retraining.launch import can_resume

    with tqdm(desc="Starting", unit="step", leave=False, disable=None) as bar:
        while (run := get_run(store, run_id)) and run.status == "running":
            if progress := run.progress:
                if bar.disable and getattr(bar, "desc", "") != progress["stage"]:
                    print_status(progress["stage"])
                bar.desc, bar.total = progress["stage"], progress.get("steps")
                bar.update(progress.get("step", 0) - bar.n)
            time.sleep(POLL_INTERVAL_SECONDS)
    if not run or run.status == "cancelled":
        message = "The run was cancelled, and the project's model is unchanged."
        raise UserError(message, "run_cancelled")
    if run.status == "failed":
        hint = " Add --resume to continue." if can_resume(store, run) else ""
        raise UserError(f"{run.error}{hint}", "run_failed")
    return run
