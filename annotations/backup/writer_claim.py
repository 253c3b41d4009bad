"""One writer at a time among the containers that share a durable directory.

A starting container writes the empty file `writers/TERM`. A running one that sees a higher term
stops accepting changes, writes a last snapshot, and puts that snapshot's number in its own file.
The starting one waits for this, or for a timeout if the other has crashed.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.backup.snapshot_files import list_snapshot_files

HANDOVER_TIMEOUT_SECONDS = 10.0
# A mounted bucket can take 30 s to publish a file, and a handover takes two such steps.
MOUNT_HANDOVER_TIMEOUT_SECONDS = 75.0
_POLL_SECONDS = 0.2


class WriterClaim:
    def __init__(self, home: Path, durable_directory: Path, known_terms: Collection[int]) -> None:
        self._durable_directory = durable_directory
        self._directory = durable_directory / "writers"
        self._local_term_path = home / "locks" / "writer-term"
        highest_term = max([self._find_highest_term(), *known_terms])
        self.term = max(time.time_ns() // 10**6, highest_term + 1)

    def acquire(self) -> None:
        """Claim the directory, and wait for the last snapshots of the earlier writers."""
        with suppress(FileNotFoundError, ValueError):  # That writer's changes are on this disk.
            local_term = int(self._local_term_path.read_bytes())
            (self._directory / str(local_term)).unlink()
        self._local_term_path.parent.mkdir(exist_ok=True)
        self._local_term_path.write_bytes(b"%d" % self.term)
        self._write_claim(b"")
        earlier_terms = [term for term in self._list_terms() if term < self.term]
        is_mount = self._durable_directory.is_mount()
        timeout = MOUNT_HANDOVER_TIMEOUT_SECONDS if is_mount else HANDOVER_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout
        for term in earlier_terms:
            while not self._is_released(term) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            (self._directory / str(term)).unlink(missing_ok=True)

    def release(self, last_snapshot_number: int) -> None:
        """Announce that this writer has finished. The number is 0 if it wrote no snapshot."""
        self._write_claim(b"%d" % last_snapshot_number)

    def is_superseded(self) -> bool:
        return self._find_highest_term() > self.term

    def _find_highest_term(self) -> int:
        snapshot_terms = [file.term for file in list_snapshot_files(self._durable_directory)]
        return max([0, *self._list_terms(), *snapshot_terms])

    def _is_released(self, term: int) -> bool:
        try:
            number = int((self._directory / str(term)).read_bytes())
        except FileNotFoundError:
            return True
        except ValueError:
            return False
        files = list_snapshot_files(self._durable_directory)
        return not number or any((file.term, file.number) == (term, number) for file in files)

    def _list_terms(self) -> list[int]:
        return [int(path.name) for path in self._directory.glob("*") if path.name.isdecimal()]

    def _write_claim(self, content: bytes) -> None:
        self._directory.mkdir(exist_ok=True)
        with atomic_write(self._directory / str(self.term)) as file:
            file.write(content)
