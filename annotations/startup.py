"""Opening a store: migrate it, and clean up after processes that were killed."""

import logging
from pathlib import Path

from aspectlens.annotations.backup.archive import delete_expired_backups, write_safety_backup
from aspectlens.annotations.db import temp_files
from aspectlens.annotations.db.bulk import has_hidden_batches, purge_abandoned_batches
from aspectlens.annotations.db.store import DatabaseConnectionError, Store, StoreUnavailableError
from aspectlens.annotations.db.upgrade import is_outdated, read_revision, upgrade

logger = logging.getLogger(__name__)


def open_store(home: Path, database_url: str | None = None) -> Store:
    """Open the store in `home`, creating it or migrating it after a backup if necessary."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    store = Store(home, database_url)
    try:
        with store.get_file_lock("start"):
            temp_files.delete_abandoned_directories(home)
            revision = read_revision(store)
            if is_outdated(revision):
                if revision is not None:
                    write_safety_backup(store, "before-upgrade", files=False)
                upgrade(store)
            if not store.is_in_use():
                temp_files.delete_partial_files(home, include_images=has_hidden_batches(store))
            store.mark_in_use()
    except DatabaseConnectionError as error:  # Only an operator sees this, so it names the server.
        store.close()
        raise StoreUnavailableError(
            f"Cannot connect to the database: {error.detail}. Check ASPECTLENS_DATABASE_URL."
        ) from error
    except BaseException:
        store.close()
        raise
    try:
        delete_expired_backups(store)
        purge_abandoned_batches(store)
    except (StoreUnavailableError, OSError) as error:
        logger.warning("Cleanup is postponed to the next start: %s", error)
    return store
