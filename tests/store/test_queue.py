import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import get_project, update_project
from aspectlens.annotations.db.queries import iter_responses
from aspectlens.annotations.db.suggestions import save_priorities
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.workflow import queue
from aspectlens.annotations.workflow.accounts import get_local_user, remove_user
from aspectlens.annotations.workflow.queue import (
    lease_tasks,
    list_recent_post_ids,
    open_task,
    release_leases,
)
from tests.helpers import ROOT
from tests.store.helpers import (
    add_users,
    get_counts,
    get_labels,
    import_train_posts,
    list_post_ids,
    make_aspect,
    make_posts,
    save_aspects,
)


def lease_post_ids(store, user, count=3, **options):
    return [task.post_id for task in lease_tasks(store, "p", user, count, **options)]


def test_labelled_skipped_and_unopened_stay_apart(store):
    first, second, third = import_train_posts(store, 3)
    user, other = add_users(store, "ana", "ben")
    save_aspects(store, user, first)
    for _ in range(9):
        save_aspects(store, user, second, kind="skip")
    assert get_labels(store) == {"0": []}
    assert get_counts(store) == {"labelled": 1, "skipped": 1, "unlabelled": 1}
    assert lease_post_ids(store, user) == [third]
    assert lease_post_ids(store, other) == [second]
    assert list_recent_post_ids(store, "p", user, limit=2) == [second, first]


def test_people_get_different_posts_until_a_lease_ends(store, monkeypatch):
    ids = import_train_posts(store, 2)
    ana, ben, cleo = add_users(store, "ana", "ben", "cleo")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda user: lease_post_ids(store, user, 1), (ana, ben))
    assert sorted(first + second) == ids
    assert lease_post_ids(store, ana) == first
    assert lease_post_ids(store, ana, exclude=first) == lease_post_ids(store, cleo) == []

    with monkeypatch.context() as patch:
        patch.setattr(queue, "LEASE_SECONDS", 0)
        lease_post_ids(store, ana)
    assert lease_post_ids(store, cleo) == first
    assert save_aspects(store, ana, first[0]).state == "labelled"  # A late save is still stored.
    release_leases(store, ben)
    assert lease_post_ids(store, cleo) == second
    remove_user(store, "cleo")
    assert lease_post_ids(store, ben) == second


def test_a_second_annotator_sees_nothing_of_the_first(store):
    (post,) = import_train_posts(store, 1)
    update_project(store, "p", annotators_per_post=2)
    ana, ben, cleo = add_users(store, "ana", "ben", "cleo")
    assert save_aspects(store, ana, post, make_aspect()).state == "partial"
    assert lease_post_ids(store, ana) == []
    (task,) = lease_tasks(store, "p", ben)
    assert task.annotation is None
    assert open_task(store, post, ben).annotation is None
    with pytest.raises(UserError, match="Only a reviewer"):
        open_task(store, post, ben, review=True)
    assert lease_post_ids(store, cleo) == []
    save_aspects(store, ben, post, make_aspect(polarity="negative"))
    assert [item.post.annotator for item in iter_responses(store, "p")] == ["ana", "ben"]
    assert lease_post_ids(store, cleo) == []

    update_project(store, "p", annotators_per_post=3)
    assert lease_post_ids(store, cleo) == [post]


def test_eight_people_save_at_once(store):
    import_train_posts(store, 160)

    def annotate_posts(user):
        for _ in range(20):
            save_aspects(store, user, lease_post_ids(store, user, 1)[0], make_aspect())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(annotate_posts, add_users(store, *"abcdefgh")))
    assert get_counts(store) == {"labelled": 160}


WORKER = """
import pathlib, sys
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import find_user
from aspectlens.annotations.workflow.queue import lease_tasks
from aspectlens.annotations.workflow.responses import ResponseCreate, save_response
store = open_store(pathlib.Path(sys.argv[1]), sys.argv[2])
user = find_user(store, sys.argv[3])
tasks = lease_tasks(store, "p", user)
print(flush=True)
input()
while tasks:
    post_id = tasks[0].post_id
    save_response(store, user, ResponseCreate(key=str(post_id), post_id=post_id))
    tasks = lease_tasks(store, "p", user)
"""


def test_two_processes_share_one_queue(store, database_url):
    import_train_posts(store, 80)
    command = [sys.executable, "-c", WORKER, store.home, database_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    users = add_users(store, "ana", "ben")
    workers = [subprocess.Popen([*command, user.name], cwd=ROOT, **pipes) for user in users]
    for worker in workers:
        worker.stdout.readline()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda worker: worker.communicate("\n"), workers))
    assert [worker.returncode for worker in workers] == [0, 0]
    responses = [item.post for item in iter_responses(store, "p")]
    assert [post.id for post in responses] == [str(n) for n in range(80)]
    assert {post.annotator for post in responses} == {"ana", "ben"}


def test_queue_orders(store):
    ids = import_train_posts(store, 30)
    import_posts(store, "p", make_posts(10, 30, split="test"))
    test_ids = list_post_ids(store)[30:]
    user = get_local_user(store)

    def lease_all(order):
        update_project(store, "p", order=order)
        release_leases(store, user)
        return lease_post_ids(store, user, 50)

    assert lease_all("imported") == ids + test_ids
    shuffled = lease_all("random")
    assert shuffled != sorted(shuffled) == ids + test_ids

    save_priorities(store, get_project(store, "p"), {n: n / 100 for n in ids + test_ids})
    ranked = lease_all("informative")
    assert [n for n in ranked if n in ids] == ids[::-1]
    assert [n for n in ranked if n in test_ids] == [n for n in shuffled if n in test_ids]


def test_the_blind_ratio_hides_suggestions_of_dev_and_test_posts_only(store):
    for first, split in ((0, "train"), (5, "dev"), (25, "test")):
        rows = make_posts(
            5 if split == "train" else 20, first, aspects=[make_aspect()], split=split
        )
        import_posts(store, "p", rows, aspects_as="suggestions")

    def list_blind_splits():
        tasks = lease_tasks(store, "p", get_local_user(store), 50)
        assert all(task.blind == (task.suggestion is None) for task in tasks)
        return sorted(task.split for task in tasks if task.blind)

    assert list_blind_splits() == ["dev"] * 20 + ["test"] * 20
    update_project(store, "p", blind_share=0.5)
    assert 10 < len(list_blind_splits()) < 30
    update_project(store, "p", blind_share=0)
    assert list_blind_splits() == []
    assert get_labels(store) == {}
    with pytest.raises(UserError, match="shown without a suggestion"):
        update_project(store, "p", blind_share=2)


def test_the_first_account_releases_the_local_users_leases(store):
    post_ids = import_train_posts(store, 2)
    assert lease_post_ids(store, get_local_user(store)) == post_ids
    assert lease_post_ids(store, *add_users(store, "ana", role="admin")) == post_ids


def test_clearing_a_flag_returns_the_post_to_both_members_of_a_team(store):
    (post_id,) = import_train_posts(store, 1)
    update_project(store, "p", annotators_per_post=2)
    ana, reviewer = add_users(store, "ana", "rae", role="reviewer")
    for _ in range(2):
        save_aspects(store, ana, post_id, kind="flag")
        assert lease_post_ids(store, ana) == []
        save_aspects(store, reviewer, post_id, kind="unflag")
        assert lease_post_ids(store, ana) == lease_post_ids(store, reviewer) == [post_id]
