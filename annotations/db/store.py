"""The database connection and its transactions, identical on SQLite and PostgreSQL."""

import logging
import sqlite3
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import (
    Connection,
    Engine,
    create_engine,
    delete,
    event,
    exc,
    insert,
    make_url,
    select,
    update,
)

from aspectlens.annotations.db import temp_files
from aspectlens.annotations.db.tables import counters
from aspectlens.annotations.errors import UserError

DATABASE_FILE = "aspectlens.db"
LOCK_TIMEOUT_SECONDS = 120
CONNECT_TIMEOUT_SECONDS = 10
_WRITE_LOCK_KEY = 0x41535045  # Any advisory lock key that other programs do not use.
_BULK_LOCK_KEY = _WRITE_LOCK_KEY + 1
_SQLITE_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "fullfsync=ON",  # On macOS, fsync alone does not flush the drive's cache.
    "foreign_keys=ON",
    "secure_delete=ON",
    "journal_size_limit=8388608",
)
_INCREMENT_CHANGES = (
    update(counters).where(counters.c.name == "changes").values(value=counters.c.value + 1)
)

Item = TypeVar("Item")

logger = logging.getLogger(__name__)


class ConflictError(UserError):
    """The write is based on a version that has been replaced since. Nothing was written."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "conflict")


class StoreUnavailableError(UserError):
    """The disk or the database failed. The same call may succeed later."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "store_unavailable")


class DatabaseConnectionError(StoreUnavailableError):
    """The server is unreachable. Only `detail` names it, because visitors can see the message."""

    def __init__(self, detail: str) -> None:
        super().__init__(
            "The database cannot be reached. Nothing was changed. Try again, or tell an admin."
        )
        self.detail = detail


class CommitUnknownError(StoreUnavailableError):
    """The connection failed during COMMIT, so the transaction may have been stored."""

    def __init__(self) -> None:
        super().__init__(
            "The connection to the database failed while the change was being stored, so it was "
            "stored completely or not at all. Check once the database is back, or try again."
        )


class Store:
    """A database and its directory of files. Thread-safe."""

    def __init__(self, home: Path, database_url: str | None = None) -> None:
        self.home = home
        self.images_directory = home / "pictures"
        self.backups_directory = home / "backups"
        self.engine = _create_engine(database_url or f"sqlite:///{home / DATABASE_FILE}")
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite's busy handler polls, which is slow and unfair among the threads of one process.
        self.write_lock = threading.Lock()
        self.read_only_reason: str | None = None  # Set under `write_lock`.
        self._in_use_lock: FileLock | None = None

    @property
    def database_path(self) -> Path:
        """The database file, on SQLite."""
        return Path(self.engine.url.database or "")

    @contextmanager
    def read_transaction(self) -> Iterator[Connection]:
        """A consistent view, which neither waits for writers nor blocks them."""
        with translate_errors(), self.engine.connect() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN")
            else:
                db.execution_options(isolation_level="REPEATABLE READ")
            yield db

    @contextmanager
    def write_transaction(self, *, triggers_snapshot: bool = True) -> Iterator[Connection]:
        """A transaction that is durable when the block ends.

        Writers are serialized across processes, so a check made inside holds until the commit.
        Pass `triggers_snapshot=False` for data that can be recomputed, such as leases.
        """
        with translate_errors(), self.write_lock, self.engine.connect() as db:
            if triggers_snapshot and self.read_only_reason:
                raise StoreUnavailableError(self.read_only_reason)
            db.exec_driver_sql(
                "BEGIN IMMEDIATE"
                if self.is_sqlite
                else f"SELECT pg_advisory_xact_lock({_WRITE_LOCK_KEY})"
            )
            yield db
            if triggers_snapshot:
                db.execute(_INCREMENT_CHANGES)
            try:
                db.commit()
            except exc.DBAPIError as error:
                if error.connection_invalidated:
                    raise CommitUnknownError from error
                raise

    def get_file_lock(self, name: str) -> FileLock:
        """An inter-process lock, which the operating system releases when its holder dies."""
        directory = self.home / "locks"
        directory.mkdir(exist_ok=True)
        return FileLock(directory / f"{name}.lock", thread_local=False)

    @contextmanager
    def bulk_lock(self, *, blocking: bool = True) -> Iterator[None]:
        """Serialize imports and deletions. With `blocking=False`, raise `filelock.Timeout`.

        Between machines this is an advisory lock, which a PostgreSQL restart releases, so holders
        must also write through `bulk.BulkJob`.
        """
        lock = self.get_file_lock("bulk")
        with lock.acquire(blocking=blocking):
            if self.is_sqlite:
                yield
                return
            with translate_errors():
                db = self.engine.connect()
            try:
                function = "pg_advisory_xact_lock" if blocking else "pg_try_advisory_xact_lock"
                with translate_errors():
                    if db.exec_driver_sql(f"SELECT {function}({_BULK_LOCK_KEY})").scalar() is False:
                        raise Timeout(lock.lock_file)
                yield
            finally:
                with suppress(exc.DBAPIError):  # A lost connection has released the lock.
                    db.rollback()
                db.close()

    def create_temp_directory(self, parent: Path | None = None) -> AbstractContextManager[Path]:
        """A directory in `parent` (default: `home`) that does not outlive the block or a kill."""
        return temp_files.create_temp_directory(self.home, parent or self.home)

    def mark_in_use(self) -> None:
        self._in_use_lock = self.get_file_lock(f"open-{uuid.uuid4().hex}")
        self._in_use_lock.acquire()

    def is_in_use(self) -> bool:
        """Whether any process has this store open. The caller must hold the "start" lock."""
        in_use = False
        for path in (self.home / "locks").glob("open-*.lock"):
            try:
                with FileLock(path, timeout=0):
                    path.unlink(missing_ok=True)
            except Timeout:
                in_use = True
        return in_use

    def close(self) -> None:
        self.engine.dispose()
        if self._in_use_lock:
            self._in_use_lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_counter(db: Connection, name: str) -> int:
    return db.scalar(select(counters.c.value).where(counters.c.name == name)) or 0


def set_counter(db: Connection, name: str, value: int) -> None:
    db.execute(delete(counters).where(counters.c.name == name))
    db.execute(insert(counters), {"name": name, "value": value})


def allocate_ids(db: Connection, name: str, count: int = 1) -> int:
    """Reserve the next `count` values of the counter `name`, and return the first."""
    advance = update(counters).where(counters.c.name == name).values(value=counters.c.value + count)
    return db.execute(advance.returning(counters.c.value)).scalar_one() - count + 1


def iter_chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert the database errors that a user can fix to `UserError`."""
    try:
        yield
    except (exc.IntegrityError, exc.ProgrammingError):
        raise  # A bug.
    except exc.DatabaseError as error:
        detail = str(error.orig).partition("\n")[0]
        if isinstance(error, exc.DataError):
            raise UserError(f"The database refused a value: {detail}.") from error
        # psycopg gives no SQLSTATE to an error that the server did not send.
        if error.connection_invalidated or getattr(error.orig, "sqlstate", "") is None:
            logger.info("The database connection failed: %s", detail)
            raise DatabaseConnectionError(detail) from error
        raise StoreUnavailableError(
            f"The database failed: {detail}. Nothing was changed. Check that its disk has space; "
            "if it is damaged, use `aspectlens restore`."
        ) from error


def _create_engine(database_url: str) -> Engine:
    advice = (
        "Set ASPECTLENS_DATABASE_URL to sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
    )
    try:
        url = make_url(database_url)
    except (exc.ArgumentError, ValueError) as error:
        raise UserError(f"The database URL cannot be parsed. {advice}") from error
    options: dict[str, Any] = {"pool_size": 10, "max_overflow": 30, "hide_parameters": True}
    if url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
        # A plan prepared for a small table would still be used once the table is large.
        connect_args: dict[str, Any] = {"client_encoding": "utf8", "prepare_threshold": None}
        if "connect_timeout" not in url.query:
            connect_args["connect_timeout"] = CONNECT_TIMEOUT_SECONDS
        return create_engine(url, pool_pre_ping=True, connect_args=connect_args, **options)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise UserError(f"The database must be a SQLite file or PostgreSQL. {advice}")
    engine = create_engine(url, connect_args={"timeout": LOCK_TIMEOUT_SECONDS}, **options)
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Store begins transactions itself.
    # It applies only before the first page is written; later it would only take the write lock.
    if connection.execute("PRAGMA page_count").fetchall() == [(0,)]:
        connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
