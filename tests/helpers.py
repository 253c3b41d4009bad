"""What the tests share besides fixtures: a real server, and clients for it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path

import httpx
import pytest

from aspectlens.annotations.startup import open_store
from aspectlens.services.settings import Settings
from aspectlens.ui.web.local_token import LocalToken

ROOT = Path(__file__).parents[1]
TOKEN = "the-token-of-every-test-server"
# For a server that needs no model: it finds no backbone, so it loads none.
WITHOUT_MODEL = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull, "ASPECTLENS_INT8": "off"}


def require_program(*names):
    """The path of the first of these programs that is installed. Skips, but fails in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    message = f"{names[0]} is not installed"
    return pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return result


class Server:
    """`aspectlens serve` in a subprocess. It keeps its port across restarts."""

    def __init__(self, home, host="127.0.0.1", env=None, source=ROOT):
        self.home = Path(home)
        self.source = source
        self.host = host
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = self.home.with_name(f"{self.home.name}-{self.port}.log")
        self.env = os.environ | {
            "ASPECTLENS_HOME": str(home),
            "ASPECTLENS_DATABASE_URL": "",
            "ASPECTLENS_TOKEN": TOKEN,
            **(env or {}),
        }
        self.settings = Settings(home=self.home, database_url=self.env["ASPECTLENS_DATABASE_URL"])

    def start(self):
        command = [sys.executable, "app.py", "--host", self.host, "--port", str(self.port)]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.source,
                env=self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(self._is_healthy, timeout=300)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_healthy(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            # A socket first: creating an HTTP client for each poll takes CPU time from the server.
            socket.create_connection(("127.0.0.1", self.port)).close()
            return httpx.get(f"{self.url}/health").is_success
        except (ConnectionError, httpx.TransportError):
            return False

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log_path.read_text()

    def kill(self):
        """Send SIGKILL to the server and to the processes that it started."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        if "store" in self.__dict__:
            self.__dict__.pop("store").close()

    @cached_property
    def store(self):
        return open_store(self.home, self.settings.database_url)

    def run_cli(self, *arguments, **options):
        """Run an `aspectlens` command on this server's data, and return its standard output."""
        command = [sys.executable, "-m", "aspectlens", *map(str, arguments)]
        result = subprocess.run(
            command, cwd=ROOT, env=self.env, capture_output=True, text=True, **options
        )
        assert result.returncode == 0, result.stderr
        return result.stdout


def create_http_client(server, name=None, password=None, token=TOKEN, **options):
    """An HTTP client, signed in as `name` if given. `token` counts only while no account exists."""
    client = httpx.Client(base_url=server.url, timeout=90, **options)
    if token:
        client.headers["authorization"] = f"Bearer {token}"
    if name:
        client.post("/login", data={"username": name, "password": password}).raise_for_status()
    return client


def get_header_state(client, **headers):
    """What the page's header shows to this client: its name, role and notices."""
    url = "/gradio_api/run/shell_get_header_state"
    return client.post(url, json={"data": []}, headers=headers).json()["data"][0]


def add_token_cookie(context):
    """Make a browser context the local user of every test server that has no account."""
    token = LocalToken(TOKEN)
    cookie = {"name": token.cookie_name, "value": token.cookie_value, "url": "http://127.0.0.1"}
    context.add_cookies([cookie])


def open_tab(page, server, name, as_visitor=False):
    if as_visitor:
        page.context.clear_cookies()
    else:
        add_token_cookie(page.context)
    page.goto(f"{server.url}/?tab={name}")
    page.locator(f"#page-{name}").wait_for()
    page.locator("#header [data-role]").wait_for(state="attached")


def sign_in(page, server, name, password):
    form = {"username": name, "password": password}
    response = page.request.post(f"{server.url}/login", form=form)
    assert response.ok, response.text()
