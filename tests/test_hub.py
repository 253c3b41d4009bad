"""Downloading backbones, with the real hub client and a local HTTP server as the hub."""

import json
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import huggingface_hub.constants
import pytest

from aspectlens.annotations.errors import UserError
from aspectlens.models.encoders import hub
from tests.helpers import ROOT

PINNED_NAME = "FacebookAI/roberta-base"
MAIN_COMMIT = "1" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, filename = self.path.partition("/resolve/")[2].split("/", 1)
        self.server.requests.append((revision, filename))
        self.server.downloads_seen += hub.list_active_downloads()
        exists = filename in self.server.filenames
        self.send_response(self.server.status or (200 if exists else 404))
        self.send_header("x-repo-commit", MAIN_COMMIT if revision == "main" else revision)
        self.send_header("etag", sha1(filename.encode()).hexdigest())
        self.send_header("content-length", str(len(filename)))
        if not exists:
            self.send_header("x-error-code", "EntryNotFound")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.requests[-1][1].encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub_server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.requests, server.downloads_seen, server.status = [], [], None
        server.filenames = {"config.json", "model.safetensors", "tokenizer.json"}
        url = f"http://127.0.0.1:{server.server_port}"
        constants = huggingface_hub.constants
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hub.get_backbone_directory.cache_clear()
        yield server
        hub.get_backbone_directory.cache_clear()
        server.shutdown()


@pytest.mark.parametrize("name", [PINNED_NAME, "someone/encoder"])
def test_cached_weights_without_a_tokenizer_are_completed(hub_server, name, capsys):
    for filename in ("config.json", "model.safetensors"):
        hub.get_hub_file(name, filename)
    directory = hub.get_backbone_directory(name)
    assert (directory / "tokenizer.json").read_text() == "tokenizer.json"
    assert f"Downloading {name}/tokenizer.json" in capsys.readouterr().err

    hub_server.requests.clear()
    hub.get_backbone_directory.cache_clear()
    assert hub.get_backbone_directory(name) == directory
    assert hub_server.requests == []


def test_a_known_backbone_is_requested_at_its_pinned_revision(hub_server):
    hub.get_backbone_directory(PINNED_NAME)
    revisions = {revision for revision, _ in hub_server.requests}
    assert revisions == {hub.PINNED_REPOSITORIES[PINNED_NAME].revision}
    progress = hub_server.downloads_seen[-1]
    assert progress.received_bytes == progress.total_bytes == len("model.safetensors")
    assert hub.list_active_downloads() == []


def test_every_shipped_checkpoint_has_pinned_backbones():
    for path in ROOT.glob("models/checkpoints/*/config.json"):
        config = json.loads(path.read_text())
        switches = config["switches"]
        names = {value for key, value in (config | switches).items() if key.endswith("backbone")}
        assert names and names - {None} <= set(hub.PINNED_REPOSITORIES), path


def test_an_error_names_its_cause(hub_server, monkeypatch):
    hub_server.filenames.remove("model.safetensors")
    with pytest.raises(UserError, match=r"no model\.safetensors.*answered 404"):
        hub.get_backbone_directory("someone/encoder")
    with pytest.raises(UserError, match="neither a directory nor a valid repository name"):
        hub.get_backbone_directory("./no/such/directory")
    hub_server.status = 403
    with pytest.raises(UserError, match=r"answered 403.*HF_TOKEN"):
        hub.get_backbone_directory(PINNED_NAME)

    def raise_overflow(*_, **__):
        raise OverflowError("timeout is too large")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_overflow)
    with pytest.raises(UserError, match="OverflowError: timeout is too large") as raised:
        hub.get_backbone_directory(PINNED_NAME)
    assert "network" not in str(raised.value)
