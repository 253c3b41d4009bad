"""Project settings, and the optional fields: opinions, types, implicit aspects and categories."""

import pytest

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import get_project, update_project
from aspectlens.annotations.db.queries import iter_labelled_posts
from aspectlens.annotations.db.store import ConflictError
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import ProjectSettings
from aspectlens.annotations.schema import AspectLabel, Post
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.annotations.workflow.agreement import compute_agreement
from aspectlens.annotations.workflow.queue import lease_tasks, open_task
from tests.store.helpers import add_users, get_counts, list_post_ids, save_aspects

TEXT = "The soup was cold. Never again."
SOUP = {"start": 4, "end": 8, "text": "soup", "polarity": "negative"}
COLD = {"start": 13, "end": 17, "text": "cold", "polarity": "negative"}
BOXES = [[0.1, 0.1, 0.4, 0.4], [0.5, 0.5, 0.9, 0.9]]
IMAGE_VALUES = {"box": BOXES[0], "boxes": BOXES, "pictured": True}
ASPECT = SOUP | IMAGE_VALUES | {"aspect_type": "term", "category": "food", "opinions": [COLD]}
IMPLICIT = {"start": 19, "end": 30, "text": "Never again", "polarity": "negative"}
ALL_FIELDS = {
    "label_opinions": True,
    "label_implicit_aspects": True,
    "categories": [{"name": "food", "description": "dishes and drinks"}, {"name": "staff"}],
}


def import_post(store, settings=None, **fields):
    import_posts(store, "p", [Post(id="1", text=TEXT, split="train", **fields)])
    update_project(store, "p", **settings or {})
    return list_post_ids(store)[0]


def get_label(store, index=0):
    record = list(iter_labelled_posts(store, "p"))[index].to_record()
    return record["aspects"], record.get("implicit_aspects")


def test_every_field_passes_through_a_save_and_reaches_a_retweet(store):
    assert ASPECT.keys() == AspectLabel.model_fields.keys()
    post_id = import_post(store, ALL_FIELDS)
    import_posts(store, "p", [Post(text=f"RT @a: {TEXT}")])
    user, implicit = get_local_user(store), [IMPLICIT | {"category": "staff"}]
    save_aspects(store, user, post_id, ASPECT, implicit_aspects=implicit)
    assert get_label(store) == ([ASPECT], implicit)
    record = open_task(store, post_id, user).annotation.to_record()
    assert record == {"aspects": [ASPECT], "implicit_aspects": implicit}
    (aspect,), (span,) = get_label(store, 1)
    assert (aspect["opinions"][0]["start"], aspect["boxes"], span["start"]) == (20, BOXES, 26)


def test_fields_that_are_not_labelled_are_neither_shown_nor_stored(sqlite_store):
    store = sqlite_store
    post_id = import_post(store, model="lens", aspects=[ASPECT], implicit_aspects=[IMPLICIT])
    user = get_local_user(store)
    (task,) = lease_tasks(store, "p", user)
    assert task.suggestion.annotation.to_record() == {"aspects": [SOUP | IMAGE_VALUES]}
    fields = {"implicit_aspects": [IMPLICIT], "suggestion_id": task.suggestion.id}
    save_aspects(store, user, post_id, ASPECT, **fields)
    assert get_label(store) == ([SOUP | IMAGE_VALUES], None)
    update_project(store, "p", **ALL_FIELDS)
    assert open_task(store, post_id, user).suggestion.annotation.aspects[0].opinions


def test_an_edit_keeps_the_imported_fields_that_it_does_not_label(sqlite_store):
    store = sqlite_store
    imported = SOUP | {"category": "FOOD", "opinions": [COLD | {"note": 1}]}
    post_id = import_post(store, aspects=[imported], implicit_aspects=[IMPLICIT])
    user = get_local_user(store)
    save_aspects(store, user, post_id, SOUP)
    assert get_label(store) == ([imported], [IMPLICIT])
    save_aspects(store, user, post_id, SOUP | {"polarity": "positive"})
    assert get_label(store)[0] == [SOUP | {"polarity": "positive", "category": "FOOD"}]
    update_project(store, "p", **ALL_FIELDS)
    save_aspects(store, user, post_id, SOUP | {"opinions": [COLD]}, implicit_aspects=[])
    assert get_label(store) == ([SOUP | {"opinions": [COLD | {"note": 1}]}], [])


def test_an_imported_suggestions_own_keys_survive_acceptance_and_a_moved_edge(sqlite_store):
    store = sqlite_store
    suggested = SOUP | {"topic": "menu", "category": "dish", "confidence": 0.5}
    import_posts(
        store, "p", [Post(text=TEXT, aspects=[suggested])], split="train", aspects_as="suggestions"
    )
    user = get_local_user(store)
    (task,) = lease_tasks(store, "p", user)
    expected_keys = {"topic": "menu", "source_category": "dish"}
    save_aspects(store, user, task.post_id, SOUP, suggestion_id=task.suggestion.id)
    assert get_label(store)[0] == [SOUP | expected_keys]
    moved = SOUP | {"start": 0, "text": "The soup"}
    save_aspects(store, user, task.post_id, moved, COLD)
    assert get_label(store)[0] == [moved | expected_keys, COLD]


@pytest.mark.parametrize(
    ("field", "aspect", "implicit", "score"),
    [
        ("aspect_type", ASPECT | {"aspect_type": "entity"}, [IMPLICIT], 0),
        ("opinions", ASPECT | {"opinions": [COLD, IMPLICIT]}, [IMPLICIT], 200 / 3),
        ("category", ASPECT | {"category": None}, [IMPLICIT], 50),
        ("implicit_aspects", ASPECT, [], 0),
    ],
)
def test_a_difference_is_a_dispute_while_its_field_is_labelled(
    sqlite_store, field, aspect, implicit, score
):
    store = sqlite_store
    post_id = import_post(store, ALL_FIELDS | {"annotators_per_post": 2})
    ana, ben = add_users(store, "ana", "ben")
    save_aspects(store, ana, post_id, ASPECT, implicit_aspects=[IMPLICIT])
    assert save_aspects(store, ben, post_id, aspect, implicit_aspects=implicit).state == "disputed"
    scores = {result.field: result.score for result in compute_agreement(store, "p").fields}
    assert scores.pop(field) == pytest.approx(score)
    assert list(scores.values()) == [100] * 3

    update_project(store, "p", label_opinions=False, label_implicit_aspects=False, categories=[])
    assert get_counts(store) == {"labelled": 1}
    # The answers still disagree, so neither version of the field counts as unanimous.
    (merged,), merged_implicit = get_label(store)
    assert (merged_implicit if field == "implicit_aspects" else merged.get(field)) is None


def test_an_answer_from_before_a_field_was_enabled_does_not_dispute_it(sqlite_store):
    store = sqlite_store
    post_id = import_post(store, {"annotators_per_post": 2})
    ana, ben = add_users(store, "ana", "ben")
    save_aspects(store, ana, post_id, SOUP)
    update_project(store, "p", **ALL_FIELDS)
    with pytest.raises(UserError, match="no category 'price'"):
        save_aspects(store, ben, post_id, SOUP | {"category": "price"})
    assert save_aspects(store, ben, post_id, ASPECT, implicit_aspects=[]).state == "labelled"
    assert get_label(store) == ([ASPECT], [])
    assert [result.score for result in compute_agreement(store, "p").fields] == [None] * 4


def test_two_settings_forms_merge_unless_they_change_the_same_field(store):
    import_post(store, ALL_FIELDS)
    base = get_project(store, "p").model_dump(include=set(ProjectSettings.model_fields))
    update_project(store, "p", base=base, **base | {"guidelines": "Mark dishes."})
    update_project(store, "p", base=base, **base | {"order": "random"})
    with pytest.raises(ConflictError, match="Guidelines"):
        update_project(store, "p", base=base, **base | {"guidelines": "Other.", "blind_share": 0})
    project = get_project(store, "p")
    assert (project.guidelines, project.order, project.blind_share) == ("Mark dishes.", "random", 1)
    assert project.categories[0].description == "dishes and drinks"


def test_invalid_settings_are_named_by_their_titles(sqlite_store):
    import_post(sqlite_store)
    with pytest.raises(UserError, match="People for each post: "):
        update_project(sqlite_store, "p", annotators_per_post=0)
    with pytest.raises(UserError, match="Categories: 'Food' is listed twice"):
        update_project(sqlite_store, "p", categories=[{"name": "food"}, {"name": " Food"}])


def test_default_guidelines_follow_the_scheme_and_the_fields():
    general, twitter = (ProjectSettings(scheme=scheme) for scheme in ("general", "twitter"))
    assert "ordinary noun only if" in general.effective_guidelines
    assert "no ordinary nouns" in twitter.effective_guidelines
    assert "implicit" not in general.effective_guidelines
    assert "implicit" in ProjectSettings(**ALL_FIELDS).effective_guidelines
    assert ProjectSettings(guidelines="Ours.").effective_guidelines == "Ours."
