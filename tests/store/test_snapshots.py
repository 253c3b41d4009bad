import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from aspectlens.annotations.backup import snapshots, writer_claim
from aspectlens.annotations.backup.archive import restore_backup, write_backup
from aspectlens.annotations.backup.project_restore import list_deleted_projects, restore_project
from aspectlens.annotations.backup.snapshot_files import list_snapshot_files
from aspectlens.annotations.backup.snapshots import (
    RETAINED_SNAPSHOT_COUNT,
    SnapshotWriter,
    restore_latest_snapshot,
)
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.queries import iter_labelled_posts
from aspectlens.annotations.db.store import StoreUnavailableError
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import find_user, log_in
from aspectlens.annotations.workflow.deletion import delete_project, erase_post
from tests.helpers import ROOT, wait_until
from tests.store.helpers import (
    PASSWORD,
    add_users,
    get_labels,
    import_train_posts,
    list_post_ids,
    make_aspect,
    save_aspects,
    write_image,
)

KILL_DURING_UPLOAD = """
import os, pathlib, sys
from aspectlens.annotations.backup.snapshots import SnapshotWriter
from aspectlens.annotations.startup import open_store
def write_and_die(path, content):
    open(path, "wb").write(content)
    os._exit(9)
replace = pathlib.Path.replace
pathlib.Path.replace = lambda path, target: (
    write_and_die(path, b"half") if target.suffix == ".gz" else replace(path, target)
)
SnapshotWriter(open_store(pathlib.Path(sys.argv[1])), pathlib.Path(sys.argv[2])).save()
"""


@pytest.fixture
def durable(tmp_path):
    (tmp_path / "durable").mkdir()
    return tmp_path / "durable"


@pytest.fixture
def start_container(tmp_path, durable, monkeypatch):
    """Start a container on a named disk. It writes snapshots only when the test calls `save`."""
    monkeypatch.setattr(writer_claim, "HANDOVER_TIMEOUT_SECONDS", 0)

    def start(disk_name):
        restore_latest_snapshot(tmp_path / disk_name, durable)
        store = stack.enter_context(open_store(tmp_path / disk_name))
        writer = SnapshotWriter(store, durable)
        writer.save()
        return store, writer

    with ExitStack() as stack:
        yield start


@pytest.fixture
def container(start_container):
    """A running container with a snapshot of five posts and one user."""
    store, writer = start_container("first")
    import_train_posts(store, 5)
    add_users(store, "ana", role="admin")
    writer.save()
    return store, writer


def label_posts(store, *indices, user="ana"):
    for index in indices:
        save_aspects(store, find_user(store, user), list_post_ids(store)[index], make_aspect())


def add_files(store, tmp_path):
    post = Post(id="image", text="post", picture=write_image(tmp_path), aspects=[])
    import_posts(store, "p", [post])
    (store.home / "models/tuned").mkdir(parents=True)
    (store.home / "models/tuned/config.json").write_text("{}")
    (store.home / "analyses/march").mkdir(parents=True)
    (store.home / "analyses/march/embeddings").touch()


def assert_files_are_restored(store, tmp_path):
    image_path = Path(list(iter_labelled_posts(store, "p"))[-1].picture)
    assert image_path.read_bytes() == (tmp_path / "a.png").read_bytes()
    assert (store.home / "models/tuned/config.json").read_text() == "{}"
    assert (store.home / "analyses/march/embeddings").read_bytes() == b""


def test_a_saved_analysis_follows_its_edits_and_its_deletion(container, start_container, durable):
    store, writer = container
    path = store.home / "analyses/march/taxonomy.json"
    path.parent.mkdir(parents=True)
    for modified_at, category in enumerate(("wifi", "food")):  # The size does not change.
        path.write_text(category)
        os.utime(path, (modified_at, modified_at))
        writer.save()
    store, writer = start_container("second")
    assert (store.home / "analyses/march/taxonomy.json").read_text() == "food"
    shutil.rmtree(store.home / "analyses/march")
    writer.save()
    assert not list(durable.glob("analyses/*/*"))


def test_everything_is_restored_after_the_disk_is_wiped(
    container, start_container, durable, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshots, "SNAPSHOT_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(writer_claim, "HANDOVER_TIMEOUT_SECONDS", 600)  # A stop needs no timeout.
    store, writer = container
    writer.start()
    add_files(store, tmp_path)
    wait_until(lambda: list(durable.glob("pictures/*/*.png")))
    label_posts(store, *range(5))
    writer.stop()
    shutil.rmtree(store.home)

    store, writer = start_container("first")
    assert list(get_labels(store)) == [*"01234", "image"]
    assert log_in(store, "ana", PASSWORD)
    assert_files_are_restored(store, tmp_path)


def test_deletions_reach_the_durable_directory(container, start_container, durable, tmp_path):
    store, writer = container
    add_files(store, tmp_path)
    writer.save()
    expired_path = durable / "backups/20200101-000000-000000-30d-before-delete.zip"
    expired_path.parent.mkdir()
    expired_path.touch()
    store, writer = start_container("second")
    erase_post(store, list_post_ids(store)[-1])
    shutil.rmtree(store.home / "models/tuned")
    backup_path = delete_project(store, "p", "p")
    writer.save()
    names = [path.name for pattern in ("[pm]*/*/*", "backups/*") for path in durable.glob(pattern)]
    assert names == [backup_path.name]
    assert [project.name for project in list_deleted_projects(start_container("third")[0])] == ["p"]


def test_a_kill_during_a_snapshot_damages_nothing(container, start_container, durable):
    store, writer = container
    label_posts(store, 0)
    writer.save()
    label_posts(store, 1)
    store.close()
    command = [sys.executable, "-c", KILL_DURING_UPLOAD, store.home, durable]
    assert subprocess.run(command, cwd=ROOT).returncode == 9
    assert list(get_labels(start_container("wiped")[0])) == ["0"]
    assert not list(durable.rglob(".*"))
    assert list(get_labels(start_container("first")[0])) == ["0", "1"]  # This disk survived.
    assert list(get_labels(start_container("wiped again")[0])) == ["0", "1"]


def test_damaged_snapshots_are_skipped_and_never_cause_an_empty_start(
    container, start_container, durable
):
    store, writer = container
    for _ in range(RETAINED_SNAPSHOT_COUNT):
        label_posts(store, 0)
        writer.save()
    label_posts(store, 1)
    writer.save()
    writer.save()
    files = list_snapshot_files(durable)
    assert [file.number for file in files] == list(range(12, 2, -1))
    files[0].path.write_bytes(b"")
    assert list(get_labels(start_container("second")[0])) == ["0"]
    for file in files:
        file.path.write_bytes(b"junk")
    with pytest.raises(UserError, match="Every snapshot"):
        start_container("third")


def test_an_empty_damaged_or_stale_database_replaces_no_snapshot(
    container, start_container, durable, tmp_path
):
    store, writer = container
    write_backup(store, tmp_path / "stale.zip")
    shutil.unpack_archive(tmp_path / "stale.zip", tmp_path / "stale")
    label_posts(store, 0)
    writer.save()
    with open_store(tmp_path / "empty") as empty:
        add_users(empty, "other")
        unrestored = SnapshotWriter(empty, durable)
        unrestored.save()
        assert "another database" in unrestored.error
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/aspectlens.db").write_text("junk")
    for disk_name in ("stale", "empty", "damaged"):
        restored, _ = start_container(disk_name)
        assert list(get_labels(restored)) == ["0"]
        assert list(restored.backups_directory.glob("*before-snapshot/aspectlens.db"))


def test_a_handover_loses_no_change_and_leaves_one_writer(
    container, start_container, tmp_path, monkeypatch
):
    old, old_writer = container
    add_files(old, tmp_path)  # None of this is in a snapshot when the new container starts.
    add_users(old, "ben")
    label_posts(old, 0, user="ben")
    monkeypatch.setattr(writer_claim, "HANDOVER_TIMEOUT_SECONDS", 600)
    monkeypatch.setattr(writer_claim.time, "sleep", lambda _: old_writer.save())
    new, new_writer = start_container("second")
    assert list(get_labels(new)) == ["0", "image"]
    assert_files_are_restored(new, tmp_path)
    assert "taking over" in old_writer.error
    with pytest.raises(StoreUnavailableError, match="taking over"):
        label_posts(old, 1)
    label_posts(new, 2, user="ben")
    old_writer.stop()
    new_writer.stop()
    assert new_writer.error is None
    assert list(get_labels(start_container("third")[0])) == ["0", "2", "image"]


def test_changes_of_a_container_that_missed_the_handover_are_reported_and_recoverable(
    container, start_container, durable
):
    old, old_writer = container
    new, new_writer = start_container("second")
    label_posts(new, 0)
    label_posts(old, 1)
    old_writer.save()
    (late_file, *_) = list_snapshot_files(durable)
    new_writer.save()
    assert late_file.path.name in new_writer.error
    restore_project(new, late_file.path, "p", "late")
    assert [post.id for post in iter_labelled_posts(new, "late")] == ["1"]
    assert list(get_labels(new)) == ["0"]


def test_a_storage_failure_is_reported_until_it_ends(container, start_container, durable):
    store, writer = container
    moved = durable.rename(durable.with_name("unmounted"))
    label_posts(store, 0)
    writer.save()
    assert "not reaching lasting storage" in writer.error
    moved.rename(durable)
    writer.save()
    assert writer.error is None
    assert list(get_labels(start_container("second")[0])) == ["0"]


def test_no_durable_file_is_reopened_for_writing(container, durable, tmp_path, monkeypatch):
    store, writer = container
    modes, open_path = set(), Path.open

    def record_mode(path, mode="r", *arguments, **options):
        if path.is_relative_to(durable):
            modes.add(mode)
        return open_path(path, mode, *arguments, **options)

    add_files(store, tmp_path)
    monkeypatch.setattr(Path, "open", record_mode)
    writer.stop()
    assert (writer.error, modes) == (None, {"rb", "wb"})


def test_a_restored_backup_is_not_undone_by_newer_snapshots(container, start_container, tmp_path):
    store, writer = container
    write_backup(store, tmp_path / "backup.zip")
    label_posts(store, 0)
    writer.save()
    store.close()
    restore_backup(store.home, None, tmp_path / "backup.zip")
    assert get_labels(start_container("first")[0]) == get_labels(start_container("second")[0]) == {}


@pytest.mark.parametrize("has_directory", [True, False])
def test_files_outlive_the_disk_on_postgresql(postgres, tmp_path, durable, has_directory):
    url, directory = postgres.create_database_url(), durable if has_directory else None
    with open_store(tmp_path / "first", url) as store:
        add_files(store, tmp_path)
        SnapshotWriter(store, directory).save()
    with open_store(tmp_path / "second", url) as store:
        SnapshotWriter(store, directory).save()
        assert_files_are_restored(store, tmp_path)
