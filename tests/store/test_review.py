from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import event

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import get_project, update_project
from aspectlens.annotations.db.suggestions import save_suggestions
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.accounts import get_local_user, remove_user
from aspectlens.annotations.workflow.review import (
    find_likely_errors,
    find_posts,
    list_annotators,
    list_categories,
)
from tests.store.helpers import (
    add_users,
    import_train_posts,
    list_post_ids,
    make_aspect,
    make_posts,
    save_aspects,
)


def test_filters(store):
    import_train_posts(store, 4)
    import_posts(store, "p", [Post(id="xyz", text='100% CAFÉ [*] "a"')])
    import_posts(store, "other", make_posts(2))
    ids = list_post_ids(store)
    ana, rae = add_users(store, "ana", "rae", role="reviewer")
    save_aspects(store, ana, ids[0], make_aspect())
    save_aspects(store, ana, ids[0], make_aspect(polarity="negative"))
    save_aspects(store, rae, ids[1], make_aspect())
    save_aspects(store, ana, ids[2], kind="flag", comment="sarcasm?")
    assert list_post_ids(store, state="labelled") == ids[:2]
    assert list_post_ids(store, annotator="ana") == [ids[0], ids[2]]
    assert list_post_ids(store, polarity="positive") == [ids[1]]
    assert list_post_ids(store, text="NUMBER", polarity="negative", annotator="ana") == [ids[0]]
    assert list_post_ids(store, flagged=True) == [ids[2]]
    for text in ("café", "%", "*", "[*]", '] "a"', "xyz", "caf\0"):
        assert list_post_ids(store, text=text) == ids[4:]
    assert [post.post_id for post in find_posts(store, "p", after=ids[0], limit=2)] == ids[1:3]
    save_aspects(store, rae, ids[2], kind="unflag")
    assert list_post_ids(store, flagged=True) == []


def test_removed_users_and_the_local_user_are_listed_as_annotators(store):
    first, second = import_train_posts(store, 2)
    save_aspects(store, get_local_user(store), first)
    save_aspects(store, add_users(store, "ana", "idle")[0], second)
    remove_user(store, "ana")
    names = list_annotators(store, "p")
    assert {name: list_post_ids(store, annotator=name) for name in names} == {
        "ana": [second],
        "local": [first],
    }


def test_the_category_filter_follows_the_current_label(store):
    first, second = import_train_posts(store, 2, aspects=[make_aspect(category="FOOD#TASTE")])
    update_project(store, "p", categories=[{"name": "staff"}, {"name": "price"}])
    user = get_local_user(store)
    assert list_categories(store, "p") == ["staff", "price", "FOOD#TASTE"]
    implicit = [{"start": 5, "end": 11, "polarity": "negative", "category": "price"}]
    update_project(store, "p", label_implicit_aspects=True)
    save_aspects(store, user, first, make_aspect(category="staff"), implicit_aspects=implicit)
    assert list_post_ids(store, category="FOOD#TASTE") == [second]
    assert list_post_ids(store, category="price", annotator="local", text="post") == [first]
    save_aspects(store, user, first, make_aspect(), implicit_aspects=[])
    assert list_post_ids(store, category="staff") == []


def test_search_equals_a_substring_scan(store):
    texts = [f"{n:b} É{n % 7}é a%b_{n % 3}" for n in range(400)]
    import_posts(store, "p", [Post(text=text) for text in texts])
    ids = list_post_ids(store)

    @settings(
        derandomize=True, max_examples=25, deadline=None, suppress_health_check=[*HealthCheck]
    )
    @given(st.sampled_from(texts), st.integers(0, 12), st.integers(2, 9), st.sampled_from(ids))
    def check_query(text, start, length, after):
        query = text[start : start + length].swapcase().strip() or "absent"
        expected = [
            post_id
            for post_id, candidate in zip(ids, texts, strict=True)
            if post_id > after and query.lower() in candidate.lower()
        ]
        posts = find_posts(store, "p", text=query, after=after, limit=150)
        assert [post.post_id for post in posts] == expected[:150]

    check_query()


def test_a_search_miss_does_not_scan_the_posts(sqlite_store):
    steps = []

    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(1), 1)

    def measure_miss(post_count):
        import_posts(sqlite_store, "p", make_posts(post_count))
        find_posts(sqlite_store, "p", text="absent")  # Prepares the statements.
        event.listen(sqlite_store.engine, "checkout", count_steps)
        steps.clear()
        assert find_posts(sqlite_store, "p", text="number absent") == []
        event.remove(sqlite_store.engine, "checkout", count_steps)
        sqlite_store.engine.dispose()
        return len(steps)

    assert measure_miss(10) * 2 > measure_miss(1000)


def test_likely_errors_are_confident_contradictions_outside_the_blind_posts(store):
    import_train_posts(store, 4, aspects=[make_aspect()])
    import_posts(store, "p", make_posts(1, 4, aspects=[make_aspect()], split="test"))
    ids = list_post_ids(store)
    polarities = ("negative", "negative", "positive", "neutral", "neutral")
    predictions = {
        post_id: Post(
            text="post", model="m", aspects=[make_aspect(0, 4, name, probabilities={name: value})]
        )
        for post_id, name, value in zip(ids, polarities, (0.8, 0.5, 1, 0.9, 1), strict=True)
    }
    save_suggestions(store, get_project(store, "p"), predictions)
    assert [error.post.post_id for error in find_likely_errors(store, "p")] == [ids[3], ids[0]]
    save_aspects(store, get_local_user(store), ids[3], make_aspect(), kind="decision")
    assert [error.confidence for error in find_likely_errors(store, "p")] == [0.8]
