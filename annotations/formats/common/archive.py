"""Zip and gzip input, within size limits. No entry is extracted outside its directory."""

import gzip
import io
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from aspectlens.annotations.errors import UserError

MAX_ENTRIES = 500_000
MAX_DEPTH = 30
DISK_BLOCK_BYTES = 4096  # The disk space of an empty file.
MAX_RATIO = 200  # Text compresses about 10 to 1, and a spreadsheet's XML up to 50.
RATIO_EXEMPT_BYTES = 20 * 10**6  # Below this size, any ratio is harmless.
ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)
GZIP_MAGIC = b"\x1f\x8b"


def check_zip(archive: ZipFile, name: str, max_bytes: int) -> int:
    """Return the extracted size. It is reliable: `zipfile` reads no more than an entry states."""
    entries = archive.infolist()
    if len(entries) > MAX_ENTRIES:
        raise UserError(
            f"{name} has over the limit of {MAX_ENTRIES:,} entries. Split it.", "file_too_large"
        )
    if any(len(re.findall(r"[/\\]", entry.filename)) > MAX_DEPTH for entry in entries):
        raise UserError(f"{name} has directories nested over {MAX_DEPTH} deep. Zip an inner one.")
    disk_bytes = sum(max(entry.file_size, DISK_BLOCK_BYTES) for entry in entries)
    content_bytes = sum(entry.file_size for entry in entries)
    if disk_bytes > max_bytes or content_bytes > _get_ratio_limit(Path(archive.filename or "")):
        raise _build_size_error(name, f"{disk_bytes / 10**6:,.0f} MB", max_bytes)
    if any(entry.flag_bits & 1 for entry in entries):
        raise UserError(f"{name} has a password. Zip it again without one.")
    # The other methods decompress a whole block at once, whatever size the entry states.
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        raise UserError(f"{name} uses an unusual compression method. Zip it again with Deflate.")
    return disk_bytes


def _get_ratio_limit(path: Path) -> int:
    return max(RATIO_EXEMPT_BYTES, MAX_RATIO * path.stat().st_size)


def _build_size_error(name: str, size: str, max_bytes: int) -> UserError:
    return UserError(
        f"{name} unpacks to {size}, over the limit of {max_bytes / 10**6:,.0f} MB or "
        f"{MAX_RATIO} times its own size. Split it.",
        "file_too_large",
    )


@contextmanager
def _open_zip(path: Path, name: str) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except FileExistsError as error:
        entry_name = Path(error.filename).name
        raise UserError(f"{entry_name} occurs twice, once in {name}. Rename one.") from error
    except (*ZIP_ERRORS, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UserError(
            f"{name} cannot be unpacked ({cause}). Zip it again.", "damaged_file"
        ) from error


def measure_zip(path: Path, max_bytes: int) -> int:
    """The disk space that `extract_zip` would use."""
    with _open_zip(path, path.name) as archive:
        return check_zip(archive, path.name, max_bytes)


def extract_zip(path: Path, directory: Path, max_bytes: int) -> int:
    """Return the number of bytes extracted."""
    with _open_zip(path, path.name) as archive:
        size = check_zip(archive, path.name, max_bytes)
        for entry in archive.infolist():
            name = _decode_entry_name(entry.filename, is_utf8=bool(entry.flag_bits & 0x800))
            if name.startswith("/") or ".." in name.split("/") or name[1:2] == ":":
                raise UserError(
                    f"{path.name} has the entry {name[:80]!r}, which points outside it. "
                    "Zip the directory again."
                )
            if name.endswith("/"):
                continue
            target = directory / name
            target.parent.mkdir(parents=True, exist_ok=True)
            # A link's entry becomes a regular file that contains the link's target as text.
            with archive.open(entry) as compressed, target.open("xb") as extracted:
                shutil.copyfileobj(compressed, extracted)
    return size


def _decode_entry_name(name: str, is_utf8: bool) -> str:
    if not is_utf8:  # macOS writes UTF-8 names without setting the flag.
        recoded = name.encode("cp437", "replace").decode("utf-8", "replace")
        name = name if "\ufffd" in recoded else recoded
    return name.replace("\\", "/")


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == GZIP_MAGIC


def open_decompressed(path: Path, max_bytes: int) -> BinaryIO:
    """Open `path` for reading, through gzip if it is compressed."""
    return io.BufferedReader(_LimitedGzip(path, max_bytes)) if is_gzip(path) else path.open("rb")


class _LimitedGzip(io.RawIOBase):
    """A gzip file states no reliable size, so the bytes are counted as they are read."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        self._limit = min(max_bytes, _get_ratio_limit(path))
        self._file = gzip.GzipFile(path)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            byte_count = self._file.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(
                f"{self._path.name} cannot be unpacked ({error}). Download or compress it again.",
                "damaged_file",
            ) from error
        if self._file.tell() > self._limit:
            size = f"over {self._limit / 10**6:,.0f} MB"
            raise _build_size_error(self._path.name, size, self._max_bytes)
        return byte_count

    def close(self) -> None:
        self._file.close()
        super().close()
