"""Who may call what: roles, the local token, and the owners of uploads and sessions."""

import json
import stat

import pytest
from gradio_client import Client
from playwright.sync_api import expect

from aspectlens.annotations.db.image_store import store_image
from aspectlens.annotations.workflow import accounts
from aspectlens.services.settings import Settings
from aspectlens.ui.examples import EXAMPLES
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import build_image_url, create_download
from aspectlens.ui.web.local_token import LocalToken
from tests.helpers import (
    TOKEN,
    WITHOUT_MODEL,
    Server,
    create_http_client,
    get_header_state,
    open_tab,
    wait_until,
)

PASSWORD = "correct horse"
ROLES = ("visitor", "annotator", "reviewer", "admin")
# Not read from the app, so that opening a handler to more roles fails a test.
MINIMUM_ROLE_BY_PAGE = {
    "shell": "visitor",
    "predict": "visitor",
    "analyse": "visitor",
    "compare": "visitor",
    "collection": "visitor",
    "annotate": "annotator",
    "review": "reviewer",
    "data": "admin",
    "models": "admin",
    "people": "admin",
}
MINIMUM_ROLE_BY_HANDLER = {
    "annotate_get_session": "visitor",
    "annotate_get_examples": "visitor",
    "annotate_predict_practice_span": "visitor",
    "annotate_download_corrections": "visitor",
    "annotate_save": "visitor",  # It refuses a visitor itself, so that the browser keeps the save.
    "collection_delete_saved": "annotator",
    "review_preview_erase": "admin",
    "review_erase_post": "admin",
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    env = WITHOUT_MODEL | {"ASPECTLENS_VISITOR_RATE": "100000"}
    server = Server(tmp_path_factory.mktemp("team") / "home", env=env).start()
    for role in reversed(ROLES[1:]):
        accounts.add_user(server.store, role, PASSWORD, role)
    yield server
    server.kill()


def create_client(team, role):
    return create_http_client(team, None if role == "visitor" else role, PASSWORD, token=None)


def get_role(client, **headers):
    return get_header_state(client, **headers)["role"]


def upload_file(client, name, content):
    (path,) = client.post("/gradio_api/upload", files={"files": (name, content)}).json()
    return {"path": path, "meta": {"_type": "gradio.FileData"}}


@pytest.mark.parametrize("role", ROLES)
def test_every_handler_checks_the_role(team, role):
    client = create_client(team, role)
    config = client.get("/config").json()
    values = {item["id"]: item["props"].get("value") for item in config["components"]}
    handlers = [handler for handler in config["dependencies"] if handler["backend_fn"]]
    assert len(handlers) > len(MINIMUM_ROLE_BY_PAGE)
    for handler in handlers:
        name = handler["api_name"]
        minimum = MINIMUM_ROLE_BY_HANDLER.get(name, MINIMUM_ROLE_BY_PAGE[name.split("_")[0]])
        body = {"data": [values.get(key) for key in handler["inputs"]], "event_data": {}}
        text = client.post(f"/gradio_api/run/{name}", json=body).text
        is_refused = "not signed in" in text or "role, which you lack" in text
        assert is_refused == (ROLES.index(role) < ROLES.index(minimum)), f"{name}: {text}"


def test_signing_in_and_out_changes_the_pages_and_the_header(page, team):
    open_tab(page, team, "analyse")
    tabs = page.locator("#pages > .tab-wrapper").get_by_role("tab")
    public_pages = ["Analyse", "Compare", "Collection", "Annotate"]
    expect(tabs).to_have_text(public_pages)
    expect(page.locator("#analyse-result")).to_contain_text("cannot be downloaded")

    page.get_by_role("button", name="Sign in").first.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("reviewer")
    for password in ("wrong password", PASSWORD):
        dialog.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        if password != PASSWORD:
            expect(dialog).to_contain_text("The name or the password is wrong")
    expect(tabs).to_have_text([*public_pages, "Review"])

    page.get_by_role("tab", name="Review").click()
    page.wait_for_url("**tab=review")
    other_page = page.context.new_page()
    other_page.goto(page.url)
    expect(other_page.locator("#page-review")).to_be_visible()
    other_page.get_by_role("button", name="Sign out").click()
    expect(other_page.locator("#page-analyse")).to_be_visible()
    expect(other_page.get_by_role("tab", name="Review")).to_have_count(0)

    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#header").get_by_role("button", name="Sign in")).to_be_visible()
    expect(page.locator("#header")).not_to_contain_text("reviewer")


def test_a_failed_download_is_logged_once(team):
    client = create_client(team, "visitor")
    response = client.post("/gradio_api/run/predict", json={"data": ["Fine tea", None]})
    assert "HF_HUB_OFFLINE is set" in response.text
    assert team.log_path.read_text().count("Error: The backbone") == 1


def test_a_session_is_invalid_after_logout_and_from_another_site(team):
    assert Client(team.url, auth=("admin", PASSWORD), verbose=False).config["username"] == "admin"
    client = create_client(team, "admin")
    assert get_role(client) == "admin"
    assert get_role(client, origin="https://example.org") == "visitor"
    copied_client = create_http_client(team, cookies=dict(client.cookies))
    client.post("/logout")
    assert get_role(copied_client) == "visitor"


def test_images_and_downloads_are_served_only_to_permitted_roles(team, monkeypatch):
    name = store_image(team.store, EXAMPLES[0].picture)
    monkeypatch.setenv("ASPECTLENS_HOME", str(team.home))
    download = create_download(Caller(accounts.find_user(team.store, "admin")), "a/b é.jsonl")
    download.path.write_text("labels")
    private_paths = [download.path, team.home / "aspectlens.db", next(team.home.rglob(name))]
    for role in ROLES:
        client = create_client(team, role)
        assert client.get(build_image_url(name)).status_code == (401 if role == "visitor" else 200)
        assert (client.get(download.url).text == "labels") == (role == "admin")
        assert client.get("pictures/..%2Faspectlens.db").is_client_error
        for path in private_paths:
            assert client.get(f"/gradio_api/file={path}").status_code == 403


def test_an_upload_is_readable_only_by_its_owner(team):
    clients = [create_client(team, role) for role in ("admin", "reviewer", *["visitor"] * 3)]
    for client in clients[-2:]:  # These two are browsers at one address.
        client.get("/")
    for owner in clients:
        upload = upload_file(owner, "posts.csv", b"text\nconfidential")
        for client in clients:
            file_response = client.get(f"/gradio_api/file={upload['path']}")
            assert ("confidential" in file_response.text) == (client is owner)
            call_response = client.post("/gradio_api/run/predict", json={"data": ["Tea", upload]})
            assert ("someone else's" in call_response.text) == (client is not owner)


def test_a_session_and_its_events_are_readable_only_by_their_owner(team):
    admin, visitor = create_client(team, "admin"), create_client(team, "visitor")
    body = {"data": ["Fine tea", None], "session_hash": "known-to-both"}
    event_id = admin.post("/gradio_api/call/predict", json=body).json()["event_id"]
    stream_url = "/gradio_api/queue/data?session_hash=known-to-both"
    assert visitor.get(f"/gradio_api/call/predict/{event_id}").status_code == 403
    with visitor.stream("GET", stream_url) as response:
        assert json.loads(next(response.iter_lines()).removeprefix("data:"))["session_not_found"]
    assert event_id in admin.get(stream_url).text


def test_an_expired_upload_is_reported(team):
    client = create_client(team, "visitor")
    upload = upload_file(client, "IMG_1.HEIC", b"content")
    next(team.home.rglob("IMG_1.HEIC")).unlink()
    response = client.post("/gradio_api/run/predict", json={"data": ["Tea", upload]})
    assert "upload has expired" in response.json()["error"]


def test_without_accounts_only_the_token_makes_an_admin(server):
    # A proxy's request can be identical to this client's: loopback, and no forwarding header.
    client = create_http_client(server, token=None)
    state = get_header_state(client)
    assert (state["role"], state["login_method"]) == ("visitor", "token")
    assert "`" not in state["notices"][0]
    assert get_role(create_http_client(server, token=TOKEN[:-1])) == "visitor"
    client.get("/?token=wrong")
    assert get_role(client) == "visitor"

    assert get_role(create_http_client(server)) == "admin"
    assert get_role(create_http_client(server, "local", TOKEN, token=None)) == "admin"
    wait_until(lambda: f"{server.url}/?token={TOKEN}" in server.log_path.read_text())
    assert client.get(f"/?token={TOKEN}&tab=data").headers["location"] == "./?tab=data"
    assert get_role(client, origin=server.url, **{"sec-fetch-site": "same-origin"}) == "admin"
    for headers in (
        {"origin": "https://example.org"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ):
        assert get_role(client, **headers) == "visitor", headers
    assert client.get("/").headers["content-security-policy"] == "frame-ancestors 'self'"


def test_the_token_is_ignored_once_an_account_exists(team):
    client = create_http_client(team)
    assert get_role(client) == "visitor"
    assert client.post("/login", data={"username": "local", "password": TOKEN}).status_code == 401


def test_the_token_file_is_private_and_survives_a_restart(home):
    home.mkdir()
    token = LocalToken.load(Settings.from_environment())
    assert LocalToken.load(Settings.from_environment()).value == token.value
    assert stat.S_IMODE((home / "token").stat().st_mode) == 0o600
    single_use_token = token.issue_single_use_token()
    assert [token.redeem(single_use_token) for _ in range(2)] == [True, False]
    assert not token.redeem("")


def test_unused_gradio_routes_are_disabled(server):
    client = create_http_client(server)
    for path in (
        f"/gradio_api/file={server.url}/health",
        "/gradio_api/runs",
        "/monitoring",
        "/gradio_api/deep_link?session_hash=a",
    ):
        assert client.get(path).status_code in (403, 404), path
    assert client.get("/config").json()["analytics_enabled"] is False
