"""Surviving an ephemeral disk: write snapshots to durable storage, and restore one at start."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aspectlens.annotations.atomic_write import TEMP_SUFFIX
from aspectlens.annotations.backup.archive import RESTORED_COUNTER, copy_database_files
from aspectlens.annotations.backup.database_copy import (
    check_integrity,
    copy_database,
    install_database,
)
from aspectlens.annotations.backup.snapshot_files import (
    Lineage,
    SnapshotFile,
    decompress_snapshot,
    extend_lineage,
    list_snapshot_files,
    read_lineage,
    write_snapshot_file,
)
from aspectlens.annotations.backup.storage import DatabaseStorage, DirectoryStorage, Mirror
from aspectlens.annotations.backup.writer_claim import WriterClaim
from aspectlens.annotations.db.image_store import list_used_images
from aspectlens.annotations.db.store import DATABASE_FILE, Store, read_counter, set_counter
from aspectlens.annotations.db.upgrade import upgrade
from aspectlens.annotations.errors import UserError

RETAINED_SNAPSHOT_COUNT = 10
SNAPSHOT_INTERVAL_SECONDS = 2.0
SUPERSEDED_MESSAGE = (
    "A newer copy of the app is taking over, so this one stores no changes. "
    "Reload the page in a minute; unsent saves are kept."
)
_SAVED_CHANGES_COUNTER = "changes in the last snapshot"

logger = logging.getLogger(__name__)


def restore_latest_snapshot(
    home: Path, durable_directory: Path, database_url: str | None = None
) -> None:
    """Replace a missing, damaged or stale SQLite database with the newest intact snapshot.

    Call it before `open_store`. A database that it replaces is kept as an automatic backup.
    """
    _check_mounted(durable_directory)
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    with Store(home, database_url) as store, store.get_file_lock("start"):
        files = list_snapshot_files(durable_directory)
        if not store.is_sqlite or not files:
            return
        exists = store.database_path.exists()
        newest = next((file for file in files if file.is_intact()), None)
        if exists and check_integrity(store.database_path) and _is_up_to_date(store, files, newest):
            return
        if newest is None:
            raise UserError(
                f"Every snapshot in {durable_directory} is damaged. Run `aspectlens restore` with "
                "a backup, or move its snapshots folder away to start empty."
            )
        if newest != files[0]:
            logger.warning("%s is damaged; restoring %s.", files[0].path.name, newest.path.name)
        if store.is_in_use():
            raise UserError("Another AspectLens has this store open. Stop it, then start again.")
        with store.create_temp_directory() as directory:
            decompress_snapshot(newest.path, directory / DATABASE_FILE)
            if exists:
                backup_path = copy_database_files(store, "before-snapshot")
                logger.warning("The local database is kept in %s.", backup_path)
            install_database(store, directory / DATABASE_FILE)


class SnapshotWriter:
    """Writes the database and its files to durable storage, seconds after each change.

    PostgreSQL needs no snapshot, so with it only files are written: to `durable_directory` or, if
    that is None, into the database.
    """

    def __init__(self, store: Store, durable_directory: Path | None) -> None:
        self.error: str | None = None  # For every page to show.
        self._store, self._directory = store, durable_directory
        self._mirror = Mirror(
            store,
            DirectoryStorage(durable_directory) if durable_directory else DatabaseStorage(store),
        )
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name="snapshots", daemon=True)
        self._claim: WriterClaim | None = None
        self._released_number: int | None = None
        self._verified_file: SnapshotFile | None = None
        self._mirrored_changes = -1
        self._is_mirror_current = False

    def start(self) -> None:
        """Wait for an older container to hand over, download missing files, and start polling."""
        self.save()
        self._thread.start()

    def stop(self) -> None:
        """Write a last snapshot, and release the claim."""
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join()
        self.save(is_last=True)

    def save(self, is_last: bool = False) -> None:
        """Write whatever has changed. A failure is reported in `error`, and retried later."""
        try:
            self.error = self._save(is_last)
        except Exception as error:  # Polling must continue after any failure.
            cause = error.strerror if isinstance(error, OSError) else str(error).partition("\n")[0]
            message = (
                "New work is not reaching lasting storage, and a restart would lose it. "
                f"Tell an admin. The cause: {cause}"
            )
            if message != self.error:
                logger.error(message, exc_info=not isinstance(error, OSError | UserError))
            self.error, self._is_mirror_current = message, False

    def _run(self) -> None:
        duration = 0.0
        while not self._stop_event.wait(max(SNAPSHOT_INTERVAL_SECONDS, duration)):
            started = time.monotonic()
            self.save()
            duration = time.monotonic() - started

    def _save(self, is_last: bool) -> str | None:
        if self._directory:
            _check_mounted(self._directory)
            if self._store.is_sqlite:
                return self._save_database(self._directory, is_last)
        self._sync_files()
        with self._store.read_transaction() as db:
            changes = read_counter(db, "changes")
        if changes != self._mirrored_changes:
            images = list_used_images(self._store)
            self._mirror.upload_images(images)
            self._mirror.delete_images_except(images)
            self._mirrored_changes = changes
        return None

    def _sync_files(self) -> None:
        if not self._is_mirror_current:
            self._mirror.download_missing(list_used_images(self._store))
            self._is_mirror_current, self._mirrored_changes = True, -1
        self._mirror.sync_documents_and_backups()

    def _save_database(self, directory: Path, is_last: bool) -> str | None:
        claim = self._claim or self._acquire_claim(directory)
        if claim.is_superseded():
            with self._store.write_lock:
                self._store.read_only_reason = SUPERSEDED_MESSAGE
        late_file = self._adopt_earlier_snapshots(directory, claim.term)
        self._sync_files()  # Before the database, which must never name a file that is missing.
        lineage, has_changes = self._read_status()
        if has_changes or (lineage and not self._is_stored(directory, lineage)):
            lineage = self._write_snapshot(directory, claim.term, lineage.get(claim.term, 0) + 1)
        number = lineage.get(claim.term, 0)
        if (is_last or self._store.read_only_reason) and number != self._released_number:
            claim.release(number)
            self._released_number = number
        if late_file:
            return (
                "An older copy of the app stored changes after this one had taken over. An admin "
                f"can recover them with `aspectlens restore snapshots/{late_file.path.name} "
                "--project NAME --as NEW_NAME`, and then delete that copy's snapshots."
            )
        return self._store.read_only_reason

    def _acquire_claim(self, directory: Path) -> WriterClaim:
        claim = WriterClaim(self._store.home, directory, self._read_status()[0])
        claim.acquire()
        for path in directory.glob(f"snapshots/.*{TEMP_SUFFIX}"):  # Left by a killed writer.
            path.unlink(missing_ok=True)
        self._claim = claim
        return claim

    def _read_status(self) -> tuple[Lineage, bool]:
        """The database's lineage, and whether it has changed since its last snapshot."""
        with self._store.read_transaction() as db:
            has_changes = read_counter(db, "changes") != read_counter(db, _SAVED_CHANGES_COUNTER)
            return read_lineage(db), has_changes

    def _is_stored(self, directory: Path, lineage: Lineage) -> bool:
        """Whether this database's last snapshot is in `directory` and matches its checksum."""
        last = max(lineage.items())
        files = (
            file for file in list_snapshot_files(directory) if (file.term, file.number) == last
        )
        if (file := next(files, None)) and (file == self._verified_file or file.is_intact()):
            self._verified_file = file
            return True
        self._mirror.download_missing(list_used_images(self._store))  # Files may be gone too.
        return False

    def _write_snapshot(self, directory: Path, term: int, number: int) -> Lineage:
        with self._store.write_transaction(triggers_snapshot=False) as db:
            extend_lineage(db, [(term, number)])
            set_counter(db, _SAVED_CHANGES_COUNTER, read_counter(db, "changes"))
            lineage = read_lineage(db)
        with self._store.create_temp_directory() as temp_directory:
            database = temp_directory / DATABASE_FILE
            copy_database(self._store, database)
            if not check_integrity(database):
                raise UserError("The database is damaged. Restart the app to restore a snapshot.")
            with Store(temp_directory) as copy:
                images = list_used_images(copy)
            self._mirror.upload_images(images)
            write_snapshot_file(directory, term, number, database)
        self._mirror.delete_images_except(images)
        if not self._is_stored(directory, lineage):
            raise UserError("The snapshot did not read back as it was written. Check the storage.")
        own_files = [file for file in list_snapshot_files(directory) if file.is_in(lineage)]
        for file in own_files[RETAINED_SNAPSHOT_COUNT:]:
            file.path.unlink(missing_ok=True)
        return lineage

    def _adopt_earlier_snapshots(self, directory: Path, term: int) -> SnapshotFile | None:
        """Load what an earlier term wrote after this database was restored.

        Return a snapshot that cannot be loaded because both databases have changed, if any.
        """
        lineage = self._read_status()[0]
        for file in list_snapshot_files(directory):
            if file.term >= term or file.is_in(lineage) or not file.is_intact():
                continue
            if term in lineage or not self._adopt_snapshot(file):
                if not lineage:
                    raise UserError("The snapshots are of another database. Restart the app.")
                return file
            lineage, self._is_mirror_current = self._read_status()[0], False
        return None

    def _adopt_snapshot(self, file: SnapshotFile) -> bool:
        """Replace the database with `file`, if that descends from it and it has not changed."""
        with _open_snapshot(self._store, file) as snapshot, self._store.write_lock:
            lineage, has_changes = self._read_status()
            with snapshot.read_transaction() as db:
                other = read_lineage(db)
            if has_changes or any(other.get(term, 0) < number for term, number in lineage.items()):
                return False
            copy_database(snapshot, self._store.database_path)
            return True


def _is_up_to_date(store: Store, files: list[SnapshotFile], newest: SnapshotFile | None) -> bool:
    with store.write_transaction(triggers_snapshot=False) as db:
        if read_counter(db, RESTORED_COUNTER):  # An admin chose this state over every snapshot.
            extend_lineage(db, [(file.term, file.number) for file in files])
            set_counter(db, RESTORED_COUNTER, 0)
            set_counter(db, _SAVED_CHANGES_COUNTER, -1)
        lineage = read_lineage(db)
    return newest.is_in(lineage) if newest else bool(lineage)


def _check_mounted(durable_directory: Path) -> None:
    if not durable_directory.is_dir():
        raise UserError(f"The durable folder {durable_directory} is not there. Mount or create it.")


@contextmanager
def _open_snapshot(store: Store, file: SnapshotFile) -> Iterator[Store]:
    with store.create_temp_directory() as directory:
        decompress_snapshot(file.path, directory / DATABASE_FILE)
        with Store(directory) as snapshot:
            upgrade(snapshot)
            yield snapshot
