"""Train a Twitter-only model, then label Lap14 in rounds and retrain it after each."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.loop.report import write_report
from benchmarks.loop.trials import BASE_PRESET, ORDERS, SMALL_PRESET, Experiment


def main(
    data_directory: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    output_directory: Annotated[Path, typer.Argument(help="For the results. A rerun resumes.")],
    small: Annotated[bool, typer.Option("--small", help="On MiniLM, for a CPU.")] = False,
    seed_count: Annotated[int, typer.Option("--seeds")] = 2,
) -> None:
    os.environ["ASPECTLENS_INT8"] = "off"  # An export takes longer than it would save here.
    output_directory.mkdir(parents=True, exist_ok=True)
    preset = SMALL_PRESET if small else BASE_PRESET
    with TemporaryDirectory() as temp_directory:
        experiment = Experiment(data_directory, output_directory, Path(temp_directory), preset)
        experiment.train_initial_model()
        for seed in range(seed_count):
            for order in ORDERS:
                experiment.run_rounds(order, seed)
    write_report(output_directory)


if __name__ == "__main__":
    typer.run(main)
