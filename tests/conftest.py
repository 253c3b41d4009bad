import gc

import pytest
from playwright.sync_api import expect, sync_playwright

from aspectlens.ui.cli.main import GC_THRESHOLD
from tests.helpers import Server, add_token_cookie, require_program

TIMEOUT_MS = 60_000  # The first prediction waits for the model to load.

gc.set_threshold(GC_THRESHOLD)


@pytest.fixture
def home(tmp_path, monkeypatch):
    directory = tmp_path / "home"
    monkeypatch.setenv("ASPECTLENS_HOME", str(directory))
    monkeypatch.delenv("ASPECTLENS_DATABASE_URL", raising=False)
    return directory


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One app on loopback for all tests. Add no account to it, and use unique project names."""
    shared_server = Server(tmp_path_factory.mktemp("server") / "home").start()
    yield shared_server
    shared_server.kill()


@pytest.fixture
def start_server():
    servers = []

    def start(home, **options):
        servers.append(Server(home, **options))
        return servers[-1].start()

    yield start
    for started_server in servers:
        started_server.kill()


@pytest.fixture(scope="session")
def browser():
    chromium = require_program(
        "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    )
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page in a new profile that has the local token. An uncaught script error fails the test."""
    errors = []
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    add_token_cookie(context)
    context.set_default_timeout(TIMEOUT_MS)
    context.on("weberror", lambda event: errors.append(event.error.stack))
    yield context.new_page()
    context.close()
    assert not errors
