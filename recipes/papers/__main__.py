"""Rebuild the published systems' checkpoints and tables."""

from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import typer

from aspectlens.models.config import SHIPPED_DIRECTORY
from recipes.lens.context import RecipeContext
from recipes.papers.data import write_parses
from recipes.papers.results import load_results, select_checkpoints, ship_checkpoint
from recipes.papers.runs import RUNS, SHIPPED
from recipes.papers.tables import write_tables
from recipes.papers.training import execute_runs, score_checkpoint
from recipes.papers.transfer import STRIDES, transfer_checkpoint

app = typer.Typer(help=__doc__, pretty_exceptions_enable=False)

DataArgument = Annotated[Path, typer.Argument(help="The directory of public data sets.")]
WorkArgument = Annotated[Path, typer.Argument(help="The directory of results and checkpoints.")]


def _create_context(data: Path, work: Path, sample: int | None = None) -> RecipeContext:
    work.mkdir(parents=True, exist_ok=True)
    return RecipeContext(data.absolute(), work.absolute(), sample=sample)


@app.command("prepare")
def prepare_parses(data: DataArgument, work: WorkArgument) -> None:
    """Parse all the text once, for every run."""
    write_parses(_create_context(data, work))


@app.command("run")
def start_runs(
    data: DataArgument,
    work: WorkArgument,
    only: Annotated[str, typer.Option(help="A pattern of run names, such as 'umas/*'.")] = "*",
    sample: Annotated[int | None, typer.Option(help="A trial: the posts of each set.")] = None,
    options: Annotated[
        list[str] | None, typer.Option("--set", help="NAME=VALUE, for every run that has it.")
    ] = None,
) -> None:
    """Train and score the unfinished runs. Start it several times to use several cores."""
    overrides = dict(option.partition("=")[::2] for option in options or ())
    runs = [run for run in RUNS if fnmatch(run.name, only)]
    execute_runs(runs, _create_context(data, work, sample), overrides)


@app.command("ship")
def ship_checkpoints(
    data: DataArgument, work: WorkArgument, into: Path = SHIPPED_DIRECTORY
) -> None:
    """Score each system's best checkpoint on this machine, and copy it to the shipped models."""
    context = _create_context(data, work)
    for run, _ in select_checkpoints(context.work):
        directory = context.work / "checkpoints" / run.key
        ship_checkpoint(run, score_checkpoint(run, directory, context), directory, into)
        print(f"Shipped {run.key}.")


@app.command("transfer")
def transfer_checkpoints(
    data: DataArgument,
    work: WorkArgument,
    parents: Annotated[Path, typer.Argument(help="The checkpoints of 0.1.0, by system.")],
    only: Annotated[str, typer.Option(help="A pattern of system names.")] = "*",
    into: Path = SHIPPED_DIRECTORY,
) -> None:
    """Move UMAS and AMCGC to SigLIP, and DMVRL to the lexicon lookup; score and ship them."""
    context = _create_context(data, work)
    for system in (name for name in STRIDES if fnmatch(name, only)):
        run = next(run for run in SHIPPED if run.name == system)
        directory = context.work / "transferred" / system
        transfer_checkpoint(parents / system, context.data, directory)
        ship_checkpoint(run, score_checkpoint(run, directory, context), directory, into)
        print(f"Shipped {system}.")


@app.command("tables")
def update_tables(work: WorkArgument, pages: Path = Path("docs/systems")) -> None:
    """Write the shipped checkpoints' scores and the ablations into each system's page."""
    write_tables(load_results(work), SHIPPED_DIRECTORY, pages)


if __name__ == "__main__":
    app()
