"""Copying a database to and from a SQLite file, the format of backups and snapshots."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, MetaData, Table, delete, func, insert, inspect, select

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.db.search import SEARCH_INDEX_PREFIX, rebuild_index
from aspectlens.annotations.db.store import Store, StoreUnavailableError
from aspectlens.annotations.db.tables import stored_files
from aspectlens.annotations.db.upgrade import upgrade


def copy_database(store: Store, target: Path) -> None:
    """Write a consistent copy of the database, of any revision, to the SQLite file `target`."""
    if store.is_sqlite:
        with closing(sqlite3.connect(target)) as copy, store.read_transaction() as db:
            try:
                db.connection.driver_connection.backup(copy)  # type: ignore[union-attr]
            except sqlite3.DatabaseError as error:
                raise StoreUnavailableError(
                    f"The database could not be copied: {error}. Check the disk's free space."
                ) from error
        return
    with store.read_transaction() as db, Store(target.parent, f"sqlite:///{target}") as copy_store:
        revision = db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
        upgrade(copy_store, revision)
        with copy_store.write_transaction(triggers_snapshot=False) as copy_db:
            copy_rows(db, copy_db, reflect_tables(copy_db))
            if inspect(copy_db).has_table(SEARCH_INDEX_PREFIX):
                rebuild_index(copy_db)


def install_database(store: Store, source: Path) -> None:
    """Replace the store's database with the SQLite file `source`. Nobody may have it open.

    On PostgreSQL, `source` must be at the latest revision.
    """
    if store.is_sqlite:
        store.engine.dispose()
        with source.open("rb") as source_file, atomic_write(store.database_path) as file:
            shutil.copyfileobj(source_file, file)
            for suffix in ("-wal", "-shm"):
                Path(f"{store.database_path}{suffix}").unlink(missing_ok=True)
        return
    upgrade(store)
    with (
        Store(source.parent, f"sqlite:///{source}") as source_store,
        source_store.read_transaction() as source_db,
        store.write_transaction(triggers_snapshot=False) as db,
    ):
        tables = reflect_tables(source_db)
        copy_rows(source_db, db, tables)
        reset_sequences(db, tables)


def check_integrity(database: Path) -> bool:
    """Whether `database` is an undamaged SQLite file of ours."""
    try:
        with closing(sqlite3.connect(database)) as db:
            versions = db.execute("SELECT version_num FROM alembic_version").fetchall()
            return len(versions) == 1 and db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def reflect_tables(db: Connection) -> list[Table]:
    """The tables to copy, parents first. Stored files are copied as files."""
    tables = MetaData()
    tables.reflect(db, only=lambda name, _: not name.startswith(SEARCH_INDEX_PREFIX))
    return [table for table in tables.sorted_tables if table.name != stored_files.name]


def copy_rows(source: Connection, target: Connection, tables: list[Table]) -> None:
    for table in reversed(tables):
        target.execute(delete(table))
    for table in tables:
        rows = source.execute(select(table).execution_options(yield_per=2000)).mappings()
        for chunk in rows.partitions():
            target.execute(insert(table), [dict(row) for row in chunk])


def reset_sequences(db: Connection, tables: list[Table]) -> None:
    """Advance PostgreSQL's sequences past the ids of copied rows."""
    for table in tables:
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            db.execute(select(func.setval(sequence, func.max(column))))
