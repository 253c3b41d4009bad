"""The editor's handlers over HTTP, with valid and malformed payloads, and the serializer."""

import json

import pytest

from aspectlens.annotations.db.projects import get_project
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.accounts import list_users
from aspectlens.ui.web.serializers import serialize_post
from tests.editor.editor_page import PASSWORD, ProjectFixture, build_suggested_post
from tests.helpers import create_http_client

USERS_BY_PRIVILEGE = [None, "first", "reviewer", "admin"]
TEXT = "the unreleased tea"


@pytest.fixture(scope="module")
def clients(team):
    return {name: create_http_client(team, name, PASSWORD) for name in USERS_BY_PRIVILEGE}


@pytest.fixture
def project(team, request):
    post = build_suggested_post(TEXT, ("tea", "neutral", 1))
    return ProjectFixture(team, request.node.name).add_posts(post)


def call_handler(client, endpoint, payload):
    reply = client.post(f"/gradio_api/run/{endpoint}", json={"data": [payload]}).json()
    return reply["data"][0] if "data" in reply else {"refused": reply["error"]}


def build_requests(project, user):
    """Each endpoint, a valid payload, and the least privileged user who may send it."""
    (post_id,) = project.get_post_ids()
    scope, post = {"project": project.project}, {"post_id": post_id}
    save = post | {"key": f"{project.project} {user}", "user": user or "first", "text": TEXT}
    decision = save | {"key": f"decide {save['key']}", "kind": "decision"}
    correction = {"text": "my tea", "aspects": [], "implicit_aspects": [], "model": "lens"}
    account = {"name": "newcomer"}
    return [
        ("annotate_download_corrections", {"records": [{"text": "tea", "aspects": []}]}, None),
        ("annotate_lease_posts", scope | {"held_ids": [], "count": 1}, "first"),
        ("annotate_save", save, "first"),
        ("annotate_get_previous_post", scope | {"held_ids": []}, "first"),
        ("annotate_get_posts", {"post_ids": [post_id]}, "first"),
        ("annotate_add_correction", correction, "first"),
        ("annotate_get_posts", {"post_ids": [post_id], "review": True}, "reviewer"),
        ("annotate_save", decision, "reviewer"),
        ("review_get_session", {}, "reviewer"),
        ("review_search_posts", scope | {"text": "tea", "category": "drinks"}, "reviewer"),
        ("review_list_likely_errors", scope, "reviewer"),
        ("review_get_post", post, "reviewer"),
        ("review_preview_erase", post, "admin"),
        ("review_erase_post", post, "admin"),
        ("data_get_settings", scope, "admin"),
        ("data_save_settings", scope | {"changes": {}}, "admin"),
        ("people_list_users", {}, "admin"),
        ("people_add_user", account | {"password": PASSWORD, "role": "annotator"}, "admin"),
        ("people_set_role", account | {"role": "admin"}, "admin"),
        ("people_set_password", account | {"password": "another password"}, "admin"),
        ("people_remove_user", account, "admin"),
    ]


def get_valid_payload(project, endpoint):
    return next(body for name, body, _ in build_requests(project, "first") if name == endpoint)


@pytest.mark.parametrize("user", USERS_BY_PRIVILEGE)
def test_a_valid_request_needs_the_right_role(clients, project, user):
    for endpoint, payload, least_user in build_requests(project, user):
        reply = call_handler(clients[user], endpoint, payload)
        is_allowed = USERS_BY_PRIVILEGE.index(user) >= USERS_BY_PRIVILEGE.index(least_user)
        assert ("refused" not in reply) == is_allowed, (endpoint, reply)
    assert call_handler(clients[None], "annotate_get_session", {})["user"] is None


def test_a_malformed_request_is_refused_with_a_reason(clients, project, team):
    users = list_users(team.store)
    for endpoint, payload, _ in build_requests(project, "admin"):
        malformed = [None, [], *(payload | {field: {"wrong": "type"}} for field in payload)]
        if "post_id" in payload:
            malformed += [payload | {"post_id": 10**30}, payload | {"post_id": -1}]
        for body in malformed:
            assert call_handler(clients["admin"], endpoint, body)["refused"], (endpoint, body)
    assert project.get_histories() == [[]]
    assert list_users(team.store) == users


@pytest.mark.parametrize(
    ("endpoint", "fields", "reason"),
    [
        ("annotate_save", {"aspects": [{"start": 0, "end": 99}]}, "outside its text"),
        ("annotate_save", {"aspects": [{"start": 0, "end": 3, "box": [0, 0, 2, 1]}]}, "box"),
        ("annotate_save", {"text": "a post from before a restore"}, "no longer in this database"),
        ("annotate_save", {"user": "second"}, "not signed in as"),
        ("annotate_add_correction", {"picture": "pictures/any.jpg"}, "data: URL"),
        ("annotate_add_correction", {"text": "  "}, "The text is empty"),
    ],
)
def test_an_invalid_value_is_not_stored(clients, project, endpoint, fields, reason):
    payload = get_valid_payload(project, endpoint) | fields
    assert reason in call_handler(clients["first"], endpoint, payload)["refused"]
    assert project.get_histories() == [[]]


def test_a_blind_post_has_no_suggestion_and_no_prediction(clients, team):
    post = build_suggested_post(TEXT, ("tea", "neutral", 1), split="test")
    project = ProjectFixture(team, "blind").add_posts(post)
    payload = get_valid_payload(project, "annotate_lease_posts")
    (task,) = call_handler(clients["first"], "annotate_lease_posts", payload)["posts"]
    assert task["suggestion"] is None
    span = {"post_id": task["id"], "start": 0, "end": 3}
    reply = call_handler(clients["first"], "annotate_predict_span", span)
    assert "used to score it" in reply["refused"]


def test_a_post_that_no_longer_exists_is_left_out(clients, project):
    (post_id,) = project.get_post_ids()
    reply = call_handler(clients["first"], "annotate_get_posts", {"post_ids": [10**9, post_id]})
    assert [post["text"] for post in reply["posts"]] == [TEXT]


def test_the_corrections_project_labels_what_the_model_predicted(clients, project, team):
    payload = get_valid_payload(project, "annotate_add_correction")
    post = call_handler(clients["first"], "annotate_add_correction", payload)["post"]
    assert post["config"]["fields"] == ["aspect_type", "opinions", "implicit_aspects"]
    assert get_project(team.store, "corrections").label_opinions


def test_the_serializer_keeps_every_declared_field_and_no_other_key():
    span = {"start": 0, "end": 3, "text": "tea", "polarity": "neutral"}
    boxes = [[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]
    fields = {"aspect_type": "term", "category": "drinks", "box": boxes[0], "boxes": boxes}
    fields |= {"confidence": 0.5, "attention": {"grid": [[1]], "in_picture": 1}}

    def build_record(own_keys):
        aspect = span | fields | own_keys | {"opinions": [span | own_keys]}
        return {
            "text": "tea",
            "aspects": [aspect],
            "implicit_aspects": [span | own_keys],
        } | own_keys

    post = Post(picture="/private/tea.jpg", **build_record({"file": {"path": "notes.txt"}}))
    expected = build_record({}) | {"picture": "pictures/tea.jpg", "complete": True}
    assert json.loads(json.dumps(serialize_post(post, "pictures/tea.jpg"))) == expected
