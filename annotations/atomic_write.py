"""Replace a file atomically: write a temporary file beside it, sync it, and rename it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

TEMP_SUFFIX = ".partial"


@contextmanager
def reserve_temp_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path for a library to write, then rename it to `path`. Nothing is synced."""
    temp_path = path.with_name(f".{path.name[:200]}.{token_hex(4)}{TEMP_SUFFIX}")
    try:
        yield temp_path
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a binary file whose content replaces `path` if the block succeeds."""
    with reserve_temp_path(path) as temp_path, temp_path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
