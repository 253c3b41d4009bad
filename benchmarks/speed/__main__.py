"""Run the measurements, each with only loopback for a network, and print one table."""

import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from aspectlens.services.inference.loader import get_core_count
from benchmarks.peers.environments import ROOT, isolate_command
from benchmarks.speed.predicting import ROW_GROUPS
from benchmarks.speed.shared import (
    MODELS,
    TABLE_HEADER,
    DataOption,
    PeersOption,
    ScaleOption,
    scale_count,
)

MEASUREMENTS = (*ROW_GROUPS, "http", "pages", "annotating", "transferring", "commands")


def build_commands(
    names: list[str], data: Path, peers: Path, scale: float, models: list[str]
) -> dict[str, list[str]]:
    """Module and arguments for each process. The prediction rows share one, to share baselines."""
    options = [f"--data={data.absolute()}", f"--peers={peers.absolute()}", f"--scale={scale}"]
    model_options = [f"--model={model}" for model in models]
    requests = f"--requests={scale_count(5000, scale)}"
    commands = {
        "http": ["benchmarks.serving", "http", requests, *model_options],
        "pages": ["benchmarks.serving", "pages", f"--clicks={scale_count(15, scale)}"],
        "annotating": ["benchmarks.speed.annotating", *options],
        "transferring": ["benchmarks.speed.transferring", *options],
        "commands": ["benchmarks.speed.commands"],
    }
    selected = {}
    if groups := [f"--only={name}" for name in names if name in ROW_GROUPS]:
        selected["predicting"] = ["benchmarks.speed.predicting", *options, *groups, *model_options]
    return selected | {name: commands[name] for name in names if name in commands}


def describe_processor() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"model name\s*: (.*)", cpu_info)
    vnni = "with" if "vnni" in cpu_info else "without"
    return f"{get_core_count()} cores of {names[0] if names else 'a processor'}, {vnni} VNNI"


def main(
    data: DataOption,
    peers: PeersOption,
    out: Annotated[Path, typer.Option(help="The directory for each process's rows and log.")],
    only: Annotated[list[str] | None, typer.Option(help=", ".join(MEASUREMENTS))] = None,
    model: Annotated[list[str], typer.Option()] = MODELS,
    scale: ScaleOption = 1.0,
) -> None:
    names = [name for value in only or MEASUREMENTS for name in value.split(",")]
    if unknown := set(names) - set(MEASUREMENTS):
        raise typer.BadParameter(f"{unknown.pop()} is none of: {', '.join(MEASUREMENTS)}.")
    out.mkdir(parents=True, exist_ok=True)
    # Downloads and exports happen here, while there is still a network.
    prepare_command = [sys.executable, "-m", "aspectlens", "prepare", *model]
    subprocess.run(prepare_command, check=True)
    rows, failed_logs = [], []
    for name, arguments in build_commands(names, data, peers, scale, model).items():
        table_path, log_path = out / f"{name}.md", out / f"{name}.log"
        started_at = time.monotonic()
        with table_path.open("w") as table, log_path.open("w") as log:
            command = isolate_command([sys.executable, "-m", *arguments])
            if subprocess.run(command, cwd=ROOT, stdout=table, stderr=log).returncode:
                failed_logs.append(str(log_path))
        rows += [line for line in table_path.read_text().splitlines() if line.startswith("|")]
        print(f"{name}: {time.monotonic() - started_at:.0f} s", file=sys.stderr)
    print(f"On {describe_processor()}.\n", TABLE_HEADER, *rows, sep="\n")
    if failed_logs:
        sys.exit(f"Some rows are missing. See {', '.join(failed_logs)}.")


if __name__ == "__main__":
    typer.run(main)
