"""Annotators save over HTTP and imports run, while the server and the importer are killed.

Reports lost or duplicated saves and incomplete imports. The exit status is 1 if there are any.
"""

import multiprocessing
import random
import threading
import uuid
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import typer
from sqlalchemy import func, select

from aspectlens.annotations.db.bulk import has_hidden_batches
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import get_project
from aspectlens.annotations.db.queries import iter_responses
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import is_visible, posts
from aspectlens.annotations.schema import POLARITIES, Aspect, Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import add_user
from aspectlens.annotations.workflow.progress import get_state_counts
from tests.helpers import WITHOUT_MODEL, Server, create_http_client, wait_until
from tests.store.postgres import run_postgres

PROJECT = "durability"
IMPORT_PROJECT = "imports"
PASSWORD = "benchmark only"
MAX_ERRORS = 100


class Annotators:
    """Clients that behave as the editor does: a save is resent until it is acknowledged."""

    def __init__(self) -> None:
        self.acknowledged: dict[str, tuple[str, str]] = {}  # By key: the text and the polarity.
        self.resent_keys: set[str] = set()
        self.errors: list[str] = []
        self.server_is_up = threading.Event()
        self.is_cancelled = False

    def annotate_queue(self, name: str, client: httpx.Client) -> None:
        generator = random.Random(name)
        # With equal counts the clients would run in lockstep, and a kill could miss every save.
        request = {"project": PROJECT, "held_ids": [], "count": generator.randint(3, 10)}
        while tasks := self._call_endpoint(client, "lease_posts", request)["posts"]:
            for task in tasks:
                key, polarity = uuid.uuid4().hex, generator.choice(POLARITIES)
                save = {
                    "key": key,
                    "comment": key,
                    "user": name,
                    "text": task["text"],
                    "post_id": task["id"],
                    "base_version": task["version"],
                    "aspects": [{"start": 0, "end": 4, "polarity": polarity}],
                }
                self._call_endpoint(client, "save", save)
                self.acknowledged[key] = (task["text"], polarity)

    def _call_endpoint(self, client: httpx.Client, name: str, payload: dict[str, Any]) -> Any:
        while len(self.errors) < MAX_ERRORS and not self.is_cancelled:
            self.server_is_up.wait()
            try:
                reply = client.post(f"/gradio_api/run/annotate_{name}", json={"data": [payload]})
            except httpx.TransportError:
                if name == "save":
                    self.resent_keys.add(payload["key"])
                continue
            if reply.is_success and "refused" not in reply.json()["data"][0]:
                return reply.json()["data"][0]
            self.errors.append(reply.text)
        raise RuntimeError(f"Cancelled. The last errors: {self.errors[-3:]}")


def run_import(store: Store, index: int, size: int) -> None:
    """Add `size` unlabelled posts, and label the `size` posts of import `index - 1`."""
    rows = (
        Post(id=str(n), text=f"Imported post {n}", aspects=[] if n < index * size else None)
        for n in range(max(index - 1, 0) * size, (index + 1) * size)
    )
    import_posts(store, IMPORT_PROJECT, rows)


def run_imports(home: Path, database_url: str, size: int, progress: Any) -> None:
    """Import until killed. `progress` holds the number of imports started and of those finished."""
    with open_store(home, database_url) as store:
        for index in count(sum(get_state_counts(store, IMPORT_PROJECT).values()) // size):
            progress[0] = index + 1
            run_import(store, index, size)
            progress[1] = index + 1


class Importer:
    """A process that imports continuously."""

    def __init__(self, home: Path, database_url: str, size: int) -> None:
        self.interrupted_count = self.inconsistent_count = 0
        self._home, self._database_url, self._size = home, database_url, size
        self._context = multiprocessing.get_context("spawn")
        self._progress = self._context.RawArray("i", [0, 1])

    @property
    def finished_count(self) -> int:
        return self._progress[1]

    def start(self) -> None:
        self._progress[0] = 0
        arguments = (self._home, self._database_url, self._size, self._progress)
        self._process = self._context.Process(target=run_imports, args=arguments, daemon=True)
        self._process.start()
        wait_until(lambda: self._progress[0] or not self._process.is_alive())

    def kill(self) -> None:
        if not self._process.is_alive():
            raise RuntimeError(f"The importer exited with status {self._process.exitcode}.")
        self._process.kill()
        self._process.join()

    def check_state(self) -> None:
        """Check, before any cleanup, that the project holds a whole number of imports."""
        with Store(self._home, self._database_url) as store:
            in_project = posts.c.project_id == get_project(store, IMPORT_PROJECT).id
            query = select(posts.c.state, func.count()).where(in_project, is_visible(posts))
            with store.read_transaction() as db:
                actual = Counter({row[0]: row[1] for row in db.execute(query.group_by("state"))})
            reported = Counter(get_state_counts(store, IMPORT_PROJECT))
            self.interrupted_count += has_hidden_batches(store)
        # The kill may fall between an import's commit and its acknowledgement.
        valid_states = [
            Counter(unlabelled=self._size, imported=(import_count - 1) * self._size)
            for import_count in (self._progress[1], self._progress[0])
            if import_count >= self._progress[1]
        ]
        self.inconsistent_count += actual != reported or actual not in valid_states


def kill_periodically(
    server: Server,
    importer: Importer,
    team: Annotators,
    futures: list[Future[None]],
    save_count: int,
    kill_count: int,
) -> int:
    """Kill and restart both processes at equal intervals of saves. Return the number of kills."""
    killed = 0
    team.server_is_up.set()
    while wait(futures, timeout=0.02).not_done:
        if server.process.poll() is not None:
            raise RuntimeError(f"The server exited:\n{server.log_path.read_text()}")
        next_kill_at = save_count * (killed + 1) / (kill_count + 1)
        if killed < kill_count and len(team.acknowledged) >= next_kill_at:
            team.server_is_up.clear()
            server.kill()
            importer.kill()
            killed += 1
            typer.echo(f"Kill {killed} at {len(team.acknowledged):,} saves", err=True)
            importer.check_state()
            server.start()
            importer.start()
            team.server_is_up.set()
    for future in futures:
        future.result()
    return killed


def create_store(home: Path, database_url: str, names: list[str], saves: int, size: int) -> None:
    with open_store(home, database_url) as store:
        suggested = [Aspect(start=0, end=4, polarity="neutral")]
        rows = (Post(text=f"Post number {n}", aspects=suggested) for n in range(saves))
        import_posts(store, PROJECT, rows, aspects_as="suggestions", split="train")
        run_import(store, 0, size)
        for name in ("admin", *names):
            add_user(store, name, PASSWORD)


def main(
    annotators: int = 20,
    saves: int = 10_000,
    kills: int = 20,
    import_size: int = 2_000,
    database_url: str = "",
    postgres: bool = False,
) -> None:
    """SQLite by default. --database-url names an empty database; --postgres starts a server."""
    with TemporaryDirectory() as directory, ExitStack() as stack:
        if postgres:
            database_url = stack.enter_context(run_postgres()).create_database_url()
        home = Path(directory) / "home"
        names = [f"annotator-{number}" for number in range(annotators)]
        create_store(home, database_url, names, saves, import_size)

        server = Server(home, env=WITHOUT_MODEL | {"ASPECTLENS_DATABASE_URL": database_url})
        importer, team = Importer(home, database_url, import_size), Annotators()
        with ThreadPoolExecutor(annotators) as pool:
            try:
                server.start()
                clients = [create_http_client(server, name, PASSWORD) for name in names]
                importer.start()
                futures = [
                    pool.submit(team.annotate_queue, name, client)
                    for name, client in zip(names, clients, strict=True)
                ]
                killed = kill_periodically(server, importer, team, futures, saves, kills)
            finally:
                team.is_cancelled = True
                team.server_is_up.set()
                server.kill()
        interrupted_count = importer.interrupted_count
        importer.kill()
        importer.check_state()

        with open_store(home, database_url) as store:
            records = [item.post.to_record() for item in iter_responses(store, PROJECT)]
            labelled_count = get_state_counts(store, PROJECT)["labelled"]
            has_leftovers = has_hidden_batches(store)
        lock_error_count = server.log_path.read_text().count("locked")

    stored = {row["comment"]: (row["text"], row["aspects"][0]["polarity"]) for row in records}
    response_counts = Counter(record["id"] for record in records)
    totals = {
        "Annotators": annotators,
        "Kills (SIGKILL)": killed,
        "Saves acknowledged": len(team.acknowledged),
        "Saves interrupted and resent": len(team.resent_keys),
        "Imports finished": importer.finished_count,
        "Imports interrupted": interrupted_count,
    }
    errors = {
        "Acknowledged saves lost or altered": len(team.acknowledged.items() - stored.items()),
        "Saves stored twice": len(records) - len(stored),
        "Posts given to two people": sum(n > 1 for n in response_counts.values()),
        "Posts not counted as labelled": saves - labelled_count,
        "Imports lost, incomplete or miscounted": importer.inconsistent_count,
        "Hidden imports left after a start": int(has_leftovers),
        "Refusals and server errors": len(team.errors),
        "Lock errors in the server's log": lock_error_count,
    }
    print("| Count | |\n|---|---|")
    for title, value in (totals | errors).items():
        print(f"| {title} | {value:,} |")
    raise typer.Exit(any(errors.values()))


if __name__ == "__main__":
    typer.run(main)
