"""/predict_batch, and the app launched inside another program."""

import os
import subprocess
import sys

import pytest
from gradio_client import Client, handle_file

from aspectlens.ui.examples import EXAMPLES
from tests.helpers import ROOT, TOKEN, WITHOUT_MODEL, create_http_client, find_free_port

TEXT = "The pasta was wonderful but the waiter was rude."


def test_a_batch_gives_the_same_records_as_single_calls(server):
    client = Client(server.url, auth=("local", TOKEN), verbose=False)
    example = EXAMPLES[0]
    image = handle_file(example.picture)
    posts = [TEXT, {"id": "7", "text": example.text, "picture": image, "stars": 4}, " "]
    first, second, third = client.predict(posts, api_name="/predict_batch")
    expected = client.predict(TEXT, api_name="/predict")
    assert [(a["text"], a["polarity"]) for a in first["aspects"]] == [
        (a["text"], a["polarity"]) for a in expected["aspects"]
    ]
    assert (second["id"], second["stars"], second["picture"]) == ("7", 4, example.picture.name)
    assert second["aspects"] and "warning" not in second
    assert "empty" in third["error"]

    span = {"start": 0, "end": 3}
    (given,) = client.predict(
        [{"text": TEXT, "aspects": [span]}], given=True, api_name="/predict_batch"
    )
    assert [aspect["text"] for aspect in given["aspects"]] == ["The"]


@pytest.mark.parametrize(
    ("posts", "expected"),
    [
        ("text", "must be a list"),
        ([TEXT, 3], "posts[1] is neither"),
        ([{"id": "1"}], "posts[0] is invalid: text"),
        ([{"text": TEXT, "picture": str(EXAMPLES[0].picture)}], "not an uploaded file"),
        ([{"text": TEXT, "picture": {"path": str(ROOT / "LICENSE")}}], "not an uploaded file"),
        (["a"] * 10_001, "over the limit of 10,000"),
        (["word " * 10_000] * 7, "Visitors may analyse 300,000 characters"),
    ],
)
def test_an_invalid_batch_is_refused_with_its_cause(server, posts, expected):
    body = {"data": [posts, "lens", None, False]}
    client = create_http_client(server, token=None)
    assert expected in client.post("/gradio_api/run/predict_batch", json=body).json()["error"]


LAUNCH_PROGRAM = """
import os, signal, sys, threading, httpx, gradio.queueing, pytest
from aspectlens.annotations.errors import UserError
from aspectlens.services.inference import predictor
from aspectlens.ui.server import launch
from tests.helpers import get_header_state

def get_state():
    return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), dict(os.environ)

port, started, release = int(sys.argv[1]), threading.Semaphore(0), threading.Event()
before = get_state()
with launch(port=port) as app:
    assert get_state()[:2] == before[:2]
    with pytest.raises(UserError, match="already serves"):
        launch(port=port)
    member, visitor = (httpx.Client(base_url=app.base_url, timeout=60) for _ in range(2))
    member.get(app.url)
    roles = [get_header_state(client)["role"] for client in (member, visitor)]
    assert roles == ["admin", "visitor"]

    # While more visitors' posts wait than the handler's concurrency limit, a member's is answered.
    def predict_one(post, *args, **options):
        if post.text == "slow":
            started.release()
            release.wait()
        return post

    predictor.predict_one, url = predict_one, "/gradio_api/call/predict"
    for _ in range(20):
        visitor.post(url, json={"data": ["slow", None]}).raise_for_status()
    assert started.acquire(timeout=60) and started.acquire(timeout=60)
    event_id = member.post(url, json={"data": ["fast", None]}).json()["event_id"]
    assert '"text": "fast"' in member.get(f"{url}/{event_id}").text
    assert not started.acquire(blocking=False), "visitors hold more than two model slots"
    release.set()
assert "GRADIO_TEMP_DIR" not in os.environ
with pytest.raises(httpx.TransportError):
    httpx.get(app.base_url)
sys.exit(7)
"""


def test_launch_serves_members_before_visitors_and_leaves_the_process_to_its_owner(home):
    command = [sys.executable, "-c", LAUNCH_PROGRAM, str(find_free_port())]
    env = os.environ | WITHOUT_MODEL
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 7, result.stderr
