import pytest

from aspectlens.annotations.backup.project_restore import (
    list_deleted_projects,
    restore_deleted_project,
)
from aspectlens.annotations.db import runs
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import get_project, list_projects, update_project
from aspectlens.annotations.db.queries import iter_responses, iter_stored_posts
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.deletion import (
    EraseScope,
    delete_project,
    erase_post,
    preview_erase,
)
from aspectlens.annotations.workflow.queue import lease_tasks, open_task
from tests.store.helpers import (
    add_users,
    get_counts,
    list_post_ids,
    make_aspect,
    make_posts,
    save_aspects,
    write_image,
)


def export_project(store, project):
    posts = (*iter_stored_posts(store, project, None, False), *iter_responses(store, project))
    return [(item.state, item.post.to_record()) for item in posts]


@pytest.mark.parametrize("chosen_id", ["original", "retweet"])
def test_erasing_a_post_erases_its_duplicates_and_leaves_no_trace(store, tmp_path, chosen_id):
    (user,) = add_users(store, "ana")
    image = write_image(tmp_path)
    rows = [
        Post(id="original", text="Zqxj secret", picture=image),
        Post(id="retweet", text="RT @b: Zqxj secret", picture=image),
        Post(id="other split", text="ZQXJ secret www.example.org", split="dev"),
        Post(id="kept", text="Unrelated"),
    ]
    import_posts(store, "p", rows, split="train")
    save_aspects(store, user, *list_post_ids(store, text="original"), make_aspect())
    (post_id,) = list_post_ids(store, text=chosen_id)
    assert preview_erase(store, post_id) == erase_post(store, post_id) == EraseScope(3, 1, [])
    assert [record["id"] for _, record in export_project(store, "p")] == ["kept"]
    assert list_post_ids(store, text="secret") == []
    assert get_counts(store) == {"unlabelled": 1}
    assert not any(b"zqx" in path.read_bytes().lower() for path in store.home.glob("*.db*"))
    assert not list(store.images_directory.rglob("*.png"))


def test_erasing_spares_other_images_and_names_other_projects(sqlite_store, tmp_path):
    colours = ("red", "blue")
    rows = [Post(text="Great food", picture=write_image(tmp_path, f"{c}.png", c)) for c in colours]
    for project in ("p", "other"):
        import_posts(sqlite_store, project, rows)
    first, second = list_post_ids(sqlite_store)
    assert erase_post(sqlite_store, first) == EraseScope(1, 0, ["other"])
    assert list_post_ids(sqlite_store) == [second]
    assert len(list(sqlite_store.images_directory.rglob("*.png"))) == 2


def test_a_deleted_project_is_restored_beside_later_work(store, tmp_path):
    rows = [
        *make_posts(2, picture=write_image(tmp_path), model="m", aspects=[make_aspect()]),
        Post(text="RT @a: post number 0", picture=write_image(tmp_path)),
        Post(text="soup", aspects=[make_aspect(category="food")]),
    ]
    import_posts(store, "p", rows, split="train")
    settings = update_project(store, "p", guidelines="Ours.", categories=[{"name": "food"}])
    (user,) = add_users(store, "ana")
    post_id = list_post_ids(store)[0]
    suggestion_id = open_task(store, post_id, user).suggestion.id
    save_aspects(store, user, post_id, make_aspect(), suggestion_id=suggestion_id)
    run = runs.get_run(store, runs.add_run(store, "p", "p-1"))
    runs.finish_run(store, run, {"p-1": {"scores": {"pair_f1": 1}}}, {"posts": 1}, {})
    expected, expected_counts = export_project(store, "p"), get_counts(store)

    with pytest.raises(UserError, match="type its name"):
        delete_project(store, "p", "other")
    delete_project(store, "p", "p")
    assert list_projects(store) == []
    assert not list(store.images_directory.rglob("*.png"))
    import_posts(store, "later", make_posts(1))
    with pytest.raises(UserError, match="no longer in the store"):
        save_aspects(store, user, post_id, base_version=0)

    (deleted,) = list_deleted_projects(store)
    assert (deleted.name, (deleted.expires_at - deleted.deleted_at).days) == ("p", 30)
    assert restore_deleted_project(store, deleted.backup_name) == "p"
    assert (export_project(store, "p"), get_counts(store)) == (expected, expected_counts)
    assert get_project(store, "p").model_dump(exclude={"id"}) == settings.model_dump(exclude={"id"})
    assert len(list(store.images_directory.rglob("*.png"))) == 1
    assert len(list_post_ids(store, text="soup", category="food")) == 1
    assert [task.suggestion.model for task in lease_tasks(store, "p", user)] == ["m"]
    assert runs.get_latest_report(store, "p", "p-1").result == {"posts": 1}

    with pytest.raises(UserError, match="already a project named 'p'"):
        restore_deleted_project(store, deleted.backup_name)
    restore_deleted_project(store, deleted.backup_name, "q")
    assert export_project(store, "q") == expected
    assert [project.name for project in list_projects(store)] == ["later", "p", "q"]
