import shutil

import pytest

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import list_model_changes, set_model, update_project
from aspectlens.annotations.db.queries import iter_responses
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.annotations.workflow.agreement import compute_anchoring
from aspectlens.annotations.workflow.queue import lease_tasks, open_task
from aspectlens.annotations.workflow.review import find_likely_errors
from aspectlens.services.inference.predictor import predict
from aspectlens.services.informativeness import compute_informativeness
from aspectlens.services.model_store import find_model
from aspectlens.services.suggestions import SuggestionService
from tests.helpers import wait_until
from tests.store.helpers import (
    get_labels,
    import_train_posts,
    list_post_ids,
    make_aspect,
    save_aspects,
    write_image,
)

TEXTS = ["Messi was superb", "ok", "Thanks to Lena and Omar for a day in Lisbon", "I love Paris"]


@pytest.fixture
def store(sqlite_store, monkeypatch):
    monkeypatch.setenv("ASPECTLENS_INT8", "off")
    return sqlite_store


def test_suggestions_are_prefetched_and_again_after_a_promotion(store, tmp_path):
    rows = [Post(text=text, picture=write_image(tmp_path), split="train") for text in TEXTS[::3]]
    import_posts(store, "p", [*rows, Post(text="I hate London", split="test")])
    first, second, blind = list_post_ids(store)
    user, service = get_local_user(store), SuggestionService(store)
    service.run_once()
    shown = open_task(store, first, user).suggestion
    assert shown.model == "lens" and shown.annotation.aspects[0].attention
    assert get_labels(store) == {}
    save_aspects(store, user, first, make_aspect(), suggestion_id=shown.id)
    save_aspects(store, user, blind)
    assert compute_anchoring(store, "p").blind_posts == 1

    shutil.copytree(find_model("lens").directory, store.home / "models/tuned")
    set_model(store, "p", "tuned", "ana")
    service.start()
    wait_until(lambda: open_task(store, second, user).suggestion.model == "tuned")
    service.stop()
    set_model(store, "p", "lens")
    (task,) = SuggestionService(store).lease_tasks("p", user)  # Predicted on demand.
    assert (task.post_id, task.suggestion.model) == (second, "lens")
    assert [item.post.suggested_by for item in iter_responses(store, "p")] == ["lens", None]
    assert [item.previous for item in list_model_changes(store, "p")] == ["tuned", "lens"]


def test_the_most_informative_posts_come_first(store):
    import_posts(store, "p", [Post(text=text) for text in TEXTS], split="train")
    update_project(store, "p", order="informative")
    service = SuggestionService(store)
    assert service.run_once() and not service.run_once()
    ranked = sorted(
        predict(Post(text=text) for text in TEXTS), key=compute_informativeness, reverse=True
    )
    tasks = lease_tasks(store, "p", get_local_user(store), 4)
    assert [task.text for task in tasks] == [post.text for post in ranked]


def test_imported_labels_are_checked_on_request(store, monkeypatch):
    monkeypatch.setattr("aspectlens.annotations.workflow.review.MIN_ERROR_CONFIDENCE", 0.34)
    (right,) = predict([Post(text=TEXTS[0], split="train")])
    wrong = right.model_copy(deep=True)
    wrong.aspects[0].polarity = "negative" if right.aspects[0].polarity != "negative" else "neutral"
    right.id, wrong.id = "right", "wrong"
    import_posts(store, "p", [right, wrong], aspects_as="labels")
    service = SuggestionService(store)
    assert service.check_labels("p")
    service.run_once()
    assert not service.check_labels("p")
    assert [item.post.source_id for item in find_likely_errors(store, "p")] == ["wrong"]


def test_tasks_are_leased_while_the_model_fails(store):
    import_train_posts(store, 1)
    set_model(store, "p", "gone")
    service = SuggestionService(store)
    (task,) = service.lease_tasks("p", get_local_user(store))
    assert task.suggestion is None
    assert "'gone'" in service.error
    set_model(store, "p", "lens")
    service.run_once()
    assert service.error is None


def test_suggestions_follow_the_projects_scheme_and_categories(store):
    import_posts(store, "p", [Post(text="The waiter was rude.")], split="train")
    user, service = get_local_user(store), SuggestionService(store)
    categories = [{"name": "price"}, {"name": "staff", "description": "waiter, service"}]
    update_project(store, "p", categories=categories)
    for scheme, model in (
        ("general", "lens"),
        ("semeval", "lens-benchmarks"),
        (None, "lens-benchmarks"),
    ):
        update_project(store, "p", scheme=scheme)
        (task,) = service.lease_tasks("p", user)
        (aspect,) = task.suggestion.annotation.aspects
        assert (task.suggestion.model, aspect.text, aspect.category) == (model, "waiter", "staff")
