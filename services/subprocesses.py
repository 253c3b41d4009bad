"""Run one of the package's modules in a child process."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import aspectlens
from aspectlens.services.settings import SECRET_VARIABLES

# PyTorch 2.14 compiles some CUDA operations with Triton, which fails without a C compiler.
TORCH_DEFAULTS = {"TORCH_DISABLE_NATIVE_JIT": "1"}


def start_module(
    module: str, *arguments: str | Path, env: Mapping[str, str] | None = None, **popen_options: Any
) -> subprocess.Popen[Any]:
    """Start `python -m module` with this copy of the package, and with `env` added."""
    package_parent = str(Path(aspectlens.__file__).parents[1])
    python_path = os.pathsep.join(filter(None, [package_parent, os.environ.get("PYTHONPATH")]))
    inherited = {name: value for name, value in os.environ.items() if name not in SECRET_VARIABLES}
    child_env = {**TORCH_DEFAULTS, **inherited, "PYTHONPATH": python_path, **(env or {})}
    # -P keeps the working directory, which may hold any module, off the child's sys.path.
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, env=child_env, **popen_options)
