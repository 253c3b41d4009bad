"""Label Studio on its built-in server and SQLite, with a project for aspects."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from playwright.sync_api import Page

from aspectlens.annotations.schema import POLARITIES, Post
from benchmarks.peers.environments import find_program
from benchmarks.peers.servers import run_server

# For a throwaway server that only this benchmark's network namespace can reach.
USER, PASSWORD, TOKEN = "benchmark@example.com", "only-a-benchmark", "0" * 40
_LABELS = "".join(
    f'<Label value="{polarity}" hotkey="{key}"/>' for key, polarity in enumerate(POLARITIES, 1)
)
TEXT_VIEW = (
    f'<Labels name="aspect" toName="text">{_LABELS}</Labels><Text name="text" value="$text"/>'
)
IMAGE_VIEW = '<Image name="img" value="$image" maxHeight="300px"/>'


@contextmanager
def run_label_studio(peers: Path, temp_directory: Path) -> Iterator[httpx.Client]:
    """A client of a server with no project. It may serve the images under `temp_directory`."""
    initial_data = peers.absolute() / "label-studio-data"
    if not initial_data.exists():  # Its first start spends half a minute on migrations.
        with _run_on_directory(peers, temp_directory, temp_directory / "first-start"):
            pass
        shutil.copytree(temp_directory / "first-start", initial_data)
    with (
        _run_on_directory(
            peers, temp_directory, shutil.copytree(initial_data, temp_directory / "label-studio")
        ) as url,
        httpx.Client(base_url=url, headers={"Authorization": f"Token {TOKEN}"}, timeout=600) as api,
    ):
        yield api


def create_project(api: httpx.Client, view: str) -> int:
    project = {"title": "Aspects", "label_config": f"<View>{view}</View>"}
    return _post(api, "/api/projects", project | {"show_collab_predictions": True})["id"]


def import_tasks(api: httpx.Client, project: int, tasks: list[dict[str, Any]]) -> None:
    _post(api, f"/api/projects/{project}/import", tasks)


def export_tasks(api: httpx.Client, project: int) -> list[dict[str, Any]]:
    return api.get(f"/api/projects/{project}/export?exportType=JSON").raise_for_status().json()


def build_result(post: Post) -> list[dict[str, Any]]:
    return [
        {
            "from_name": "aspect",
            "to_name": "text",
            "type": "labels",
            "value": aspect.model_dump(include={"start", "end", "text"})
            | {"labels": [aspect.polarity]},
        }
        for aspect in post.aspects or ()
    ]


def open_for_labelling(api: httpx.Client, page: Page, posts: Sequence[Post]) -> None:
    project = create_project(api, TEXT_VIEW + IMAGE_VIEW)
    image_directory = Path(posts[0].picture or "").parent
    storage = {"project": project, "title": "Pictures", "path": str(image_directory)}
    _post(api, "/api/storages/localfiles", storage)
    tasks = [
        {
            "data": {
                "text": post.text,
                "image": f"/data/local-files/?d={image_directory.name}/{post.id}.jpg",
            },
            "predictions": [{"model_version": "given", "result": build_result(post)}],
        }
        for post in posts
    ]
    import_tasks(api, project, tasks)
    api.patch(f"/api/projects/{project}", json={"model_version": "given"}).raise_for_status()
    # These make its server call external hosts. Playwright's own `route` would turn the cache off.
    browser = page.context.new_cdp_session(page)
    browser.send("Network.enable")
    browser.send("Network.setBlockedURLs", {"urls": ["*heidi-tips*", "*/__lsa/*"]})
    page.goto(str(api.base_url.join("/user/login/")))
    page.fill("#email", USER)
    page.fill("#password", PASSWORD)
    page.press("#password", "Enter")
    page.wait_for_url(lambda url: "login" not in url)
    page.goto(str(api.base_url.join(f"/projects/{project}/data?labeling=1")))


@contextmanager
def _run_on_directory(peers: Path, image_root: Path, directory: Path) -> Iterator[str]:
    directory.mkdir(exist_ok=True)
    env = {
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(image_root),
        "LABEL_STUDIO_BASE_DATA_DIR": str(directory),
    }
    start = [find_program(peers, "label-studio", "label-studio"), "start", "--no-browser"]
    location = ["--internal-host", "127.0.0.1", "--data-dir", str(directory)]
    user = ["--username", USER, "--password", PASSWORD, "--user-token", TOKEN]
    with run_server(
        [*start, *location, *user, "--enable-legacy-api-token"], directory, env, "/health"
    ) as url:
        yield url


def _post(api: httpx.Client, path: str, body: Any) -> Any:
    return api.post(path, json=body).raise_for_status().json()
