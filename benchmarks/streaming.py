"""How time and peak memory grow with the number of posts, for `import`, `export` and `predict`."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from aspectlens.annotations.formats import WRITABLE_FORMATS, write_posts
from aspectlens.annotations.schema import POLARITIES, Aspect, Post

TERMS = ("battery", "screen", "coffee", "staff", "Lisbon", "train", "match", "concert", "menu")
PHRASES = ("was awful", "is on Tuesday", "was superb")
MAX_TIME_GROWTH_PER_POST = 1.2
MAX_MEMORY_GROWTH = 1.5


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    megabytes: float


def iter_synthetic_posts(count: int) -> Iterator[Post]:
    """All texts differ, so that none is treated as a duplicate."""
    rng = random.Random(0)
    for number in range(count):
        term, polarity_index = rng.choice(TERMS), rng.randrange(3)
        aspect = Aspect(start=4, end=4 + len(term), polarity=POLARITIES[polarity_index])
        text = f"The {term} {PHRASES[polarity_index]}, says visitor {number}"
        yield Post(id=str(number), text=text, aspects=[aspect])


def write_sample(path: Path, count: int, format_name: str) -> None:
    write_posts(iter_synthetic_posts(count), path, format_name)


def measure_command(home: Path, *arguments: str | Path) -> Measurement:
    """One command, from start to exit, in a process of its own."""
    environment = os.environ | {"ASPECTLENS_HOME": str(home), "ASPECTLENS_DATABASE_URL": ""}
    log = home.with_suffix(".log")
    start_time = time.perf_counter()
    with log.open("w") as log_file:
        command = [sys.executable, "-m", "aspectlens", *arguments]
        child = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=log_file
        )
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(log.read_text())
    return Measurement(
        time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def measure_format(count: int, format_name: str, model: str | None) -> dict[str, Measurement]:
    with TemporaryDirectory() as temp_directory:
        suffix = WRITABLE_FORMATS[format_name].suffix
        home, sample, output_path = (
            Path(temp_directory, name) for name in ("home", f"in{suffix}", f"out{suffix}")
        )
        # A child's peak starts at its parent's, so this process must stay small.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_sample, (sample, count, format_name))
        if model:
            measure_command(home, "predict", "--text", "Warm up", "--model", model)
            return {"predict": measure_command(home, "predict", sample, "--model", model)}
        common = ("--project", "p", "--format", format_name)
        return {
            "import": measure_command(home, "import", sample, *common),
            "export": measure_command(home, "export", "--out", output_path, *common),
        }


def main(
    formats: Annotated[str, typer.Option(help="Comma-separated.")] = "jsonl,csv",
    small: int = 20_000,
    large: int = 200_000,
    predict: Annotated[
        str | None, typer.Option(help="Measure `predict` with this model instead.")
    ] = None,
) -> None:
    max_growth = MAX_TIME_GROWTH_PER_POST * large / small
    print(
        f"| Command | Seconds, {small:,} → {large:,} posts | Growth (at most {max_growth:g}) "
        f"| Of processor time | Peak MB | Growth (at most {MAX_MEMORY_GROWTH}) |\n"
        "|---|---|---|---|---|---|"
    )
    for name in formats.split(","):
        small_costs, large_costs = (
            measure_format(small, name, predict),
            measure_format(large, name, predict),
        )
        for command, before in small_costs.items():
            after = large_costs[command]
            print(
                f"| `{command}`, {name} | {before.seconds:.1f} → {after.seconds:.1f} "
                f"| {after.seconds / before.seconds:.1f} "
                f"| {after.cpu_seconds / before.cpu_seconds:.1f} "
                f"| {before.megabytes:.0f} → {after.megabytes:.0f} "
                f"| {after.megabytes / before.megabytes:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
