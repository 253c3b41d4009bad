"""Mirroring images, models, analyses and backups to storage that outlives an ephemeral disk."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO, Protocol

from sqlalchemy import delete, func, insert, select

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.backup.archive import (
    BEFORE_DELETE,
    DOCUMENT_DIRECTORIES,
    is_expired,
    iter_stored_files,
    parse_retention,
)
from aspectlens.annotations.db.image_store import get_relative_path
from aspectlens.annotations.db.store import Store, translate_errors
from aspectlens.annotations.db.tables import stored_files

PART_BYTES = 4 * 2**20


class StorageBackend(Protocol):
    """Durable storage. A file's name is its path relative to the store's home."""

    def list_sizes(self) -> dict[str, int]: ...
    def upload_file(self, name: str, source: Path) -> None: ...
    def download_file(self, name: str, target: BinaryIO) -> None: ...
    def delete_file(self, name: str) -> None: ...


class DirectoryStorage:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_sizes(self) -> dict[str, int]:
        names = iter_stored_files(self.directory, ("pictures", "backups", *DOCUMENT_DIRECTORIES))
        return {name: (self.directory / name).stat().st_size for name in names}

    def upload_file(self, name: str, source: Path) -> None:
        copy_file(source, self.directory / name)

    def download_file(self, name: str, target: BinaryIO) -> None:
        with (self.directory / name).open("rb") as source:
            shutil.copyfileobj(source, target)

    def delete_file(self, name: str) -> None:
        (self.directory / name).unlink(missing_ok=True)


class DatabaseStorage:
    """For a host whose only durable storage is PostgreSQL."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def list_sizes(self) -> dict[str, int]:
        size = func.sum(func.length(stored_files.c.content))
        with self.store.read_transaction() as db:
            rows = db.execute(select(stored_files.c.name, size).group_by(stored_files.c.name))
            return {row[0]: row[1] for row in rows}

    def upload_file(self, name: str, source: Path) -> None:
        # Without the write lock: a large file would block saves, and no check depends on it.
        with translate_errors(), self.store.engine.begin() as db, source.open("rb") as file:
            db.execute(delete(stored_files).where(stored_files.c.name == name))
            # An empty file has one part too, so that it is listed.
            for part in range(os.fstat(file.fileno()).st_size // PART_BYTES + 1):
                row = {"name": name, "part": part, "content": file.read(PART_BYTES)}
                db.execute(insert(stored_files), row)

    def download_file(self, name: str, target: BinaryIO) -> None:
        parts = select(stored_files.c.content).where(stored_files.c.name == name)
        with self.store.read_transaction() as db:
            in_order = parts.order_by(stored_files.c.part).execution_options(yield_per=1)
            target.writelines(db.scalars(in_order))

    def delete_file(self, name: str) -> None:
        with self.store.write_transaction(triggers_snapshot=False) as db:
            db.execute(delete(stored_files).where(stored_files.c.name == name))


class Mirror:
    """Synchronizes a storage backend with the files in a store's home."""

    def __init__(self, store: Store, storage: StorageBackend) -> None:
        self._home, self._storage = store.home, storage
        self._remote_sizes: dict[str, int] = {}
        self._image_paths: set[str] = set()
        self._document_paths: set[str] = set()
        self._modification_times: dict[str, int] = {}

    def download_missing(self, images: Collection[str]) -> None:
        """Download the missing `images`, models, analyses, and backups of deleted projects."""
        self._remote_sizes = self._storage.list_sizes()
        self._image_paths = set(map(get_relative_path, images))
        for name in self._remote_sizes:
            if name in self._document_paths:
                continue  # If it is missing, it was deleted here.
            is_required = name.split("/")[0] in DOCUMENT_DIRECTORIES or name in self._image_paths
            if (is_required or _is_restorable_deletion(name)) and not (self._home / name).exists():
                (self._home / name).parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(self._home / name) as file:
                    self._storage.download_file(name, file)

    def sync_documents_and_backups(self) -> None:
        """Upload changed files, and delete expired backups and the documents deleted here."""
        document_paths = set(iter_stored_files(self._home, DOCUMENT_DIRECTORIES))
        for name in (*document_paths, *iter_stored_files(self._home, ("backups",))):
            if not _is_expired_backup(name):
                self._upload(name)
        deleted = set(filter(_is_expired_backup, self._remote_sizes))
        deleted |= {
            name
            for name in self._document_paths - document_paths
            if (self._home / name.split("/")[0]).is_dir()  # Otherwise the whole disk is gone.
        }
        self._delete(deleted)
        self._document_paths = document_paths

    def upload_images(self, images: Collection[str]) -> None:
        for name in set(map(get_relative_path, images)) - self._remote_sizes.keys():
            self._upload(name)

    def delete_images_except(self, images: Collection[str]) -> None:
        """Delete the images of the posts that were deleted here since the last call."""
        image_paths = set(map(get_relative_path, images))
        self._delete(self._image_paths - image_paths)
        self._image_paths = image_paths

    def _upload(self, name: str) -> None:
        if not (source := self._home / name).exists():
            return
        status = source.stat()
        modified_ns = self._modification_times.setdefault(name, status.st_mtime_ns)
        if (self._remote_sizes.get(name), modified_ns) != (status.st_size, status.st_mtime_ns):
            self._storage.upload_file(name, source)
            self._remote_sizes[name] = status.st_size
            self._modification_times[name] = status.st_mtime_ns

    def _delete(self, names: Collection[str]) -> None:
        for name in names:
            self._storage.delete_file(name)
            self._remote_sizes.pop(name, None)
            self._modification_times.pop(name, None)


def copy_file(source: Path, target: Path) -> None:
    """Copy atomically, through one handle: a bucket mount may refuse to reopen a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as source_file, atomic_write(target) as target_file:
        shutil.copyfileobj(source_file, target_file)


def _is_expired_backup(name: str) -> bool:
    return name.startswith("backups/") and is_expired(name.split("/")[1])


def _is_restorable_deletion(name: str) -> bool:
    return (
        name.endswith(f"-{BEFORE_DELETE}.zip")
        and parse_retention(name.removeprefix("backups/")) is not None
        and not _is_expired_backup(name)
    )
