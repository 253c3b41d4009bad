"""Kills, database restarts and full disks during imports, deletions and backups."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

from aspectlens.annotations.db import ingest
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.db.store import StoreUnavailableError
from aspectlens.annotations.db.tables import posts
from aspectlens.annotations.schema import Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import get_local_user
from tests.helpers import ROOT
from tests.store.helpers import (
    get_counts,
    import_train_posts,
    list_post_ids,
    make_posts,
    save_aspects,
)

PRELUDE = """
import os, pathlib, sys
from aspectlens.annotations.backup import archive
from aspectlens.annotations.db import bulk, ingest
from aspectlens.annotations.schema import Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.deletion import delete_project
store = open_store(pathlib.Path(sys.argv[1]), sys.argv[2])
def kill_after(module, name):
    function = getattr(module, name)
    setattr(module, name, lambda *arguments: (function(*arguments), os._exit(9)))
"""


def run_until_killed(store, script):
    url = store.engine.url.render_as_string(hide_password=False)
    command = [sys.executable, "-c", PRELUDE + script, store.home, url]
    assert subprocess.run(command, cwd=ROOT).returncode == 9


def count_post_rows(store):
    with store.read_transaction() as db:
        return db.scalar(select(func.count()).select_from(posts))


def test_an_import_killed_while_labelling_existing_posts_changes_nothing(store, database_url):
    import_posts(store, "p", make_posts(501))
    run_until_killed(
        store,
        """
kill_after(ingest, "apply_amendments")
rows = (Post(id=str(n), text=f"post number {n}", aspects=[]) for n in range(510))
ingest.import_posts(store, "p", rows)
""",
    )
    assert get_counts(store) == {"unlabelled": 501}
    assert (list_post_ids(store, state="imported"), count_post_rows(store)) == ([], 510)
    open_store(store.home, database_url).close()
    assert count_post_rows(store) == 501
    import_posts(store, "p", make_posts(510, aspects=[]))
    assert get_counts(store) == {"imported": 510}


def test_a_start_finishes_a_killed_deletion(sqlite_store):
    import_train_posts(sqlite_store, 3)
    run_until_killed(
        sqlite_store, 'kill_after(bulk, "delete_posts"); delete_project(store, "p", "p")'
    )
    assert (list_projects(sqlite_store), count_post_rows(sqlite_store)) == ([], 3)
    open_store(sqlite_store.home).close()
    assert count_post_rows(sqlite_store) == 0


def test_a_start_deletes_temporary_files_unless_their_process_is_alive(sqlite_store, home):
    run_until_killed(
        sqlite_store,
        'kill_after(archive, "copy_database"); archive.write_backup(store, store.home.parent/"b")',
    )
    assert len(list(home.parent.rglob(".aspectlens-*"))) == 2
    with sqlite_store.create_temp_directory() as directory:
        open_store(home).close()
        assert list(home.parent.rglob(".aspectlens-*")) == [directory]
    (home / ".backupab12cd_4").mkdir()
    (home / ".0123.partial").touch()
    sqlite_store.close()
    open_store(home).close()
    assert [*home.glob(".*"), *home.glob("locks/temp-*")] == []


def test_a_start_leaves_a_running_import_alone(store, database_url, monkeypatch):
    monkeypatch.setattr(ingest, "CHUNK_SIZE", 2)

    def iter_rows():
        yield from make_posts(3)
        open_store(store.home, database_url).close()

    import_posts(store, "p", iter_rows())
    assert len(list_post_ids(store)) == 3


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_an_import_is_atomic_across_a_postgresql_restart(
    postgres, tmp_path, monkeypatch, is_overtaken
):
    monkeypatch.setattr(ingest, "CHUNK_SIZE", 2)
    url = postgres.create_database_url()
    with open_store(tmp_path / "a", url) as store, open_store(tmp_path / "b", url) as other:

        def iter_rows():
            yield from make_posts(4)
            postgres.kill()
            try:
                with pytest.raises(StoreUnavailableError, match="cannot be reached") as error:
                    list_projects(other)
                assert postgres.directory not in str(error.value)
                with pytest.raises(StoreUnavailableError, match=postgres.directory):
                    open_store(tmp_path / "b", url)
            finally:
                postgres.start()
            if is_overtaken:
                import_posts(other, "p", make_posts(1, 100))
            yield from make_posts(2, 4)

        if is_overtaken:
            with pytest.raises(StoreUnavailableError, match="Nothing was changed"):
                import_posts(store, "p", iter_rows())
        else:
            assert import_posts(store, "p", iter_rows()).added == 6
        expected_count = 1 if is_overtaken else 6
        assert get_counts(store) == {"unlabelled": expected_count}
        assert count_post_rows(store) == expected_count


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_connection_lost_during_the_commit_is_reported_truthfully(
    postgres, home, monkeypatch, is_committed
):
    with open_store(home, postgres.create_database_url()) as store:

        def commit_and_disconnect(connection):
            monkeypatch.undo()
            if is_committed:
                connection.commit()
            connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

        def break_next_commit(_):
            monkeypatch.setattr(store.engine.dialect, "do_commit", commit_and_disconnect)

        if is_committed:
            assert import_posts(store, "p", make_posts(2), check=break_next_commit).added == 2
        else:
            with pytest.raises(StoreUnavailableError, match="Nothing was changed"):
                import_posts(store, "p", make_posts(2), check=break_next_commit)
        assert count_post_rows(store) == 2 * is_committed


def test_an_import_stops_before_the_disk_is_full_and_returns_the_space(sqlite_store, monkeypatch):
    store = sqlite_store
    (post_id,) = import_train_posts(store, 1)

    def measure_size():
        return sum(path.stat().st_size for path in store.home.glob("aspectlens.db*"))

    size_before, sizes = measure_size(), []

    def get_disk_usage(_):
        sizes.append(measure_size())
        return SimpleNamespace(free=size_before + 5_000_000 - sizes[-1])

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    monkeypatch.setattr(ingest, "CHUNK_SIZE", 20)
    with pytest.raises(StoreUnavailableError, match="almost full"):
        import_posts(store, "p", (Post(text=f"{n} " * 300) for n in range(20_000)))
    assert size_before + 1_000_000 < max(sizes) < size_before + 5_000_000
    assert measure_size() <= size_before
    assert save_aspects(store, get_local_user(store), post_id).state == "labelled"
