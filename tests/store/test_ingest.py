import pytest

from aspectlens.annotations.db import ingest
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import list_projects, update_project
from aspectlens.annotations.db.queries import iter_labelled_posts, iter_responses, iter_stored_posts
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.annotations.workflow.queue import lease_tasks, open_task
from tests.store.helpers import (
    add_users,
    get_counts,
    get_labels,
    import_train_posts,
    list_post_ids,
    make_aspect,
    make_posts,
    save_aspects,
    write_image,
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(ingest, "CHUNK_SIZE", 2)


def list_all_posts(store):
    return list(iter_stored_posts(store, "p", labelled_only=False))


@pytest.mark.parametrize("with_ids", [True, False])
def test_importing_again_changes_nothing(store, tmp_path, with_ids):
    rows = [Post(id=str(n) if with_ids else None, text=f"post {n}") for n in range(3)]
    rows[0].picture = write_image(tmp_path)
    import_posts(store, "p", rows)
    save_aspects(store, get_local_user(store), list_post_ids(store)[0], make_aspect())

    second = import_posts(store, "p", rows)
    assert (second.added, second.already_present, second.conflict_count) == (0, 3, 0)
    assert list(get_labels(store).values()) == [[("post", "positive")]]
    exported = import_posts(store, "p", list(iter_labelled_posts(store, "p")))
    assert (exported.added, exported.already_present, exported.conflict_count) == (0, 1, 0)

    other_image = Post(text="post 0", picture=write_image(tmp_path / "other", colour="blue"))
    assert import_posts(store, "p", [other_image, Post(id="x", text="post 1")]).added == 2


def test_rows_come_back_as_they_came(store):
    rows = [
        Post(id="9", text="Nice room\r\nbad wifi 🎉", split="test", z=1, a={"b": [2**70, None]}),
        Post(
            id="007",
            text="soup",
            split="dev",
            complete=False,
            aspects=[make_aspect(0, 4, None, c="x")],
        ),
        Post(id="1", text="'; DROP TABLE posts; --", split="train", aspects=[]),
    ]
    import_posts(store, "p", rows)
    assert [list(item.post.to_record().items()) for item in list_all_posts(store)] == [
        list(row.to_record().items()) for row in rows
    ]


def test_repeats_without_ids_are_kept_and_not_doubled(store):
    rows = [Post(text="same", aspects=[make_aspect()])] * 3 + [
        Post(text="same", aspects=[make_aspect(0, 2)])
    ]
    assert import_posts(store, "p", rows, split="train").added == 4
    assert import_posts(store, "p", rows, split="train").already_present == 4
    assert import_posts(store, "p", rows[:1], split="test").conflict_count == 1
    assert [item[0][0] for item in get_labels(store).values()] == ["same", "same", "same", "sa"]
    assert not any(item.own_id for item in list_all_posts(store))


def test_a_taken_id_is_listed_and_overwrites_nothing(store):
    import_train_posts(store, 3, aspects=[make_aspect()])
    summary = import_posts(
        store,
        "p",
        [
            Post(id="0", text="another text"),
            Post(id="1", text="post number 1", aspects=[make_aspect(polarity="negative")]),
            Post(id="new", text="one"),
            Post(id="new", text="two"),
            Post(id="new", text="three"),
        ],
    )
    assert [item.row for item in summary.conflicts] == [1, 2, 4, 5]
    assert "other labels" in summary.conflicts[1].reason
    assert get_labels(store) == {n: [("post", "positive")] for n in "012"}


def test_a_failed_import_leaves_nothing(store, tmp_path):
    import_train_posts(store, 1)
    with_image = Post(id="0", text="post number 0", picture=write_image(tmp_path))
    for project in ("p", "new"):
        with pytest.raises(UserError, match="Post 7: The text is empty"):
            import_posts(store, project, [with_image, *make_posts(5, 1), Post(text=" ")])
    assert [item.name for item in list_projects(store)] == ["p"]
    assert [item.post.picture for item in list_all_posts(store)] == [None]
    assert get_counts(store) == {"unlabelled": 1}
    assert not list(store.images_directory.rglob("*.png"))


def test_people_work_during_an_import_and_see_none_of_it(store):
    (first,) = import_train_posts(store, 1)
    user = get_local_user(store)

    def rows():
        yield from make_posts(5, 1)
        assert [task.post_id for task in lease_tasks(store, "p", user)] == [first]
        save_aspects(store, user, first)
        assert get_counts(store) == {"labelled": 1}
        assert len(list_all_posts(store)) == len(list_post_ids(store)) == 1

    import_posts(store, "p", rows())
    assert get_counts(store) == {"labelled": 1, "unlabelled": 5}


@pytest.mark.parametrize("post_id", ["1", None])
def test_pictures_attach_later(store, tmp_path, post_id):
    row = Post(id=post_id, text="post", picture=str(tmp_path / "a.png"), picture_name="cats/a.png")
    link = Post(text="linked", picture="https://example.org/a.png")
    summary = import_posts(store, "p", [row, link])
    assert (summary.images_missing, summary.images_as_url) == (1, 1)
    write_image(tmp_path)
    summary = import_posts(store, "p", [row, link])
    assert (summary.added, summary.images_attached) == (0, 1)
    first, second = list_all_posts(store)
    assert first.post.picture.startswith(str(store.images_directory))
    assert (first.picture_name, second.picture_name) == ("cats/a.png", link.picture)
    assert not first.post.model_extra


def test_labels_and_suggestions_reach_posts_that_lacked_them(store):
    ids = import_train_posts(store, 2)
    labelled, predicted = make_posts(2, aspects=[make_aspect()])
    predicted.model = "lens"
    assert import_posts(store, "p", [labelled, predicted]).labels_added == 1
    assert list(get_labels(store)) == ["0"]
    assert open_task(store, ids[1], get_local_user(store)).suggestion.model == "lens"


def test_retweets_are_queued_once_and_share_split_and_label(store):
    texts = ["RT @a: Messi wins https://t.co/1", "Messi wins", "RT @bob: RT @a: Messi wins"]
    rows = [Post(id=str(n), text=text) for n, text in enumerate(texts)]
    rows[0].split = "dev"
    assert import_posts(store, "p", [*rows, Post(id="loud", text="MESSI WINS")]).duplicates == 2
    assert {item.post.split for item in list_all_posts(store)} == {"dev"}
    user = get_local_user(store)
    _, task = sorted(lease_tasks(store, "p", user, 9), key=lambda item: item.duplicate_count)
    assert task.duplicate_count == 2
    save_aspects(store, user, task.post_id, make_aspect(4, 5, "neutral"), make_aspect(7, 12))
    messi = ("Messi", "positive")
    assert get_labels(store) == {
        "0": [("a", "neutral"), messi],
        "1": [messi],
        "2": [("a", "neutral"), messi],
    }


def test_a_correction_beats_an_import_and_keeps_its_other_keys(store):
    first, _ = import_train_posts(
        store, 2, aspects=[make_aspect(category="food", confidence=0.5)], comment="theirs"
    )
    update_project(store, "p", annotators_per_post=2)
    (user,) = add_users(store, "Ana")
    assert lease_tasks(store, "p", user) == []
    save_aspects(store, user, first, make_aspect(polarity="negative"))
    changed, same = list_all_posts(store)
    assert (changed.changed, same.changed) == (True, False)
    assert changed.post.to_record()["aspects"] == [
        {"start": 0, "end": 4, "text": "post", "polarity": "negative", "category": "food"}
    ]
    (response,) = iter_responses(store, "p", anonymous=True)
    assert "Ana" not in str(response.post.to_record())
    assert response.post.source_comment == "theirs"


def test_a_second_import_adds_the_fields_that_a_label_lacks(sqlite_store):
    import_train_posts(sqlite_store, 1, aspects=[make_aspect()])
    rows = make_posts(1, aspects=[make_aspect(category="food", opinions=[])], implicit_aspects=[])
    assert [import_posts(sqlite_store, "p", rows).labels_added for _ in range(2)] == [1, 0]
    (post,) = iter_labelled_posts(sqlite_store, "p")
    assert (post.aspects, post.implicit_aspects) == (rows[0].aspects, [])


def test_an_import_has_the_aspect_limit_of_a_save(sqlite_store):
    aspects = [make_aspect(index, index + 1) for index in range(5001)]
    with pytest.raises(UserError, match="Post 1: The post has 5,001 aspects"):
        import_posts(sqlite_store, "p", [Post(text="a" * 5001, aspects=aspects)])


def test_scheme_applies_only_to_a_new_project(sqlite_store):
    import_posts(sqlite_store, "a", make_posts(1))
    for name in ("a", "b"):
        import_posts(sqlite_store, name, make_posts(1), scheme="semeval")
    assert [project.scheme for project in list_projects(sqlite_store)] == ["general", "semeval"]
