"""The next post, a save and the Review list, in a small project and in a large one."""

import random
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import typer

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import update_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.project import ORDERS
from aspectlens.annotations.schema import POLARITIES, Aspect, Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.annotations.workflow.progress import get_state_counts
from aspectlens.annotations.workflow.queue import lease_tasks
from aspectlens.annotations.workflow.responses import ResponseCreate, save_response
from aspectlens.annotations.workflow.review import find_posts
from tests.store.postgres import run_postgres

PROJECT = "scale"
FILTERS: dict[str, dict[str, Any]] = {
    "no filter": {},
    "by state": {"state": "labelled"},
    "by annotator": {"annotator": "local"},
    "by polarity": {"polarity": "negative"},
    "by category": {"category": "category3"},
    "flagged": {"flagged": True},
    "a common word": {"text": "word7 "},
    "a word in no post": {"text": "absent"},
    "a miss with a common prefix": {"text": "word1x"},
}


def generate_posts(count: int) -> Iterator[Post]:
    """Posts of 16 words. Half come labelled, and the others with a suggestion."""
    generator = random.Random(0)
    words = [f"word{number}" for number in range(200)]
    for number in range(count):
        yield Post(
            id=str(number),
            text=" ".join(generator.choices(words, k=16)),
            aspects=[
                Aspect(
                    start=0,
                    end=4,
                    polarity=generator.choice(POLARITIES),
                    category=f"category{number % 7}",
                )
            ],
            model="lens" if number % 2 else None,
        )


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def measure(self, operation: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[operation].append(time.perf_counter() - start)


def annotate_one_post(store: Store, stopwatch: Stopwatch, order: str) -> None:
    user = get_local_user(store)
    with stopwatch.measure(f"Next post, {order} order"):
        (task,) = lease_tasks(store, PROJECT, user, 1)
    aspects = [Aspect(start=0, end=4, polarity="positive")]
    with stopwatch.measure("Save, with progress"):
        save_response(
            store, user, ResponseCreate(key=uuid.uuid4().hex, post_id=task.post_id, aspects=aspects)
        )
        get_state_counts(store, PROJECT)
    save_response(
        store, user, ResponseCreate(key=uuid.uuid4().hex, post_id=task.post_id, kind="flag")
    )


def main(
    small: int = 2_000,
    large: int = 200_000,
    rounds: int = 50,
    small_url: str = "",
    large_url: str = "",
    postgres: bool = False,
) -> None:
    """SQLite by default. Each URL names an empty database; --postgres starts a temporary server."""
    with TemporaryDirectory() as directory, ExitStack() as stack:
        if postgres:
            server = stack.enter_context(run_postgres())
            small_url, large_url = server.create_database_url(), server.create_database_url()
        stores = []
        for count, url in ((small, small_url), (large, large_url)):
            store = stack.enter_context(open_store(Path(directory, uuid.uuid4().hex), url))
            start = time.perf_counter()
            import_posts(store, PROJECT, generate_posts(count))
            typer.echo(
                f"Generated and imported {count:,} posts: {time.perf_counter() - start:.1f} s",
                err=True,
            )
            stores.append((store, Stopwatch()))
        # The two stores alternate, so that other load on the machine affects both.
        for order in ORDERS:
            for store, _ in stores:
                update_project(store, PROJECT, order=order)
            for store, stopwatch in stores * rounds:
                annotate_one_post(store, stopwatch, order)
        for title, filters in FILTERS.items():
            for store, stopwatch in stores * max(rounds // 3, 1):
                with stopwatch.measure(f"Review list, {title}"):
                    find_posts(store, PROJECT, **filters)

    print(f"| Median | {small:,} posts | {large:,} posts | Ratio |\n|---|---|---|---|")
    for operation in sorted(stores[0][1].seconds):
        small_ms, large_ms = (
            median(stopwatch.seconds[operation]) * 1000 for _, stopwatch in stores
        )
        print(
            f"| {operation} | {small_ms:.1f} ms | {large_ms:.1f} ms | {large_ms / small_ms:.2f} |"
        )


if __name__ == "__main__":
    typer.run(main)
