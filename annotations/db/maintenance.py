"""Free disk space and planner statistics, around imports and deletions."""

import logging
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, exc

from aspectlens.annotations.db.search import optimize_index
from aspectlens.annotations.db.store import Store, StoreUnavailableError, translate_errors

# Inserting or deleting a post can rewrite a page of each index in SQLite's write-ahead log.
_LOG_BYTES_PER_POST = 24 * 1024
_BYTES_PER_CHARACTER = 8
_RESERVED_BYTES = 2**20
_VACUUM_PAGES = 500

logger = logging.getLogger(__name__)


def check_free_space(store: Store, post_count: int, character_count: int) -> None:
    """Raise StoreUnavailableError unless SQLite has room to insert the posts and delete them.

    On a full disk it could not log the deletion, and a failed import would keep the disk full.
    """
    if not store.is_sqlite:
        return
    log_path = Path(f"{store.database_path}-wal")
    required = post_count * _LOG_BYTES_PER_POST + character_count * _BYTES_PER_CHARACTER
    required += _RESERVED_BYTES + (log_path.stat().st_size if log_path.exists() else 0)
    if (free := shutil.disk_usage(store.database_path.parent).free) < required:
        raise StoreUnavailableError(
            f"The database's disk is almost full: {free / 1e6:.1f} MB are free, and the next posts "
            f"need {required / 1e6:.1f} MB. Nothing was changed. Free some space, and try again."
        )


def refresh_statistics(store: Store) -> None:
    """Tell PostgreSQL's planner that the tables have grown, before autovacuum would."""
    if not store.is_sqlite:
        with _connect_for_maintenance(store) as db:
            db.exec_driver_sql("ANALYZE posts, queue, suggestions, post_categories")


def reclaim_space(store: Store) -> None:
    """Return the space of deleted rows to the disk, and drop their text from index and log."""
    with _connect_for_maintenance(store) as db:
        if not store.is_sqlite:
            db.exec_driver_sql("VACUUM (SKIP_LOCKED) posts, queue, suggestions, responses")
            return
        with store.write_lock:
            optimize_index(db)
        free_pages = db.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        cursor = db.connection.cursor()
        for _ in range(0, free_pages, _VACUUM_PAGES):
            with store.write_lock:  # `execute` would step the statement once, freeing one page.
                cursor.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
        db.exec_driver_sql("PRAGMA busy_timeout=2000")  # Saves wait while the checkpoint waits.
        db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        db.invalidate()


@contextmanager
def _connect_for_maintenance(store: Store) -> Iterator[Connection]:
    """An autocommit connection whose errors are only logged: no result depends on it."""
    with translate_errors():
        db = store.engine.connect()
    try:
        yield db if store.is_sqlite else db.execution_options(isolation_level="AUTOCOMMIT")
    except (exc.OperationalError, sqlite3.OperationalError) as error:
        logger.warning("Database maintenance failed: %s", str(error).partition("\n")[0])
    finally:
        db.close()
