"""Saved analyses: copies under the data directory, which never expire."""

import shutil
import sqlite3
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from uuid import uuid4

from pydantic import ValidationError

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.services.collection.analysis import JobStatus
from aspectlens.services.collection.job import Job, build_storage_error
from aspectlens.services.collection.query import Query
from aspectlens.services.collection.results import DATABASE_FILE, EMBEDDINGS_FILE


def get_saved_directory(store: Store) -> Path:
    return store.home / "analyses"


def save_analysis(store: Store, job: Job, name: str, query: Query, owner: str) -> Job:
    """Copy `job` with its images and categories. A saved one takes the new `name` and `query`."""
    if not (name := " ".join(name.split())):
        raise UserError("The name is empty. Give the analysis a name.")
    status = job.get_status()
    status.name, status.query, status.saved_at = name, query, time.time()
    status.owner, status.is_visitor = owner, False
    try:
        if job.directory.parent == get_saved_directory(store):
            job.save_status(status)
            return job
        saved = Job(get_saved_directory(store) / uuid4().hex)
        saved.directory.parent.mkdir(exist_ok=True)
        with store.create_temp_directory(saved.directory.parent) as temp_directory:
            copy = Job(temp_directory / "analysis")
            _copy_results(job.directory, copy.directory)
            copy.save_taxonomy(job.load_taxonomy())
            copy.save_status(status)
            copy.directory.rename(saved.directory)
    except (OSError, sqlite3.OperationalError) as error:
        raise build_storage_error(error) from error
    return saved


def list_saved_analyses(store: Store, owners: Collection[str]) -> dict[str, JobStatus]:
    """The statuses of the analyses of `owners` by directory name, the latest first."""
    statuses = {}
    for directory in get_saved_directory(store).glob("*"):
        with suppress(OSError, ValidationError):
            if (status := Job(directory).load_status()).owner in owners:
                statuses[directory.name] = status
    return dict(sorted(statuses.items(), key=lambda item: -(item[1].saved_at or 0)))


def delete_saved_analysis(store: Store, job: Job) -> None:
    with store.create_temp_directory(job.directory.parent) as temp_directory:
        job.directory.rename(temp_directory / "deleted")


def _copy_results(source: Path, target: Path) -> None:
    (target / "images").mkdir(parents=True)
    for name in (DATABASE_FILE, EMBEDDINGS_FILE):
        _copy_file(source / name, target / name)
    with closing(sqlite3.connect(target / DATABASE_FILE)) as connection, connection:
        copies: dict[str, str | None] = {}
        rows = connection.execute("SELECT id, image FROM posts WHERE image IS NOT NULL").fetchall()
        for post_id, image in rows:
            if image not in copies:
                copies[image] = None
                if Path(image).is_file():
                    copies[image] = relative_path = f"images/{post_id}{Path(image).suffix}"
                    _copy_file(Path(image), target / relative_path)
            connection.execute("UPDATE posts SET image = ? WHERE id = ?", (copies[image], post_id))


def _copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as source_file, atomic_write(target) as target_file:
        shutil.copyfileobj(source_file, target_file)
