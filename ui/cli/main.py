"""The `aspectlens` command."""

import gc
import logging
import os
import sys
import warnings

import typer

from aspectlens.annotations.errors import UserError
from aspectlens.services.subprocesses import TORCH_DEFAULTS
from aspectlens.ui.cli import admin, data, modelling, report, retrain, serve

# Allocations between collections. The default repeatedly traverses every imported module.
GC_THRESHOLD = 200_000

app = typer.Typer(
    help="Aspect-level sentiment in posts with pictures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (serve, modelling, report, data, retrain, admin):
    app.add_typer(module.commands)


def main() -> None:
    _configure_process()
    try:
        app()
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Python's flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        path = f" ({error.filename})" if error.filename else ""
        cause = error.strerror or error
        sys.exit(f"Error: {cause}{path}. Check the path, its permissions and the free space.")


def _configure_process() -> None:
    """Global state, which the command owns and the library does not."""
    gc.set_threshold(GC_THRESHOLD)
    logger = logging.getLogger("aspectlens.services")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    warnings.filterwarnings("ignore", module="PIL")  # ImageError reports size and damage.
    for name, value in TORCH_DEFAULTS.items():
        os.environ.setdefault(name, value)
