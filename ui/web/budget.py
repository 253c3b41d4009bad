"""What visitors may use of the server: requests, disk space, threads and model time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import BoundedSemaphore, Lock

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from aspectlens.annotations.errors import UserError

MEGABYTE = 2**20
VISITOR_REQUEST_BYTES = 30 * MEGABYTE
MEMBER_REQUEST_BYTES = 4096 * MEGABYTE

VISITOR_DISK_BYTES = 300 * MEGABYTE
ALL_VISITORS_DISK_BYTES = 2048 * MEGABYTE
MIN_FREE_DISK_BYTES = 512 * MEGABYTE  # Visitors leave this much for the database.
DISK_BLOCK_BYTES = 4096

# Visitors hold at most this many of the server's threads, so that a save always finds one.
VISITOR_THREADS = 24
MODEL_WINDOW_MINUTES = 5
CHARACTERS_PER_CALL = 200  # Converts the call rate to a budget of characters.


class BudgetError(UserError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "visitor_budget")


@dataclass
class _Allocation:
    address: str
    byte_count: int
    is_reserved: bool  # Its writer is still running, so its current size is not its cost.
    is_download: bool


class VisitorBudget:
    """Limits for each visitor's address, and for all visitors together."""

    def __init__(self, calls_per_minute: int, model_slot_count: int) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._call_limit = RateLimitItemPerMinute(calls_per_minute)
        self._character_limit = RateLimitItemPerMinute(
            calls_per_minute * CHARACTERS_PER_CALL * MODEL_WINDOW_MINUTES, MODEL_WINDOW_MINUTES
        )
        self._threads = BoundedSemaphore(VISITOR_THREADS)
        self.model_slots = BoundedSemaphore(model_slot_count)
        self._allocations: dict[Path, _Allocation] = {}
        self._lock = Lock()

    def charge_request(self, address: str, purpose: str, byte_count: int) -> None:
        cost = 1 + byte_count // MEGABYTE
        if not self._limiter.hit(self._call_limit, purpose, address, cost=cost):
            raise BudgetError("Too many requests from your address. Wait a minute, or sign in.")

    def charge_characters(self, address: str, character_count: int) -> None:
        limit = self._character_limit
        with self._lock:  # Tested first, because `hit` also counts what it refuses.
            if self._limiter.test(limit, "model", address, cost=character_count):
                self._limiter.hit(limit, "model", address, cost=character_count)
                return
        raise BudgetError(
            f"Visitors may analyse {limit.amount:,} characters in {MODEL_WINDOW_MINUTES} minutes. "
            "Send less, wait, or sign in."
        )

    @contextmanager
    def hold_thread(self) -> Iterator[None]:
        if not self._threads.acquire(blocking=False):
            raise BudgetError("The demo is busy with other visitors. Try again in a moment.")
        try:
            yield
        finally:
            self._threads.release()

    def reserve_disk(
        self, address: str, directory: Path, byte_count: int, *, is_download: bool = False
    ) -> None:
        """Count `directory` against `address`, as `byte_count` until `settle_disk`.

        A download is never settled: it is measured at each later reservation of that address.
        """
        for path, allocation in self._list_allocations():
            if allocation.address == address and (allocation.is_download or not path.exists()):
                self._measure(path, allocation)
        with self._lock:
            allocations = self._allocations.values()
            own_bytes = sum(item.byte_count for item in allocations if item.address == address)
            total_bytes = sum(item.byte_count for item in allocations)
            if own_bytes + byte_count > VISITOR_DISK_BYTES:
                raise BudgetError(
                    f"Visitors may keep {VISITOR_DISK_BYTES // MEGABYTE} MB on the server. "
                    "Wait until your earlier uploads expire, or sign in."
                )
            reserved_bytes = sum(item.byte_count for item in allocations if item.is_reserved)
            free_bytes = shutil.disk_usage(directory).free - reserved_bytes
            if (
                total_bytes + byte_count > ALL_VISITORS_DISK_BYTES
                or free_bytes - byte_count < MIN_FREE_DISK_BYTES
            ):
                raise BudgetError(
                    "The server has no disk space left for visitors. Try again later, or sign in."
                )
            self._allocations[directory] = _Allocation(
                address, byte_count, not is_download, is_download
            )

    def settle_disk(self, directory: Path) -> None:
        """Replace a reservation with the directory's real size."""
        if allocation := self._allocations.get(directory):
            allocation.is_reserved = False
            self._measure(directory, allocation)

    def refresh_disk_usage(self) -> None:
        for path, allocation in self._list_allocations():
            self._measure(path, allocation)

    def _list_allocations(self) -> list[tuple[Path, _Allocation]]:
        with self._lock:
            return list(self._allocations.items())

    def _measure(self, directory: Path, allocation: _Allocation) -> None:
        if allocation.is_reserved:
            return
        allocation.byte_count = measure_directory(directory)
        if not allocation.byte_count:
            with self._lock:
                self._allocations.pop(directory, None)


def measure_directory(directory: Path) -> int:
    """The bytes that a directory takes on disk, or 0 if it does not exist."""
    byte_count = 0
    for parent, _, filenames in os.walk(directory):
        byte_count += DISK_BLOCK_BYTES
        for filename in filenames:
            with suppress(FileNotFoundError):
                byte_count += max(Path(parent, filename).lstat().st_size, DISK_BLOCK_BYTES)
    return byte_count
