"""Restoring one project from a backup or a snapshot, beside the store's other projects."""

import gzip
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from sqlalchemy import Connection, Row, Table, insert, select, update

from aspectlens.annotations.backup.archive import BEFORE_DELETE, parse_retention, unpack_backup
from aspectlens.annotations.backup.database_copy import check_integrity
from aspectlens.annotations.backup.snapshot_files import decompress_snapshot
from aspectlens.annotations.db.adjudication import increment_state_counts, update_post_states
from aspectlens.annotations.db.bulk import BulkJob, start_bulk_job
from aspectlens.annotations.db.image_store import IMAGE_NAME_PATTERN, get_relative_path
from aspectlens.annotations.db.maintenance import check_free_space
from aspectlens.annotations.db.posts import PostRow, insert_posts
from aspectlens.annotations.db.projects import ensure_project, list_projects, read_project
from aspectlens.annotations.db.store import DATABASE_FILE, Store, allocate_ids
from aspectlens.annotations.db.tables import (
    is_visible,
    model_changes,
    model_records,
    posts,
    projects,
    responses,
    suggestions,
    training_runs,
    users,
)
from aspectlens.annotations.db.upgrade import upgrade
from aspectlens.annotations.errors import OPTION_PLACEHOLDER, Option, UserError
from aspectlens.annotations.project import Project, ProjectSettings

_CHUNK_SIZE = 500


@dataclass(frozen=True)
class DeletedProject:
    backup_name: str
    name: str
    deleted_at: datetime
    expires_at: datetime


def list_deleted_projects(store: Store) -> list[DeletedProject]:
    """The deletions whose automatic backups are still kept, newest first."""
    deleted = []
    for path in sorted(store.backups_directory.glob(f"*-{BEFORE_DELETE}.zip"), reverse=True):
        if retention := parse_retention(path.name):
            with suppress(BadZipFile, FileNotFoundError), ZipFile(path) as archive:
                deleted.append(DeletedProject(path.name, archive.comment.decode(), *retention))
    return deleted


def restore_deleted_project(store: Store, backup_name: str, new_name: str | None = None) -> str:
    """Restore one of `list_deleted_projects`, and return its name."""
    for deleted in list_deleted_projects(store):
        if deleted.backup_name == backup_name:
            path = store.backups_directory / backup_name
            return restore_project(store, path, deleted.name, new_name)
    raise UserError("The backup of this project has expired or was removed. Use one of your own.")


def restore_project(store: Store, path: Path, project: str, new_name: str | None = None) -> str:
    """Add `project` from the backup or snapshot at `path`, with its history. Return its name."""
    name = (new_name or "").strip() or project.strip()
    with (
        _open_source(store, path) as source,
        start_bulk_job(store) as job,
        source.read_transaction() as source_db,
    ):
        source_names = [source_project.name for source_project in list_projects(source)]
        if project.strip() not in source_names:
            raise UserError(
                f"{path.name} has no project {project!r}. Choose from: {', '.join(source_names)}."
            )
        with job.create_batch() as batch:
            copier = _ProjectCopier(job, batch, source, source_db, read_project(source_db, project))
            copier.copy_project(name)
    return name


@contextmanager
def _open_source(store: Store, path: Path) -> Iterator[Store]:
    with store.create_temp_directory() as directory:
        if path.name.endswith(".db.gz"):
            with suppress(gzip.BadGzipFile, EOFError, zlib.error):
                decompress_snapshot(path, directory / DATABASE_FILE)
            if not check_integrity(directory / DATABASE_FILE):
                raise UserError(f"{path} is damaged. Nothing was changed. Use another snapshot.")
        else:
            unpack_backup(path, directory)
        with Store(directory) as source:
            upgrade(source)
            yield source


class _ProjectCopier:
    """Copies a project's rows into a hidden batch. Every row gets a new id."""

    def __init__(
        self, job: BulkJob, batch: int, source: Store, source_db: Connection, project: Project
    ) -> None:
        self._job, self._batch = job, batch
        self._source, self._source_db, self._source_project = source, source_db, project
        self._post_ids: dict[int, int] = {}
        self._user_ids: dict[int, int] = {}

    def copy_project(self, name: str) -> None:
        in_project = (posts.c.project_id == self._source_project.id) & is_visible(posts)
        query = select(posts).where(in_project).order_by(posts.c.id)
        old_ids = self._source_db.scalars(query.with_only_columns(posts.c.id)).all()
        with self._job.write_transaction() as db:
            project = self._create_project(db, name)
            first_id = allocate_ids(db, "posts", len(old_ids))
        self._post_ids = {old_id: new_id for new_id, old_id in enumerate(old_ids, first_id)}
        for chunk in self._source_db.execute(query).partitions(_CHUNK_SIZE):
            check_free_space(self._job.store, len(chunk), sum(len(row.text) for row in chunk))
            for image in filter(IMAGE_NAME_PATTERN.fullmatch, (row.picture or "" for row in chunk)):
                self._move_if_missing(get_relative_path(image))
            with self._job.write_transaction() as db:
                self._copy_posts(db, project, chunk)
        self._job.commit_batch(self._batch, lambda db: self._copy_models(db, project))

    def _create_project(self, db: Connection, name: str) -> Project:
        if db.scalar(select(projects.c.id).where(projects.c.name == name)):
            raise UserError(
                f"There is already a project named {name!r}. "
                f"Restore this one under another name with {OPTION_PLACEHOLDER}.",
                "project_exists",
                Option("as", "NAME"),
            )
        settings = self._source_project.model_dump(include=set(ProjectSettings.model_fields))
        project = ensure_project(db, name, self._batch, **settings)
        model = self._source_project.model_dump(include={"model", "model_turn"})
        db.execute(update(projects).where(projects.c.id == project.id).values(model))
        return project.model_copy(update=model)

    def _copy_posts(self, db: Connection, project: Project, chunk: Sequence[Row[Any]]) -> None:
        old_ids = [row.id for row in chunk]
        # Posts are inserted as an import leaves them, and `update_post_states` derives the rest.
        new_posts: list[PostRow] = [
            row._asdict()
            | {
                "id": self._post_ids[row.id],
                "project_id": project.id,
                "batch": self._batch,
                "original_id": self._post_ids.get(row.original_id),
                "state": "copy"
                if row.original_id
                else "imported"
                if row.imported
                else "unlabelled",
                "suggestion_id": None,
            }
            for row in chunk
        ]
        insert_posts(db, new_posts)
        increment_state_counts(db, project.id, Counter(post["state"] for post in new_posts))
        suggestion_ids = {
            row.id: _insert_copy(db, suggestions, row, post_id=self._post_ids[row.post_id])
            for row in self._read_rows(suggestions, suggestions.c.post_id.in_(old_ids))
        }
        for row in chunk:
            if row.suggestion_id in suggestion_ids:
                statement = update(posts).where(posts.c.id == self._post_ids[row.id])
                db.execute(statement, {"suggestion_id": suggestion_ids[row.suggestion_id]})
        for row in self._read_rows(responses, responses.c.post_id.in_(old_ids)):
            _insert_copy(
                db,
                responses,
                row,
                key=f"restored-{self._batch}-{row.id}",  # The store may still have the old key.
                post_id=self._post_ids[row.post_id],
                project_id=project.id,
                user_id=self._map_user(db, row.user_id),
                suggestion_id=suggestion_ids.get(row.suggestion_id),
            )
        update_post_states(db, project, [self._post_ids[old_id] for old_id in old_ids])

    def _copy_models(self, db: Connection, project: Project) -> None:
        def read_project_rows(table: Table) -> Sequence[Row[Any]]:
            return self._read_rows(table, table.c.project_id == self._source_project.id)

        run_ids = {
            row.id: _insert_copy(db, training_runs, row, project_id=project.id)
            for row in read_project_rows(training_runs)
            if row.status == "done"  # The work directory of another run belongs to its old id.
        }
        for row in read_project_rows(model_changes):
            _insert_copy(db, model_changes, row, project_id=project.id)
        model_names = {project.model}
        for row in read_project_rows(model_records):
            run_id = run_ids.get(row.run_id)
            _insert_copy(db, model_records, row, project_id=project.id, run_id=run_id)
            model_names.add(row.name)
        for directory in list((self._source.home / "models").glob("*")):
            if directory.name in model_names:
                self._move_if_missing(f"models/{directory.name}")

    def _map_user(self, db: Connection, old_id: int) -> int:
        """The user of that name, who is added as a removed account if the store lacks them."""
        if old_id not in self._user_ids:
            (user,) = self._read_rows(users, users.c.id == old_id)
            user_id = db.scalar(select(users.c.id).where(users.c.folded_name == user.folded_name))
            self._user_ids[old_id] = user_id or _insert_copy(db, users, user, password_hash=None)
        return self._user_ids[old_id]

    def _read_rows(self, table: Table, condition: Any) -> Sequence[Row[Any]]:
        return self._source_db.execute(select(table).where(condition).order_by(table.c.id)).all()

    def _move_if_missing(self, name: str) -> None:
        source, target = self._source.home / name, self._job.store.home / name
        if source.exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)


def _insert_copy(db: Connection, table: Table, row: Row[Any], **changes: Any) -> int:
    values = {key: value for key, value in row._asdict().items() if key != "id"} | changes
    return db.execute(insert(table).returning(table.c.id), values).scalar_one()
