"""Running the migrations that a database lacks."""

import logging
from pathlib import Path

from sqlalchemy import exc, inspect, text

from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError

MIGRATIONS_DIRECTORY = Path(__file__).parent / "migrations"

logger = logging.getLogger(__name__)


def read_revision(store: Store) -> str | None:
    """The database's revision, or None if it has no tables."""
    with store.read_transaction() as db:
        if not inspect(db).has_table("alembic_version"):
            return None
        return db.scalar(text("SELECT version_num FROM alembic_version"))


def is_outdated(revision: str | None) -> bool:
    """Whether a migration follows `revision`. Raises UserError if `revision` is unknown."""
    # A migration's file name starts with its revision, so most starts need not import Alembic.
    known = sorted(path.name[:4] for path in MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))
    if revision is not None and revision not in known:
        raise UserError("A newer AspectLens wrote this database. Upgrade AspectLens to open it.")
    return revision != known[-1]


def upgrade(store: Store, revision: str = "head") -> None:
    """Migrate to `revision` in one transaction."""
    if not is_outdated(read_revision(store)):
        return

    from alembic import command
    from alembic.config import Config

    with store.write_transaction(triggers_snapshot=False) as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
        command.upgrade(config, revision)
    if store.is_sqlite:
        _enable_incremental_vacuum(store)


def _enable_incremental_vacuum(store: Store) -> None:
    """Without it, SQLite reuses the pages of deleted rows but never shrinks the file."""
    with store.engine.connect() as db:
        if db.exec_driver_sql("PRAGMA auto_vacuum").scalar():
            return
        try:
            db.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
            db.exec_driver_sql("VACUUM")
        except exc.OperationalError as error:
            logger.warning("VACUUM failed, so the database file will not shrink: %s", error.orig)
