"""Stores written at revision 0001, by the script in `FIXTURES`, open with nothing lost."""

import json
import shutil
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from aspectlens.annotations.backup.archive import restore_backup
from aspectlens.annotations.backup.database_copy import copy_rows, reflect_tables, reset_sequences
from aspectlens.annotations.backup.project_restore import restore_project
from aspectlens.annotations.backup.snapshots import SnapshotWriter, restore_latest_snapshot
from aspectlens.annotations.db import upgrade
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import list_projects, update_project
from aspectlens.annotations.db.queries import iter_responses, iter_stored_posts, list_training_posts
from aspectlens.annotations.db.search import SEARCH_INDEX_PREFIX
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import metadata
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import SHAREABLE_ASPECT_KEYS, Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import find_user, list_users, log_in
from aspectlens.annotations.workflow.progress import get_state_counts
from aspectlens.annotations.workflow.queue import open_task
from aspectlens.annotations.workflow.review import find_posts
from tests.store.helpers import PASSWORD, get_labels, import_train_posts, save_aspects

FIXTURES = Path(__file__).parent / "fixtures" / "revision_0001"
RENAMED_POST_KEYS = {"flagged": ("implicit_aspects", "caption"), "user-keys": ("implicit_aspects",)}
NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "9999", {last!r}
def upgrade():
    op.add_column("posts", sa.Column("novelty", sa.Text))
    {end}
"""


def load_expected():
    """What the release read, with the users' conflicting keys renamed to `source_*`."""
    expected = json.loads((FIXTURES / "expected.json").read_text())
    for record in expected["posts"] + expected["responses"]:
        for key in RENAMED_POST_KEYS.get(record["id"], ()):
            record[f"source_{key}"] = record.pop(key)
        for aspect in record.get("aspects", ()):
            for key in SHAREABLE_ASPECT_KEYS if "note" in aspect else ():
                aspect[f"source_{key}"] = aspect.pop(key)
    return expected


def serialize_posts(stored_posts):
    records = [item.post.to_record() for item in stored_posts]
    for record in records:
        if "picture" in record:
            assert Path(record["picture"]).is_file()
            record["picture"] = Path(record["picture"]).name
    return records


def assert_project_is_complete(store):
    assert load_expected() == {
        "posts": serialize_posts(iter_stored_posts(store, "cafe", labelled_only=False)),
        "responses": serialize_posts(iter_responses(store, "cafe")),
        "state_counts": get_state_counts(store, "cafe"),
    }
    filters = ({"text": "COLD disp"}, {"category": "food"}, {"flagged": True})
    assert [[post.source_id for post in find_posts(store, "cafe", **f)] for f in filters] == [
        ["disputed"],
        ["fitting-keys"],
        ["flagged"],
    ]
    trained_ids = {post.id for post in list_training_posts(store, "cafe")}
    assert "agreed" in trained_ids and "leak" not in trained_ids


def assert_store_is_complete(store):
    assert_project_is_complete(store)
    assert [(user.name, user.role) for user in list_users(store)] == [
        ("ana", "admin"),
        ("ben", "annotator"),
    ]
    assert log_in(store, "ben", PASSWORD)
    assert [
        (project.guidelines, project.scheme, project.effective_model, project.labelled_fields)
        for project in list_projects(store)
    ] == [("Dishes.", "semeval", "lens-benchmarks", set()), ("", None, "lens-benchmarks", set())]

    ben, (post,) = find_user(store, "ben"), find_posts(store, "cafe", text="cold suggested")
    (aspect,) = open_task(store, post.post_id, ben).suggestion.annotation.aspects
    assert (aspect.confidence, aspect.source_opinions) == (0.9, ["cold"])
    assert save_aspects(store, ben, post.post_id, aspect).state == "labelled"
    counts = get_state_counts(store, "cafe")
    for annotator_count in (3, 2):  # Recomputing the states reproduces the stored ones.
        update_project(store, "cafe", annotators_per_post=annotator_count)
    assert get_state_counts(store, "cafe") == counts
    assert import_posts(store, "cafe", [Post(text="RT @b: The soup was cold partial")]).duplicates


def test_a_data_directory_migrates_after_a_backup(home, database_url, tmp_path):
    shutil.unpack_archive(FIXTURES / "home.zip", home)
    with Store(home) as source, Store(home, database_url) as target:
        if not target.is_sqlite:
            upgrade.upgrade(target, "0001")
            with source.read_transaction() as source_db, target.write_transaction() as db:
                copy_rows(source_db, db, reflect_tables(source_db))
                reset_sequences(db, reflect_tables(source_db))
    with open_store(home, database_url) as store:
        assert_store_is_complete(store)
        (backup_path,) = store.backups_directory.glob("*before-upgrade.zip")
        restore_project(store, backup_path, "mixed", "p")
        assert get_labels(store) == {"1": []}


def test_a_backup_restores(home, database_url):
    restore_backup(home, database_url, FIXTURES / "backup.zip")
    with open_store(home, database_url) as store:
        assert_store_is_complete(store)


def test_one_project_of_a_backup_restores_with_its_annotators_disabled(sqlite_store):
    restore_project(sqlite_store, FIXTURES / "backup.zip", "cafe")
    assert_project_is_complete(sqlite_store)
    assert list_users(sqlite_store) == []


def test_a_snapshot_restores(home, tmp_path):
    shutil.unpack_archive(FIXTURES / "durable.zip", tmp_path / "durable")
    restore_latest_snapshot(home, tmp_path / "durable")
    with open_store(home) as store:
        writer = SnapshotWriter(store, tmp_path / "durable")
        writer.save()
        assert writer.error is None
        assert_store_is_complete(store)


def test_the_migrations_create_the_declared_tables(store):
    options = {
        "compare_type": True,
        "include_name": lambda name, *_: not (name or "").startswith(SEARCH_INDEX_PREFIX),
    }
    with store.read_transaction() as db:
        assert compare_metadata(MigrationContext.configure(db, opts=options), metadata) == []
        if not store.is_sqlite:
            assert db.exec_driver_sql("SELECT to_regclass('posts_search')").scalar()


def test_a_migration_is_atomic_and_a_newer_database_is_refused(
    store, database_url, tmp_path, monkeypatch
):
    import_train_posts(store, 1, aspects=[])
    directory = shutil.copytree(upgrade.MIGRATIONS_DIRECTORY, tmp_path / "migrations")
    last = max(path.name[:4] for path in directory.glob("versions/0*.py"))
    migration = directory / "versions/9999_next.py"
    with monkeypatch.context() as patch:
        patch.setattr(upgrade, "MIGRATIONS_DIRECTORY", directory)
        migration.write_text(NEXT_MIGRATION.format(last=last, end="1 / 0"))
        with pytest.raises(ZeroDivisionError):
            open_store(store.home, database_url)
        migration.write_text(NEXT_MIGRATION.format(last=last, end=""))
        with open_store(store.home, database_url) as upgraded:
            assert list(get_labels(upgraded)) == ["0"]
    with pytest.raises(UserError, match="A newer AspectLens"):
        open_store(store.home, database_url)
