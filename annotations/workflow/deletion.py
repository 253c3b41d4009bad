"""Deleting projects and erasing posts."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, func, select, update

from aspectlens.annotations.backup.archive import BEFORE_DELETE, write_safety_backup
from aspectlens.annotations.db.adjudication import increment_state_counts
from aspectlens.annotations.db.bulk import insert_hidden_batch, start_bulk_job
from aspectlens.annotations.db.image_store import delete_images, list_used_images
from aspectlens.annotations.db.maintenance import reclaim_space
from aspectlens.annotations.db.posts import delete_posts, read_post
from aspectlens.annotations.db.projects import get_project
from aspectlens.annotations.db.store import Store, iter_chunks
from aspectlens.annotations.db.tables import is_visible, posts, projects, responses
from aspectlens.annotations.duplicates import is_retweet
from aspectlens.annotations.errors import UserError

_CHUNK_SIZE = 500


@dataclass(frozen=True)
class EraseScope:
    post_count: int  # The chosen post and its duplicates.
    response_count: int
    other_projects: list[str]  # They have the same text, and keep it.


def delete_project(store: Store, project: str, typed_name: str) -> Path:
    """Back up the whole store, then delete `project`. Return the backup's path."""
    if typed_name.strip() != project:
        raise UserError(f"Nothing was deleted. To delete the project, type its name: {project}")
    with start_bulk_job(store) as job:
        project_id = get_project(store, project).id
        backup_path = write_safety_backup(store, BEFORE_DELETE, comment=project)
        with job.write_transaction() as db:
            batch = insert_hidden_batch(db)
            # No valid name starts with a space, so the project's name is available at once.
            hide = update(projects).where(projects.c.id == project_id)
            db.execute(hide.values(batch=batch, name=f" deleted {batch}"))
        job.try_purge()
    return backup_path


def preview_erase(store: Store, post_id: int) -> EraseScope:
    """What `erase_post` would erase."""
    with store.read_transaction() as db:
        post = read_post(db, post_id)
        return _measure_scope(db, post, _find_duplicates(db, post))


def erase_post(store: Store, post_id: int) -> EraseScope:
    """Erase a post and its duplicates, with their responses and the images that only they use."""
    with start_bulk_job(store) as job:
        with job.write_transaction() as db:
            post = read_post(db, post_id)
            rows = _find_duplicates(db, post)
            scope = _measure_scope(db, post, rows)
            for chunk in iter_chunks(rows, _CHUNK_SIZE):
                delete_posts(db, [row.id for row in chunk])
            changes: Counter[str] = Counter()
            changes.subtract(row.state for row in rows)
            increment_state_counts(db, post.project_id, changes)
        if images := {row.picture for row in rows if row.picture}:
            delete_images(store, images - list_used_images(store))
        reclaim_space(store)
    return scope


def _find_duplicates(db: Connection, post: Row[Any]) -> list[Row[Any]]:
    """`post` and the project's posts with its text, except those with another image.

    A retweet counts whatever its image, and posts that share a label are never separated.
    """
    query = select(*posts.c["id", "text", "picture", "state", "original_id"]).where(
        is_visible(posts)
    )
    same_text = query.where(
        posts.c.project_id == post.project_id, posts.c.text_hash == post.text_hash
    )
    original_ids = {
        row.original_id or row.id
        for row in db.execute(same_text)
        if row.picture in (None, post.picture) or is_retweet(row.text) or is_retweet(post.text)
    }
    return [
        row
        for chunk in iter_chunks(original_ids, _CHUNK_SIZE)
        for column in (posts.c.id, posts.c.original_id)
        for row in db.execute(query.where(column.in_(chunk)))
    ]


def _measure_scope(db: Connection, post: Row[Any], rows: list[Row[Any]]) -> EraseScope:
    response_count = sum(
        db.execute(select(func.count()).where(responses.c.post_id.in_(chunk))).scalar_one()
        for chunk in iter_chunks((row.id for row in rows), _CHUNK_SIZE)
    )
    has_text = select(posts.c.id).where(
        posts.c.project_id == projects.c.id, posts.c.text_hash == post.text_hash, is_visible(posts)
    )
    other_projects = select(projects.c.name).where(
        projects.c.id != post.project_id, is_visible(projects), has_text.exists()
    )
    return EraseScope(len(rows), response_count, sorted(db.scalars(other_projects)))
