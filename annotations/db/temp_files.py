"""Temporary directories that the next start deletes if their process is killed."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import fsdecode
from pathlib import Path

from filelock import FileLock, Timeout

from aspectlens.annotations.atomic_write import TEMP_SUFFIX

_PREFIX = ".aspectlens-"
_UNREGISTERED_DIRECTORY = re.compile(r"\.(backup|restore|snapshot)[a-z0-9_]{8}")  # Older releases.


@contextmanager
def create_temp_directory(home: Path, parent: Path) -> Iterator[Path]:
    """Yield a private directory in `parent`, registered in `home` under a file lock."""
    token = uuid.uuid4().hex
    directory = parent.resolve() / f"{_PREFIX}{token}"
    entry = home / "locks" / f"temp-{token}.path"
    entry.parent.mkdir(exist_ok=True)
    try:
        with FileLock(entry.with_suffix(".lock"), thread_local=False):
            try:
                entry.write_bytes(bytes(directory.parent))
                directory.mkdir(mode=0o700, parents=True)
                yield directory
            finally:
                shutil.rmtree(directory, ignore_errors=True)
                entry.unlink(missing_ok=True)
    finally:
        entry.with_suffix(".lock").unlink(missing_ok=True)


def delete_abandoned_directories(home: Path) -> None:
    """Delete each registered directory whose lock is free."""
    for entry in (home / "locks").glob("temp-*.path"):
        with suppress(Timeout, FileNotFoundError):
            with FileLock(entry.with_suffix(".lock"), timeout=0):
                name = _PREFIX + entry.stem.removeprefix("temp-")
                shutil.rmtree(Path(fsdecode(entry.read_bytes()), name), ignore_errors=True)
                entry.unlink()
            entry.with_suffix(".lock").unlink()


def delete_partial_files(home: Path, *, include_images: bool) -> None:
    """Delete what interrupted atomic writes left. No other process may have the store open."""
    for parent in ("", "backups/", *(["pictures/*/"] if include_images else [])):
        for path in home.glob(f"{parent}.*{TEMP_SUFFIX}"):
            path.unlink(missing_ok=True)
    for path in home.iterdir():
        if _UNREGISTERED_DIRECTORY.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)
