"""The numbered snapshot files in a durable directory, and which of them a database contains.

Each run of the app has a term, later runs have higher terms, and a run writes only under its own.
So a container that is being replaced can never supersede the snapshots of its replacement.
A database records, for each term, the highest snapshot number whose changes it contains.
"""

import gzip
import hashlib
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, select

from aspectlens.annotations.backup.storage import copy_file
from aspectlens.annotations.db.store import set_counter
from aspectlens.annotations.db.tables import counters

_FILE_NAME = re.compile(r"(\d{13})-(\d{9})-([0-9a-f]{16})\.db\.gz")
_COUNTER_PREFIX = "snapshot of term "

Lineage = dict[int, int]  # By term, the highest snapshot number that a database contains.


@dataclass(frozen=True, order=True)
class SnapshotFile:
    term: int
    number: int
    checksum: str
    path: Path

    def is_intact(self) -> bool:
        try:
            return _compute_checksum(self.path) == self.checksum
        except FileNotFoundError:  # Another container has deleted it since the listing.
            return False

    def is_in(self, lineage: Lineage) -> bool:
        return self.number <= lineage.get(self.term, 0)


def list_snapshot_files(durable_directory: Path) -> list[SnapshotFile]:
    """Newest first."""
    files = [
        SnapshotFile(int(match[1]), int(match[2]), match[3], path)
        for path in (durable_directory / "snapshots").glob("*.db.gz")
        if (match := _FILE_NAME.fullmatch(path.name))
    ]
    return sorted(files, reverse=True)


def write_snapshot_file(durable_directory: Path, term: int, number: int, database: Path) -> None:
    compressed = database.with_suffix(".gz")
    with database.open("rb") as source, gzip.open(compressed, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)
    name = f"{term:013}-{number:09}-{_compute_checksum(compressed)}.db.gz"
    copy_file(compressed, durable_directory / "snapshots" / name)


def decompress_snapshot(path: Path, database: Path) -> None:
    with gzip.open(path) as source, database.open("wb") as target:
        shutil.copyfileobj(source, target)


def read_lineage(db: Connection) -> Lineage:
    rows = db.execute(select(counters).where(counters.c.name.startswith(_COUNTER_PREFIX)))
    return {int(row.name.removeprefix(_COUNTER_PREFIX)): row.value for row in rows}


def extend_lineage(db: Connection, snapshots: Iterable[tuple[int, int]]) -> None:
    """Record that the database contains these (term, number) snapshots."""
    for term, number in sorted(snapshots):
        set_counter(db, f"{_COUNTER_PREFIX}{term}", number)


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
