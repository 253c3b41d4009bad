"""Import and export of labelled posts, against Label Studio.

Ours are whole processes, start-up included. Label Studio's are requests to a server that is already
running, for the first fifth of the posts.
"""

import tempfile
import time
from pathlib import Path

import typer

from aspectlens.annotations.formats import write_posts
from benchmarks.peers import label_studio
from benchmarks.speed.shared import (
    DataOption,
    PeersOption,
    ScaleOption,
    load_tweets,
    print_row,
    scale_count,
    time_command,
)

POST_COUNT, PEER_POST_COUNT = 20_000, 4000


def main(data: DataOption, peers: PeersOption, scale: ScaleOption = 1.0) -> None:
    posts = load_tweets(data, scale_count(POST_COUNT, scale))
    for post in posts:  # A repeated text would be stored as a duplicate, which is different work.
        post.text += f" {post.id}"
    tasks = [
        {"data": {"text": post.text}, "annotations": [{"result": label_studio.build_result(post)}]}
        for post in posts[: scale_count(PEER_POST_COUNT, scale)]
    ]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        home, source, target = directory / "home", directory / "in.jsonl", directory / "out.jsonl"
        write_posts(posts, source)
        time_command(home, "users", "list")  # Creates the database, as the peer's start does.
        durations = {
            "Import": time_command(home, "import", source, "--project", "p"),
            "Export": time_command(home, "export", "--project", "p", "--out", target),
        }
        exported_count = len(target.read_bytes().splitlines())
        with label_studio.run_label_studio(peers, directory) as api:
            project = label_studio.create_project(api, label_studio.TEXT_VIEW)
            started_at = time.perf_counter()
            label_studio.import_tasks(api, project, tasks)
            imported_at = time.perf_counter()
            peer_count = len(label_studio.export_tasks(api, project))
            peer_durations = {
                "Import": imported_at - started_at,
                "Export": time.perf_counter() - imported_at,
            }
    if (exported_count, peer_count) != (len(posts), len(tasks)):
        raise RuntimeError(f"Posts were lost: {exported_count} and {peer_count} were exported.")
    for action, seconds in durations.items():
        rate, peer_rate = len(posts) / seconds, len(tasks) / peer_durations[action]
        baseline = f"Label Studio {peer_rate:,.0f}/s ({len(tasks):,} timed)"
        work = f"{action}, {len(posts):,} labelled posts"
        print_row(work, f"{rate:,.0f}/s", baseline, rate / peer_rate)


if __name__ == "__main__":
    typer.run(main)
