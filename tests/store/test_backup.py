from pathlib import Path
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from aspectlens.annotations.backup.archive import restore_backup, write_backup, write_safety_backup
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.db.queries import iter_labelled_posts, iter_responses
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import log_in
from aspectlens.ui.cli.admin import commands
from tests.store.helpers import (
    PASSWORD,
    add_users,
    get_labels,
    import_train_posts,
    list_post_ids,
    make_aspect,
    make_posts,
    save_aspects,
    write_image,
)


def add_labelled_post(store, tmp_path):
    (post,) = import_train_posts(store, 1, picture=write_image(tmp_path))
    (user,) = add_users(store, "ana")
    save_aspects(store, user, post, make_aspect())
    return user


def test_a_backup_restores_to_either_database(store, database_url, tmp_path, postgres):
    user = add_labelled_post(store, tmp_path)
    (store.home / "models/tuned").mkdir(parents=True)
    (store.home / "models/tuned/config.json").write_text("{}")
    archive = tmp_path / "backup.zip"
    write_backup(store, archive)
    import_posts(store, "later", make_posts(1))
    with pytest.raises(UserError, match="is running"):
        restore_backup(store.home, database_url, archive)
    store.close()

    previous = restore_backup(store.home, database_url, archive)
    with open_store(store.home, database_url) as restored:
        assert [item.name for item in list_projects(restored)] == ["p"]

    other_location = (
        tmp_path / "other_location",
        postgres.create_database_url() if store.is_sqlite else None,
    )
    assert restore_backup(*other_location, previous) is None
    with open_store(*other_location) as moved:
        assert [item.name for item in list_projects(moved)] == ["later", "p"]
        assert Path(next(iter_labelled_posts(moved, "p")).picture).is_relative_to(moved.home)
        assert len(list(moved.images_directory.rglob("*.png"))) == 1
        assert (moved.home / "models/tuned/config.json").exists()
        assert log_in(moved, "ana", PASSWORD)
        assert len(list_post_ids(moved, text="number")) == 1
        save_aspects(moved, user, list_post_ids(moved)[0])
        assert [item.post.current for item in iter_responses(moved, "p")] == [False, True]


def test_a_damaged_backup_changes_nothing_and_a_valid_one_repairs_a_damaged_store(
    sqlite_store, home, tmp_path
):
    add_labelled_post(sqlite_store, tmp_path)
    good, bad = tmp_path / "good.zip", tmp_path / "bad.zip"
    write_backup(sqlite_store, good)
    with pytest.raises(UserError, match="is not a backup"):
        write_backup(sqlite_store, tmp_path / "a.png")
    sqlite_store.close()
    content, before = good.read_bytes(), (home / "aspectlens.db").read_bytes()
    for damaged in (b"", content[:-50], content.replace(b"IDAT", b"IDAX")):
        bad.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged or is not"):
            restore_backup(home, None, bad)
    assert (home / "aspectlens.db").read_bytes() == before

    (home / "aspectlens.db").write_text("junk" * 100)
    with pytest.raises(UserError, match="aspectlens restore"):
        open_store(home)
    assert (restore_backup(home, None, good) / "aspectlens.db").read_text() == "junk" * 100
    with open_store(home) as store:
        assert list(get_labels(store)) == ["0"]


def test_admin_commands(home, tmp_path):
    def run_command(*arguments, stdin=None):
        result = CliRunner().invoke(commands, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run_command("users", "add", "ana", stdin="first password\n")
    run_command("users", "add", "ben", "--password", PASSWORD)
    run_command("users", "password", "ana", stdin=f"{PASSWORD}\r\n")
    run_command("backup", str(tmp_path / "b.zip"))
    assert "aspectlens.db" in ZipFile(tmp_path / "b.zip").namelist()
    run_command("users", "role", "ben", "admin")
    run_command("users", "remove", "ana")
    assert run_command("users", "list") == "ben\tadmin\n"
    run_command("restore", str(tmp_path / "b.zip"))
    assert run_command("users", "list") == "ana\tadmin\nben\tannotator\n"
    with open_store(home) as store:
        assert log_in(store, "ana", PASSWORD)
        import_posts(store, "p", make_posts(1))
        run_command("backup", str(tmp_path / "b.zip"))
        run_command("restore", str(tmp_path / "b.zip"), "--project", "p", "--as", "q")
        assert [project.name for project in list_projects(store)] == ["p", "q"]


def test_only_automatic_backups_past_their_retention_are_deleted(sqlite_store, home):
    recent = write_safety_backup(sqlite_store, "before-restore")
    kept_names = {"20200101-000000-000000-before-delete.zip", "mine.zip"}
    for name in (*kept_names, "20200101-000000-000000-30d-before-delete.zip"):
        (home / "backups" / name).touch()
    (home / "backups/20200101-000000-000000-30d-damaged").mkdir()
    open_store(home).close()
    assert {path.name for path in (home / "backups").iterdir()} == {recent.name, *kept_names}
