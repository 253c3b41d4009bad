"""The `aspectlens` command, which at exit counts the Gloo threads that could abort it."""

import atexit
import sys
from pathlib import Path

from aspectlens.ui.cli.main import main


@atexit.register
def count_gloo_threads():
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    sys.stderr.write(f"Gloo threads at exit: {sum('gloo_run' in name for name in names)}\n")


main()
