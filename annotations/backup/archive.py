"""Backups: one zip with the database, the images, the trained models and saved analyses.

The database inside is always a SQLite file, so a backup also moves a store to or from PostgreSQL.
"""

import re
import shutil
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.backup.database_copy import (
    check_integrity,
    copy_database,
    install_database,
)
from aspectlens.annotations.db.store import DATABASE_FILE, Store, set_counter
from aspectlens.annotations.db.upgrade import read_revision, upgrade
from aspectlens.annotations.errors import UserError

FILE_LIST = "files.txt"
RESTORED_COUNTER = "restored from a backup"  # Tells snapshots not to undo the restore.
RETENTION_DAYS = 30
BEFORE_DELETE = "before-delete"
DOCUMENT_DIRECTORIES = ("models", "analyses")  # Their files can be rewritten or deleted.

_TIME_FORMAT = "%Y%m%d-%H%M%S-%f"
# The name states the retention. Automatic backups of earlier releases have none, and are kept.
_EXPIRING_NAME = re.compile(r"(\d{8}-\d{6}-\d{6})-(\d+)d-[a-z-]+(\.zip)?")


def write_backup(store: Store, path: Path, *, files: bool = True, comment: str = "") -> None:
    """Write a backup while the app runs. `files=False` writes only the database."""
    if path.is_dir() or (path.exists() and not _is_backup(path)):
        raise UserError(f"{path} exists and is not a backup. Name a new file, such as backup.zip.")
    with (
        store.create_temp_directory() as database_directory,
        store.create_temp_directory(path.parent) as output_directory,
    ):
        copy_database(store, database_directory / DATABASE_FILE)
        temp_path = output_directory / "backup.zip"
        with (
            atomic_write(temp_path) as file,
            ZipFile(file, "w", strict_timestamps=False) as archive,
        ):
            archive.comment = comment.encode()
            archive.write(database_directory / DATABASE_FILE, DATABASE_FILE, ZIP_DEFLATED, 1)
            for name in iter_stored_files(store.home) if files else ():
                try:
                    archive.write(store.home / name, name)
                except FileNotFoundError:
                    continue  # It was deleted after the listing.
            archive.writestr(FILE_LIST, "\n".join(archive.namelist()))
        temp_path.chmod(0o600)  # It holds password hashes and every post.
        temp_path.replace(path)


def write_safety_backup(
    store: Store, reason: str, *, files: bool = True, comment: str = ""
) -> Path:
    """Write an automatic backup, which is kept for `RETENTION_DAYS`."""
    path = _build_safety_path(store, reason).with_suffix(".zip")
    write_backup(store, path, files=files, comment=comment)
    return path


def copy_database_files(store: Store, reason: str) -> Path:
    """Keep a SQLite database's files, damaged or not, as an automatic backup."""
    directory = _build_safety_path(store, reason)
    directory.mkdir(parents=True)
    for suffix in ("", "-wal"):
        if (path := Path(f"{store.database_path}{suffix}")).exists():
            shutil.copy(path, directory)
    return directory


def parse_retention(name: str) -> tuple[datetime, datetime] | None:
    """When the automatic backup `name` was written and when it expires, or None if it does not."""
    if not (match := _EXPIRING_NAME.fullmatch(name)):
        return None
    created_at = datetime.strptime(match[1], _TIME_FORMAT).replace(tzinfo=UTC)
    return created_at, created_at + timedelta(days=int(match[2]))


def is_expired(name: str) -> bool:
    return (retention := parse_retention(name)) is not None and retention[1] <= datetime.now(UTC)


def delete_expired_backups(store: Store) -> None:
    for path in store.backups_directory.glob("*"):
        if is_expired(path.name):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def restore_backup(home: Path, database_url: str | None, path: Path) -> Path | None:
    """Verify the backup at `path`, back up the store, and replace it. Return that new backup."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (
        Store(home, database_url) as store,
        store.get_file_lock("start"),
        store.create_temp_directory() as directory,
    ):
        if store.is_in_use():
            raise UserError("AspectLens is running on this store. Stop it, then restore.")
        unpack_backup(path, directory)
        with Store(directory) as restored:
            upgrade(restored)
            with restored.write_transaction() as db:
                set_counter(db, RESTORED_COUNTER, 1)
        previous = _back_up_previous(store)
        # Files go first and none is removed, so that at no moment does a post lack its image.
        for name in list(iter_stored_files(directory)):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).replace(home / name)
        install_database(store, directory / DATABASE_FILE)
        return previous


def unpack_backup(path: Path, directory: Path) -> None:
    """Extract the backup into `directory`, and verify its checksums and its database."""
    invalid = UserError(
        f"{path} is damaged or is not an AspectLens backup. Nothing was changed. Use another one."
    )
    if not _is_backup(path):
        raise invalid
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > shutil.disk_usage(directory).free:
                raise UserError(f"Unpacking {path} needs {size / 1e6:,.0f} MB. Free some space.")
            # Extraction verifies each checksum, and keeps each file inside `directory`.
            archive.extractall(directory, archive.read(FILE_LIST).decode().split("\n"))
    except (BadZipFile, zlib.error, KeyError, EOFError, ValueError, RuntimeError) as error:
        raise invalid from error
    if not check_integrity(directory / DATABASE_FILE):
        raise invalid


def iter_stored_files(
    home: Path, directories: tuple[str, ...] = ("pictures", *DOCUMENT_DIRECTORIES)
) -> Iterator[str]:
    """The paths, relative to `home`, of the files in `directories`, except hidden ones."""
    for directory in directories:
        for path in (home / directory).rglob("*"):
            name = path.relative_to(home).as_posix()
            if "/." not in name and path.is_file():
                yield name


def _is_backup(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return {DATABASE_FILE, FILE_LIST} <= set(archive.namelist())
    except BadZipFile:
        return False


def _back_up_previous(store: Store) -> Path | None:
    if store.is_sqlite and not store.database_path.exists():
        return None
    if store.is_sqlite and not check_integrity(store.database_path):
        return copy_database_files(store, "damaged")
    return write_safety_backup(store, "before-restore") if read_revision(store) else None


def _build_safety_path(store: Store, reason: str) -> Path:
    created_at = datetime.now(UTC).strftime(_TIME_FORMAT)
    return store.backups_directory / f"{created_at}-{RETENTION_DAYS}d-{reason}"
