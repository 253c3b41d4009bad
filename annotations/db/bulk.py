"""Imports and deletions that are atomic although they span many short transactions.

Their rows belong to a batch that is listed in `hidden_batches`. One transaction reveals an
imported batch or hides a deleted one. Whoever takes the bulk lock next purges what is hidden.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import Timeout
from sqlalchemy import Connection, delete, insert, select

from aspectlens.annotations.db.image_store import (
    delete_images,
    list_stored_images,
    list_used_images,
)
from aspectlens.annotations.db.maintenance import reclaim_space
from aspectlens.annotations.db.posts import delete_posts
from aspectlens.annotations.db.store import (
    CommitUnknownError,
    Store,
    StoreUnavailableError,
    allocate_ids,
    iter_chunks,
    read_counter,
    set_counter,
)
from aspectlens.annotations.db.tables import hidden_batches, is_visible, posts, projects

RECONNECT_TIMEOUT_SECONDS = 60.0
_PURGE_CHUNK_SIZE = 500
_TOKEN_COUNTER = "bulk lock token"
_INTERRUPTED = "The database connection was interrupted. Nothing was changed. Try again."

logger = logging.getLogger(__name__)


class BulkJob:
    """The holder of the bulk lock. A fencing token stops its writes if the lock is lost."""

    def __init__(self, store: Store, triggers_snapshot: bool = True) -> None:
        self.store = store
        self._triggers_snapshot = triggers_snapshot
        with store.write_transaction(triggers_snapshot=False) as db:
            self._token = read_counter(db, _TOKEN_COUNTER) + 1
            set_counter(db, _TOKEN_COUNTER, self._token)

    @contextmanager
    def write_transaction(self) -> Iterator[Connection]:
        with self.store.write_transaction(triggers_snapshot=self._triggers_snapshot) as db:
            if read_counter(db, _TOKEN_COUNTER) != self._token:
                raise StoreUnavailableError(_INTERRUPTED)
            yield db

    @contextmanager
    def create_batch(self) -> Iterator[int]:
        """Yield a hidden batch for `commit_batch`. It is purged if the block raises."""
        try:
            with self.write_transaction() as db:
                batch = insert_hidden_batch(db)
            yield batch
        except BaseException:
            self.try_purge()
            raise

    def commit_batch(self, batch: int, finalize: Callable[[Connection], None]) -> None:
        """Reveal `batch` and run `finalize` in one transaction. Return only if it is stored."""
        marker = f"committed batch {batch}"
        try:
            with self.write_transaction() as db:
                db.execute(delete(hidden_batches).where(hidden_batches.c.id == batch))
                set_counter(db, marker, 1)
                finalize(db)
        except CommitUnknownError as error:
            deadline = time.monotonic() + RECONNECT_TIMEOUT_SECONDS
            while (is_committed := self._read_marker(marker)) is None:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
            if not is_committed:
                raise StoreUnavailableError(_INTERRUPTED) from error

    def purge(self) -> None:
        """Delete every hidden project and post, in transactions short enough for saves."""
        if not has_hidden_batches(self.store):
            return
        hidden_projects = select(projects.c.id).where(~is_visible(projects))
        is_hidden = ~is_visible(posts) | posts.c.project_id.in_(hidden_projects)
        with self.store.read_transaction() as db:
            post_ids = db.scalars(select(posts.c.id).where(is_hidden).order_by(posts.c.id)).all()
        # Images go first: on a full disk, that makes room to log the deletions.
        stored_images = list_stored_images(self.store)
        delete_images(self.store, stored_images - list_used_images(self.store, ~is_hidden))
        for chunk in iter_chunks(post_ids, _PURGE_CHUNK_SIZE):
            started = time.monotonic()
            with self.write_transaction() as db:
                delete_posts(db, chunk)
            time.sleep(min(time.monotonic() - started, 0.1) / 2)  # Lets other processes write.
        with self.write_transaction() as db:
            db.execute(delete(projects).where(~is_visible(projects)))
            db.execute(delete(hidden_batches))
        if post_ids:
            reclaim_space(self.store)

    def try_purge(self) -> None:
        """`purge`, for callers whose outcome is already decided. The next start retries it."""
        try:
            self.purge()
        except (StoreUnavailableError, OSError) as error:
            logger.info("Hidden rows remain until the next start, import or deletion: %s", error)

    def _read_marker(self, marker: str) -> bool | None:
        """None while the database is down. The write lock waits for a commit in progress."""
        with (
            suppress(StoreUnavailableError),
            self.store.write_transaction(triggers_snapshot=False) as db,
        ):
            return bool(read_counter(db, marker))
        return None


@contextmanager
def start_bulk_job(store: Store) -> Iterator[BulkJob]:
    """Wait for the bulk lock, and purge what an interrupted job left."""
    with store.bulk_lock():
        job = BulkJob(store)
        job.purge()
        yield job


def purge_abandoned_batches(store: Store) -> None:
    """Purge what an interrupted job left, unless a job is running."""
    if has_hidden_batches(store):
        with suppress(Timeout), store.bulk_lock(blocking=False):
            BulkJob(store, triggers_snapshot=False).purge()


def has_hidden_batches(store: Store) -> bool:
    with store.read_transaction() as db:
        return db.execute(select(hidden_batches).limit(1)).first() is not None


def insert_hidden_batch(db: Connection) -> int:
    batch = allocate_ids(db, "batches")
    db.execute(insert(hidden_batches), {"id": batch})
    return batch
