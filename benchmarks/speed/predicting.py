"""Prediction against SetFit ABSA, PyABSA and the int8 encoders alone, and through each interface.

A bulk rate is that of a whole process over 10,000 posts. It is computed from the process's start-up
time, counted once, and from its rate on as many distinct posts as fit in the time limit.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer

from aspectlens.annotations.formats import read_posts, write_posts
from aspectlens.annotations.schema import Post
from aspectlens.services.inference.predictor import predict, predict_one
from aspectlens.services.model_store import find_model
from benchmarks.peers.environments import build_predictor_command, get_model_directory
from benchmarks.serving import measure_batch_seconds
from benchmarks.speed import accuracy, encoders
from benchmarks.speed.shared import (
    COMMAND,
    MODELS,
    DataOption,
    PeersOption,
    ScaleOption,
    attach_images,
    load_distinct_reviews,
    load_distinct_tweets,
    print_row,
    time_process,
)

ROW_GROUPS = ("tweets", "reviews", "images", "interfaces", "accuracy")
PEER_NAMES = {"setfit": "SetFit ABSA", "pyabsa": "PyABSA"}
JOB_POST_COUNT = 10_000
TIME_LIMIT_SECONDS = 60  # For each bulk timing, at scale 1.
START_UP_POST_COUNT, PILOT_POST_COUNT = 4, 48
PYTHON_API_PROGRAM = (
    "import sys, aspectlens\n"
    "aspectlens.write_posts(aspectlens.predict(sys.argv[1], sys.argv[3]), sys.argv[2])"
)


@dataclass(frozen=True)
class Timing:
    start_up_seconds: float
    post_count: int
    seconds: float  # For those posts, after the start-up.
    aspect_count: int

    @property
    def rate(self) -> float:
        return JOB_POST_COUNT / (self.start_up_seconds + JOB_POST_COUNT / self.steady_rate)

    @property
    def steady_rate(self) -> float:
        return self.post_count / self.seconds

    def __str__(self) -> str:
        return (
            f"{self.rate:.3g}/s ({self.post_count:,} timed, {self.start_up_seconds:.1f} s to "
            f"start, {self.aspect_count / self.post_count:.1f} aspects a post)"
        )


class Benchmark:
    def __init__(self, data: Path, peers: Path, seconds: float, directory: Path) -> None:
        self.data, self.peers, self.seconds, self.directory = data, peers, seconds, directory
        self.corpora = {"tweets": load_distinct_tweets(data)}
        self.peer_names = [name for name in PEER_NAMES if get_model_directory(peers, name).exists()]
        self.select_posts = cache(self._select_posts)
        self.time_command = cache(self._time_command)

    def print_bulk_rows(self, model: str, corpus: str) -> None:
        posts, timing = self.select_posts(model, corpus), self.time_command(model, corpus)
        description = "tweets with a picture each" if corpus == "images" else corpus
        work = f"`{model}`, {description}"
        for peer, result in self.peer_results.items():
            baseline = result["timings"]["tweets" if corpus == "images" else corpus]
            name = f"{PEER_NAMES[peer]}{', text only' if corpus == 'images' else ''}"
            print_row(work, str(timing), f"{name} {baseline}", timing.rate / baseline.rate)
        sample = posts[: len(posts) // 2]
        rate = encoders.measure_text_encoder(sample, model)
        if corpus == "images":
            image_rate = encoders.measure_image_encoders(sample, model)
            rate = 1 / (1 / rate + 1 / image_rate)
        print_row(work, str(timing), f"its int8 encoders alone {rate:.3g}/s", timing.rate / rate)

    def print_latency_rows(self, model: str) -> None:
        latencies = []
        for post in self.corpora["tweets"][-max(int(3 * self.seconds), 15) :]:
            started_at = time.perf_counter()
            predict_one(post, model)
            latencies.append(time.perf_counter() - started_at)
        latency = median(latencies)
        for peer, result in self.peer_results.items():
            baseline = f"{PEER_NAMES[peer]} {1000 * result['latency']:.0f} ms"
            work = f"`{model}`, one tweet in process, median"
            print_row(work, f"{1000 * latency:.1f} ms", baseline, latency / result["latency"])

    def print_interface_rows(self, model: str) -> None:
        posts, command = self.select_posts(model, "tweets"), self.time_command(model, "tweets")
        api = self._time_process(
            posts, lambda *paths: [sys.executable, "-c", PYTHON_API_PROGRAM, *paths, model]
        )
        work = f"`{model}`, `aspectlens.predict`"
        print_row(work, str(api), f"the command {command.rate:.3g}/s", api.rate / command.rate)
        texts = [post.text for post in posts]
        rate = len(texts) / measure_batch_seconds(self.directory / "home", texts, model)
        baseline = f"the command, after its start-up, {command.steady_rate:.3g}/s"
        work = f"`{model}`, `/predict_batch`"
        print_row(work, f"{rate:.3g}/s", baseline, rate / command.steady_rate)

    def print_accuracy_rows(self, model: str) -> None:
        work = f"`{find_model(model, 'semeval').name}`, pair F1 on Rest14"
        score = accuracy.score_model(self.data, model)
        for peer in self.peer_names:
            peer_score, training = accuracy.score_peer(self.data, self.peers, peer)
            print_row(work, f"{score:.1f}", f"{PEER_NAMES[peer]} {peer_score:.1f} ({training})")

    @cached_property
    def peer_results(self) -> dict[str, dict[str, Any]]:
        texts = {name: [post.text for post in posts] for name, posts in self.corpora.items()}
        job_path = self.directory / "peer-job.json"
        job_path.write_text(json.dumps({"texts": texts, "seconds": self.seconds}))
        results = {}
        for peer in self.peer_names:
            command = build_predictor_command(self.peers, peer, "measure", job_path)
            started_at = time.time()
            output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            result = results[peer] = json.loads(output.splitlines()[-1])
            result["timings"] = {
                name: Timing(result["ready_at"] - started_at, *counts)
                for name, counts in result["timings"].items()
            }
        return results

    def _select_posts(self, model: str, corpus: str) -> list[Post]:
        """As many posts as `model` predicts within the time limit, estimated by a pilot run."""

        def take_posts(count: int) -> list[Post]:
            if corpus != "images":
                return self.corpora[corpus][:count]
            return attach_images(self.corpora["tweets"][:count], self.data, self.directory / "jpg")

        pilot = take_posts(START_UP_POST_COUNT + PILOT_POST_COUNT)
        list(predict(pilot[:START_UP_POST_COUNT], model, attention=True, wait_for_export=True))
        started_at = time.perf_counter()
        list(predict(pilot[START_UP_POST_COUNT:], model, attention=True, wait_for_export=True))
        rate = PILOT_POST_COUNT / (time.perf_counter() - started_at)
        return take_posts(max(round(rate * self.seconds), 2 * PILOT_POST_COUNT))

    def _time_command(self, model: str, corpus: str) -> Timing:
        # Without --attention, the shipped models skip the images.
        options = ["--model", model, *(["--attention"] if corpus == "images" else [])]
        return self._time_process(
            self.select_posts(model, corpus),
            lambda source, target: [*COMMAND, "predict", source, "--out", target, *options],
        )

    def _time_process(
        self, posts: Sequence[Post], build_command: Callable[[Path, Path], list[str | Path]]
    ) -> Timing:
        source, target = self.directory / "in.jsonl", self.directory / "out.jsonl"
        durations = []
        for sample in (posts[:START_UP_POST_COUNT], posts):
            write_posts(sample, source)
            durations.append(time_process(self.directory / "home", build_command(source, target)))
        predictions = list(read_posts(target))[START_UP_POST_COUNT:]
        aspect_count = sum(len(post.aspects or ()) for post in predictions)
        if durations[1] <= durations[0]:
            raise RuntimeError(f"{len(posts)} posts are too few to time. Raise --scale.")
        return Timing(durations[0], len(predictions), durations[1] - durations[0], aspect_count)


def main(
    data: DataOption,
    peers: PeersOption,
    only: Annotated[list[str] | None, typer.Option(help=", ".join(ROW_GROUPS))] = None,
    model: Annotated[list[str], typer.Option()] = MODELS,
    scale: ScaleOption = 1.0,
) -> None:
    groups = only or ROW_GROUPS
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(data, peers, TIME_LIMIT_SECONDS * scale, Path(directory))
        if not benchmark.peer_names:
            print(f"{peers} has no trained peer, so those rows are omitted.", file=sys.stderr)
        if "reviews" in groups:
            benchmark.corpora["reviews"] = load_distinct_reviews(data)
        for name in model:
            for corpus in ("tweets", "reviews", "images"):
                if corpus in groups:
                    benchmark.print_bulk_rows(name, corpus)
            if "tweets" in groups:
                benchmark.print_latency_rows(name)
            if "interfaces" in groups:
                benchmark.print_interface_rows(name)
            if "accuracy" in groups:
                benchmark.print_accuracy_rows(name)


if __name__ == "__main__":
    typer.run(main)
