"""`export --to-hub`, against a local server that implements the Hub endpoints which it calls."""

import base64
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.errors import UserError
from aspectlens.services.hub_export import publish_project
from tests.formats.helpers import get_terms, make_post, read_file
from tests.helpers import ROOT

REPO_ID = "ada/reviews"
TOKEN = "hf_not_a_real_token"


class FakeHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), FakeHubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_private = None  # None until the repository exists.
        self.files = {}

    def handle_call(self, path, body):
        repo_url = f"{self.url}/datasets/{REPO_ID}"
        if path == "/api/repos/create":
            if self.is_private is not None:
                return 409, {"error": "exists", "url": repo_url}
            request = json.loads(body)
            self.is_private = request.get("private") or request.get("visibility") == "private"
            return 200, {"url": repo_url}
        match path.removeprefix(f"/api/datasets/{REPO_ID}"):
            case "":
                return 200, {"id": REPO_ID, "private": self.is_private}
            case "/api/validate-yaml":
                return 200, {}
            case "/tree/main":
                return 200, [{"type": "file", "path": x, "size": 1, "oid": "0"} for x in self.files]
            case "/preupload/main":
                mode = {"uploadMode": "regular", "shouldIgnore": False}
                return 200, {"files": [item | mode for item in json.loads(body)["files"]]}
            case "/commit/main":
                for operation in map(json.loads, body.splitlines()):
                    value = operation["value"]
                    if operation["key"] == "file":
                        self.files[value["path"]] = base64.b64decode(value["content"])
                    elif operation["key"] == "deletedFile":
                        del self.files[value["path"]]
                return 200, {"commitUrl": f"{repo_url}/commit/abc", "commitOid": "abc"}
        return 404, {"error": "not found"}


class FakeHubHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 401, {"error": "invalid token"}
        if self.headers.get("Authorization") == f"Bearer {TOKEN}":
            status, reply = self.server.handle_call(self.path.partition("?")[0], body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with FakeHub() as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_export(hub, store, tmp_path):
    posts = [make_post("tea", (0, 3, "positive"), split="train"), make_post("jam", split="dev")]
    import_posts(store, "p", posts)

    def run(token=TOKEN):
        # The client reads its endpoint at import, hence a process of its own.
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HOME": str(tmp_path / "hf")}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        arguments = ["-m", "aspectlens", "export", "--project", "p", "--to-hub", REPO_ID]
        return subprocess.run(
            [sys.executable, *arguments], env=env, cwd=ROOT, capture_output=True, text=True
        )

    return run


def test_a_private_data_set_gets_splits_and_a_card(hub, run_export, write_file):
    hub.files = {"test.parquet": b"of an earlier export", "notes.txt": b"the user's own"}
    process = run_export()
    assert process.returncode == 0, process.stderr
    assert hub.is_private
    assert sorted(hub.files) == ["README.md", "dev.parquet", "notes.txt", "train.parquet"]
    assert b"split: validation\n    path: dev.parquet" in hub.files["README.md"]
    (post,) = read_file(write_file("a.parquet", hub.files["train.parquet"]))
    assert get_terms(post) == [("tea", "positive")]


def test_nothing_is_uploaded_to_a_public_data_set(hub, run_export):
    hub.is_private = False
    process = run_export()
    assert (process.returncode, hub.files) == (1, {})
    assert "is public" in process.stderr


def test_a_refused_token_is_a_one_line_error(run_export):
    process = run_export(token="hf_another")
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "write access" in process.stderr


@pytest.mark.parametrize("repo_id", ["reviews", "a/b/c", "a/b c"])
def test_a_name_is_validated_before_any_request(store, repo_id):
    with pytest.raises(UserError, match="--to-hub OWNER/NAME"):
        publish_project(store, "p", repo_id)
