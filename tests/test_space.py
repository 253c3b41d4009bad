"""The app as a Space runs it: with Spaces' variables and the real `spaces` package."""

import json
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from threading import Thread

import pytest
from huggingface_hub import SpaceCard

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.queries import iter_labelled_posts
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow import accounts
from aspectlens.annotations.workflow.queue import lease_tasks
from aspectlens.annotations.workflow.responses import ResponseCreate, save_response
from aspectlens.services.settings import Settings
from aspectlens.ui.examples import EXAMPLES
from aspectlens.ui.web.budget import MEGABYTE
from aspectlens.ui.web.hosting import Hosting
from aspectlens.ui.web.inference import get_zero_gpu_predictor
from deploy import space
from tests.helpers import WITHOUT_MODEL, Server, create_http_client, get_header_state, wait_until

PASSWORD = "from a secret"
# Without SYSTEM=spaces, with which Gradio opens a code-reloading port to the whole network.
SPACE_ENV = {"SPACE_ID": "owner/aspectlens", "ASPECTLENS_ADMIN_PASSWORD": PASSWORD}
# `spaces` needs these attributes on import, and a CPU-only build of PyTorch lacks them.
CPU_BUILD_PATCH = """
import torch
if not torch.version.cuda:
    torch.version.cuda, torch._C._cuda_init = "13.0", None
    torch.cuda._is_in_bad_fork = bool  # Returns False and, unlike the stub, can be pickled.
"""


class MockHubHandler(BaseHTTPRequestHandler):
    """The hub's API, and a ZeroGPU scheduler that refuses every request."""

    def do_GET(self):
        files = [{"type": "file", "path": "ui/removed.py", "size": 1, "oid": "0"}]
        self.send_json(200, files if "/tree/" in self.path else {})

    def do_POST(self):
        action = self.path.partition("?")[0].removesuffix("/main").rpartition("/")[2]
        body = self.server.bodies[action] = self.rfile.read(int(self.headers["content-length"]))
        url = f"{self.server.url}/spaces/owner/name"
        if action == "schedule":
            self.send_json(self.server.schedule_status, {"left": 0, "wait": 3600})
        elif action == "preupload":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            self.send_json(200, {"files": [file | mode for file in json.loads(body)["files"]]})
        else:
            self.send_json(200, {"url": url, "commitUrl": f"{url}/commit/0", "commitOid": "0"})

    def send_json(self, status, content):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.bodies, server.schedule_status = {}, 429
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def demo(tmp_path_factory, hub):
    """The staged directory on ZeroGPU, with no durable storage."""
    directory = tmp_path_factory.mktemp("space")
    space.stage(directory / "staged", "zerogpu")
    (directory / "sitecustomize.py").write_text(CPU_BUILD_PATCH)
    env = SPACE_ENV | {
        "PYTHONPATH": str(directory),
        "SPACES_ZERO_GPU": "true",
        "SPACES_ZERO_DEVICE_API_URL": hub.url,
        "ASPECTLENS_DEVICE": "cuda",
        "ASPECTLENS_UPLOAD_SECONDS": "3",
    }
    server = Server(directory / "home", env=env, source=directory / "staged").start()
    yield server
    server.kill()


def call_predict(client, text, image=None):
    call = client.post("/gradio_api/call/predict", json={"data": [text, image]})
    events = client.get(f"/gradio_api/call/predict/{call.json()['event_id']}").text
    return json.loads(events.rpartition("data: ")[2])[0]


@pytest.mark.parametrize("hardware", ["cpu", "zerogpu", "docker"])
def test_the_staged_directory_has_the_product_and_no_user_data(hardware, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    checkout = tmp_path / "checkout"
    space.stage(checkout, "docker")
    for name in (".env", "aspectlens.db", "annotations/labels.jsonl", "ui/assets/face.jpg"):
        (checkout / name).write_text("private")
    monkeypatch.setattr(space, "ROOT", checkout)
    staged = tmp_path / "staged"
    space.stage(staged, hardware)

    files = [path for path in staged.rglob("*") if path.is_file()]
    assert not [path for path in files if path.read_bytes() == b"private"]
    assert (staged / "models/checkpoints/lens/weights.safetensors").is_file()
    assert (staged / "docs/deployment.md").is_file()
    header = SpaceCard.load(staged / "README.md").data
    if hardware == "docker":
        assert (header.sdk, header.app_port) == ("docker", 7860)
        assert (staged / "deploy/install-requirements").is_file()
        return
    assert (header.sdk_version, header.python_version) == (version("gradio"), "3.12.12")
    lines = (staged / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==", 1) for line in lines if "==" in line)
    assert {"gradio", "torch", "httpcore2", "psycopg-binary"} <= set(pins)
    assert not {"pytest", "playwright", "triton"} & set(pins)
    assert (pins["torch"] == "2.11.0") == (hardware == "zerogpu")
    assert lines[-1].startswith("en_core_web_sm @ ")


def test_an_upload_creates_the_space_and_replaces_its_code(hub, tmp_path):
    env = {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path),
        "HF_TOKEN": "for-the-mock",
        "HF_HUB_DISABLE_XET": "1",
    }
    command = [sys.executable, "-m", "deploy.space", "upload", "owner/name", "--hardware=zerogpu"]
    subprocess.run(command, cwd=space.ROOT, env=env, check=True)
    created = json.loads(hub.bodies["create"])
    assert (created["sdk"], created["hardware"]) == ("gradio", "zero-a10g")
    lines = map(json.loads, hub.bodies["commit"].splitlines())
    changes = {line["value"].get("path"): line["key"] for line in lines}
    assert (changes["app.py"], changes["ui/removed.py"]) == ("file", "deletedFile")


def test_only_a_mounted_data_directory_is_durable(home, tmp_path, monkeypatch):
    monkeypatch.setenv("SPACE_ID", "owner/name")
    for directory, is_disabled in ((tmp_path, True), (Path("/"), False)):
        monkeypatch.setattr("aspectlens.ui.web.hosting.SPACE_VOLUME", directory)
        hosting = Hosting.from_settings(Settings.from_environment())
        assert bool(hosting.projects_disabled_reason) == is_disabled
        assert hosting.takes_snapshots != is_disabled


def test_zero_gpu_predicts_on_the_cpu_by_default(monkeypatch):
    import spaces  # noqa: F401  Imported without the variable, it does not patch PyTorch.

    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    monkeypatch.delenv("ASPECTLENS_DEVICE", raising=False)
    assert get_zero_gpu_predictor.__wrapped__() is None
    monkeypatch.setenv("ASPECTLENS_DEVICE", "cuda")
    assert get_zero_gpu_predictor.__wrapped__() is not None


@pytest.mark.parametrize("schedule_status", [429, 500])
def test_the_cpu_answers_when_the_scheduler_refuses_or_fails(demo, hub, schedule_status):
    hub.schedule_status = schedule_status
    hub.bodies.pop("schedule", None)
    text = "The pasta was wonderful but the waiter was rude."
    record = call_predict(create_http_client(demo), text)
    assert [aspect["text"] for aspect in record["aspects"]] == ["pasta", "waiter"]
    assert {"startup-report", "schedule"} <= set(hub.bodies)


def test_without_durable_storage_projects_are_disabled(demo):
    client = create_http_client(demo)
    assert "mount a storage bucket at /data" in get_header_state(client)["notices"][0]
    assert not accounts.has_accounts(demo.store)
    assert get_header_state(client)["role"] == "visitor"  # A Space has no local user.
    accounts.add_user(demo.store, "admin", PASSWORD, "admin")
    response = client.post("/login", data={"username": "admin", "password": PASSWORD})
    assert "mount a storage bucket at /data" in response.json()["error"]
    client.cookies["aspectlens_session"] = accounts.log_in(demo.store, "admin", PASSWORD)
    assert get_header_state(client)["role"] == "visitor"


def test_a_visitors_upload_expires_and_is_not_logged(demo):
    client = create_http_client(demo)
    call_predict(client, "Warm up")
    for content in (EXAMPLES[0].picture.read_bytes(), b"confidential, and not an image"):
        files = {"files": ("confidential.jpg", content)}
        (path,) = client.post("/gradio_api/upload", files=files).json()
        image = {"path": path, "meta": {"_type": "gradio.FileData"}}
        assert call_predict(client, "My confidential cat is lovely", image)["model"] == "lens"
    wait_until(lambda: not list(demo.home.glob("tmp/*/*")))
    for path in (demo.log_path, *demo.home.rglob("*")):
        assert path.is_dir() or b"confidential" not in path.read_bytes()


def test_labels_survive_an_erased_disk_and_limits_apply_only_to_visitors(
    start_server, home, tmp_path
):
    bucket = tmp_path / "bucket"
    bucket.mkdir()
    env = {"ASPECTLENS_DURABLE_FOLDER": str(bucket), "ASPECTLENS_VISITOR_RATE": "5"}
    server = start_server(home, env=SPACE_ENV | WITHOUT_MODEL | env)

    visitor, other_visitor = (
        create_http_client(server, headers={"x-forwarded-for": f"203.0.113.{index}"})
        for index in (1, 2)
    )
    url = "/gradio_api/run/shell_get_header_state"
    statuses = [visitor.post(url, json={"data": []}).status_code for _ in range(6)]
    assert statuses == [200] * 5 + [429]
    assert get_header_state(other_visitor)["role"] == "visitor"
    files = {"files": ("a.jpg", bytes(31 * MEGABYTE))}
    response = other_visitor.post("/gradio_api/upload", files=files)
    assert response.status_code == 413
    assert response.text == "Visitors may send 30 MB at most. Send less, or sign in."
    admin = create_http_client(server, "admin", PASSWORD, headers=visitor.headers)
    assert {get_header_state(admin)["role"] for _ in range(10)} == {"admin"}

    posts = [Post(text=f"Post {index}", picture=str(EXAMPLES[0].picture)) for index in range(5)]
    import_posts(server.store, "trip", posts)
    user = accounts.add_user(server.store, "annotator", PASSWORD)
    for task in lease_tasks(server.store, "trip", user, count=5):
        label = ResponseCreate(key=f"key-of-{task.post_id}", post_id=task.post_id, kind="label")
        save_response(server.store, user, label)
    server.stop()  # It writes a last snapshot.
    server.kill()
    shutil.rmtree(home)

    server.start()
    assert get_header_state(create_http_client(server, "annotator", PASSWORD))["notices"] == []
    restored = list(iter_labelled_posts(server.store, "trip"))
    assert [(post.text, post.aspects) for post in restored] == [(post.text, []) for post in posts]
    assert all(post.picture for post in restored)

    bucket.rename(tmp_path / "unmounted")
    bucket.touch()
    accounts.add_user(server.store, "another", PASSWORD)
    wait_until(lambda: get_header_state(admin)["notices"])


def test_a_port_in_use_is_a_one_line_error(server):
    command = [sys.executable, "app.py", "--port", str(server.port)]
    result = subprocess.run(command, cwd=space.ROOT, env=server.env, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Cannot listen on")
    assert "Traceback" not in result.stderr
