"""How quickly the light commands finish, and whether they import torch or Gradio."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.shared import COMMAND, build_environment, print_row, time_command


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        home, path = Path(directory) / "home", Path(directory) / "in.jsonl"
        path.write_text('{"text": "A fine day", "aspects": []}\n')
        commands: list[list[str | Path]] = [
            ["--help"],
            ["import", path, "--project", "p"],
            ["export", "--project", "p", "--out", path.with_stem("out")],
            ["users", "list"],
        ]
        heavy_modules: set[str] = set()
        for arguments in commands:
            command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
            env = build_environment(home)
            log = subprocess.run(command, env=env, capture_output=True, check=True).stderr.decode()
            heavy_modules |= set(re.findall(r"\| +(torch|gradio)$", log, re.MULTILINE))
        work = ", ".join(f"`{arguments[0]}`" for arguments in commands)
        seconds = ", ".join(f"{time_command(home, *arguments):.1f}" for arguments in commands)
    imports = " and ".join(sorted(heavy_modules)) or "neither torch nor Gradio"
    print_row(work, f"{seconds} s; they import {imports}")


if __name__ == "__main__":
    main()
