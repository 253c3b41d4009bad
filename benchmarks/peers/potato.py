"""Potato on its built-in server, with a span task."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page

from aspectlens.annotations.schema import POLARITIES, Post
from benchmarks.peers.environments import find_program
from benchmarks.peers.servers import run_server

CONFIG = {
    "annotation_task_name": "aspects",
    "task_dir": ".",
    "output_annotation_dir": "out/",
    "data_files": ["data.jsonl"],
    "item_properties": {"id_key": "id", "text_key": "text"},
    "user_config": {"allow_all_users": True, "users": []},
    "require_password": False,
    "assignment_strategy": "fixed_order",
    "pre_annotation": {"enabled": True, "field": "predictions"},
    "annotation_schemes": [
        {
            "annotation_type": "span",
            "name": "aspect",
            "description": "Aspects",
            "labels": POLARITIES,
        }
    ],
}


@contextmanager
def open_for_labelling(
    peers: Path, directory: Path, page: Page, posts: Sequence[Post]
) -> Iterator[None]:
    shutil.copytree(Path(posts[0].picture or "").parent, directory / "media")
    (directory / "config.yaml").write_text(json.dumps(CONFIG))  # JSON is YAML.
    with (directory / "data.jsonl").open("w") as file:
        for post in posts:
            spans = [
                {"start": a.start, "end": a.end, "label": a.polarity} for a in post.aspects or ()
            ]
            text = f'{post.text}<br><img src="/media/{post.id}.jpg" height="300">'
            print(
                json.dumps({"id": post.id, "text": text, "predictions": {"aspect": spans}}),
                file=file,
            )
    command = [
        find_program(peers, "potato", "potato"),
        "start",
        "config.yaml",
        "--host",
        "127.0.0.1",
    ]
    with run_server(command, directory, {}, "/") as url:
        page.goto(url)
        page.fill("input[name=email]", "benchmark")
        page.press("input[name=email]", "Enter")
        yield
