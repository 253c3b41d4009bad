"""What the measurements share: their options, their posts, and the table's format."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import typer
from PIL import Image

from aspectlens.annotations.formats import read_posts
from aspectlens.annotations.schema import Post
from aspectlens.services.model_store import DEFAULT_MODEL, SMALL_MODEL, list_models

DataOption = Annotated[Path, typer.Option(help="The directory of public data sets.")]
PeersOption = Annotated[Path, typer.Option(help="The directory of benchmarks.peers.set_up.")]
ScaleOption = Annotated[float, typer.Option(min=0, help="Multiplies every count and duration.")]

TABLE_HEADER = "| Work | AspectLens | Baseline | Ratio |\n|---|---|---|---|"
COMMAND = [sys.executable, "-m", "aspectlens"]
MODELS = [info.name for info in list_models() if info.name in (DEFAULT_MODEL, SMALL_MODEL)]
IMAGE_SIZE = (800, 600)


def print_row(work: str, result: str, baseline: str = "", ratio: float | None = None) -> None:
    ratio_text = "" if ratio is None else f"{ratio:.3g}"
    print(f"| {work} | {result} | {baseline} | {ratio_text} |", flush=True)


def scale_count(count: int, scale: float) -> int:
    return max(round(count * scale), 4)


def load_tweets(data: Path, count: int) -> list[Post]:
    """Labelled posts of Twitter-15 and -17 in a fixed random order, repeated to reach `count`."""
    posts = _load_shuffled(data, "twitter201[57]/vlp/*.json")
    return [
        Post(id=str(index), text=post.text, aspects=post.aspects)
        for index, post in enumerate(islice(cycle(posts), count))
    ]


def load_distinct_tweets(data: Path) -> list[Post]:
    return _keep_distinct_texts(_load_shuffled(data, "twitter201[57]/vlp/*.json"))


def load_distinct_reviews(data: Path) -> list[Post]:
    """DMASTE's whole product reviews."""
    return _keep_distinct_texts(_load_shuffled(data, "dmaste/*/*.txt"))


def _load_shuffled(data: Path, pattern: str) -> list[Post]:
    if not (paths := sorted(data.glob(pattern))):
        raise FileNotFoundError(f"{data} has no {pattern}.")
    posts = [post for path in paths for post in read_posts(path)]
    random.Random(0).shuffle(posts)
    return posts


def _keep_distinct_texts(posts: Iterable[Post]) -> list[Post]:
    """Unlabelled posts. A repeated text could be answered from a cache."""
    texts = dict.fromkeys(post.text for post in posts)
    return [Post(id=str(index), text=text) for index, text in enumerate(texts)]


def attach_images(posts: list[Post], data: Path, directory: Path) -> list[Post]:
    """Give each post an MVSA image in a file of its own, enlarged to a typical posted size."""
    directory.mkdir(parents=True, exist_ok=True)
    sources = cycle(sorted((data / "mvsa_single" / "pictures").iterdir()))
    paths = [directory / f"{post.id}.jpg" for post in posts]
    for path, source in zip(paths, sources, strict=False):
        if not path.exists():
            with Image.open(source) as image:
                image.resize(IMAGE_SIZE).save(path, quality=90)
    return [
        post.model_copy(update={"picture": str(path)})
        for post, path in zip(posts, paths, strict=True)
    ]


def time_command(home: Path, *arguments: str | Path) -> float:
    """The seconds that a whole `aspectlens` process takes."""
    return time_process(home, [*COMMAND, *arguments])


def time_process(home: Path, command: list[str | Path]) -> float:
    started_at = time.perf_counter()
    subprocess.run(command, env=build_environment(home), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started_at


def build_environment(home: Path) -> dict[str, str]:
    return os.environ | {"ASPECTLENS_HOME": str(home), "ASPECTLENS_DATABASE_URL": ""}
