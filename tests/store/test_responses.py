import pytest
from sqlalchemy import event

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import update_project
from aspectlens.annotations.db.queries import iter_labelled_posts, iter_stored_posts
from aspectlens.annotations.db.runs import count_labels
from aspectlens.annotations.db.store import ConflictError, StoreUnavailableError
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import SPLITS, Post
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.annotations.workflow.queue import open_task
from aspectlens.annotations.workflow.responses import get_post_history
from tests.store.helpers import (
    add_users,
    get_counts,
    get_labels,
    import_train_posts,
    list_post_ids,
    make_aspect,
    save_aspects,
)


def test_a_repeated_save_is_stored_once(store):
    (post,) = import_train_posts(store, 1)
    user = get_local_user(store)
    first, second = (save_aspects(store, user, post, make_aspect(), key="k") for _ in range(2))
    assert (first.repeated, second.repeated, second.response_id) == (False, True, first.response_id)
    save_aspects(store, user, post, make_aspect(polarity="negative"))
    save_aspects(store, user, post, make_aspect(), key="k")
    assert [item.current for item in get_post_history(store, post)] == [False, True]
    assert get_labels(store) == {"0": [("post", "negative")]}


def test_saves_without_a_base_version_are_ordered_by_revision(store):
    (post,) = import_train_posts(store, 1)
    user = get_local_user(store)
    save_aspects(
        store, user, post, make_aspect(polarity="negative"), revision=20, base_version=None
    )
    save_aspects(store, user, post, make_aspect(), revision=10, base_version=None)
    save_aspects(store, user, post, kind="skip", revision=30, base_version=None)
    assert get_labels(store) == {"0": [("post", "negative")]}
    assert open_task(store, post, user).revision == 20


def test_a_bad_answer_is_refused_with_its_cause(store):
    (post,) = import_train_posts(store, 1)
    (user,) = add_users(store, "ana")
    for post_id, aspects, kind, message in (
        (post, [make_aspect(0, 99)], "label", "outside its text"),
        (post, [make_aspect(0, 4), make_aspect(2, 6)], "label", "overlap"),
        (post, [], "decision", "Only a reviewer"),
        (10**30, [], "label", "no longer in the store"),
    ):
        with pytest.raises(UserError, match=message):
            save_aspects(store, user, post_id, *aspects, kind=kind, base_version=0)
    assert get_post_history(store, post) == []


def test_a_full_disk_refuses_a_save_that_works_later(sqlite_store):
    store = sqlite_store
    (post,) = import_train_posts(store, 1)
    user = get_local_user(store)

    def limit_page_count(connection, *_):
        connection.execute("PRAGMA max_page_count=1")

    event.listen(store.engine, "checkout", limit_page_count)
    with pytest.raises(StoreUnavailableError, match="disk is full"):
        save_aspects(store, user, post, key="k", comment="x" * 5000)
    event.remove(store.engine, "checkout", limit_page_count)
    store.engine.dispose()
    assert get_counts(store) == {"unlabelled": 1}
    assert not save_aspects(store, user, post, key="k", comment="x" * 5000).repeated


def test_a_dispute_has_no_label_until_a_reviewer_decides(store):
    (post,) = import_train_posts(store, 1, aspects=[make_aspect(polarity="neutral")])
    ana, ben = add_users(store, "ana", "ben")
    (reviewer,) = add_users(store, "rae", role="reviewer")
    save_aspects(store, ana, post, make_aspect())
    assert save_aspects(store, ben, post, make_aspect(polarity="negative")).state == "disputed"
    assert get_labels(store) == {}
    assert [item.user for item in get_post_history(store, post) if item.current] == ["ana", "ben"]
    save_aspects(store, reviewer, post, make_aspect(5, 11), kind="decision")
    save_aspects(store, ben, post)
    assert get_labels(store) == {"0": [("number", "positive")]}
    save_aspects(store, reviewer, post, make_aspect(5, 8))
    assert get_labels(store) == {"0": [("num", "positive")]}
    assert get_counts(store) == {"reviewed": 1}


def test_image_fields_are_merged_and_cause_no_dispute(store):
    (post,) = import_train_posts(store, 1)
    update_project(store, "p", annotators_per_post=2)
    ana, ben = add_users(store, "ana", "ben")
    box = (0.1, 0.2, 0.5, 0.9)
    save_aspects(
        store,
        ana,
        post,
        make_aspect(confidence=0.9, selected=True),
        make_aspect(5, 11, pictured=False),
    )
    save_aspects(store, ben, post, make_aspect(box=box), make_aspect(5, 11))
    (exported,) = iter_labelled_posts(store, "p")
    assert exported.to_record()["aspects"] == [
        {"start": 0, "end": 4, "text": "post", "polarity": "positive", "box": list(box)},
        {"start": 5, "end": 11, "text": "number", "polarity": "positive", "pictured": False},
    ]


@pytest.mark.parametrize("base_version", [0, None])
def test_a_stale_save_does_not_replace_a_decision(store, base_version):
    (post,) = import_train_posts(store, 1)
    user = get_local_user(store)
    save_aspects(store, user, post, make_aspect(polarity="negative"), kind="decision")
    flag = save_aspects(store, user, post, kind="flag", key="flag", base_version=base_version)
    assert flag.version == 0
    with pytest.raises(ConflictError, match="You decided this post"):
        save_aspects(store, user, post, make_aspect(), base_version=base_version, base_key="flag")
    assert get_labels(store) == {"0": [("post", "negative")]}
    save_aspects(store, user, post, make_aspect())
    assert get_labels(store) == {"0": [("post", "positive")]}


def test_only_the_responses_that_a_save_replaces_conflict_with_it(sqlite_store):
    store = sqlite_store
    (post,) = import_train_posts(store, 1)
    ana, ben, rae = add_users(store, "ana", "ben", "rae", role="reviewer")
    first = save_aspects(store, ana, post, make_aspect(), key="first", base_version=0)
    save_aspects(store, ben, post, base_version=0)
    save_aspects(store, ana, post, make_aspect(0, 2), base_version=0, base_key="first")
    with pytest.raises(ConflictError, match="You answered"):
        save_aspects(store, ana, post, make_aspect(0, 3), base_version=first.version)
    with pytest.raises(ConflictError, match="ana answered"):
        save_aspects(store, rae, post, kind="decision", base_version=first.version)
    version = open_task(store, post, rae, review=True).version
    save_aspects(store, ben, post, kind="flag")
    with pytest.raises(ConflictError, match="ben flagged"):
        save_aspects(store, rae, post, kind="unflag", base_version=version)
    clicks = [save_aspects(store, rae, post, kind="decision", base_version=version) for _ in "12"]
    assert [click.repeated for click in clicks] == [False, True]
    assert [response.kind for response in get_post_history(store, post)].count("decision") == 1


def test_an_answer_that_contradicts_a_decision_is_reported_and_flagged(store):
    (post,) = import_train_posts(store, 1)
    ana, rae = add_users(store, "ana", "rae", role="reviewer")
    save_aspects(store, rae, post, make_aspect(), kind="decision")
    assert not save_aspects(store, ana, post, make_aspect()).overruled
    assert list_post_ids(store, flagged=True) == []
    for _ in range(2):  # A resent save gets the same reply.
        assert save_aspects(store, ana, post, key="objection").overruled
    assert list_post_ids(store, flagged=True) == [post]
    assert get_labels(store) == {"0": [("post", "positive")]}
    save_aspects(store, rae, post, kind="unflag")
    assert list_post_ids(store, flagged=True) == []


def test_dev_and_test_labels_need_every_annotator(store):
    rows = [Post(id=split, text=f"post in {split}", split=split) for split in SPLITS]
    import_posts(store, "p", [*rows, Post(id="retweet", text="RT @a: post in test")])
    update_project(store, "p", annotators_per_post=2)
    ana, ben = add_users(store, "ana", "ben")
    for post_id in list_post_ids(store):
        save_aspects(store, ana, post_id, make_aspect())
    assert [(item.post.id, item.state) for item in iter_stored_posts(store, "p")] == [
        ("train", "partial")
    ]
    assert count_labels(store, "p") == {"train": 1, "dev": 0, "test": 0}
    save_aspects(store, ben, list_post_ids(store)[2], make_aspect())
    assert list(get_labels(store)) == ["train", "test", "retweet"]
