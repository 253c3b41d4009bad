"""Train or time a peer predictor. It runs in the peer's environment and imports none of ours."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

# For each text, its aspects as (text, polarity).
Predict = Callable[[list[str]], list[list[tuple[str, str]]]]

BATCH_SIZE = 64
SINGLE_POST_COUNT = 15
TEST_PREDICTIONS_FILE = "test-predictions.json"


def train(module: Any, job: dict[str, Any]) -> None:
    """Train on `job["train"]`, and save the predictions for the texts of `job["test"]`."""
    module.train(job["train"], job["steps"])
    saved = {
        "training": f"{len(job['train']):,} posts, {job['steps']} steps",
        "predictions": module.load()(job["test"]),
    }
    Path(TEST_PREDICTIONS_FILE).write_text(json.dumps(saved))


def measure(module: Any, job: dict[str, Any]) -> None:
    """Predict each list of `job["texts"]` for about `job["seconds"]`, and print the timings."""
    predict: Predict = module.load()
    first_texts = next(iter(job["texts"].values()))
    predict(first_texts[:1])
    result: dict[str, Any] = {"ready_at": time.time(), "timings": {}}
    for name, texts in job["texts"].items():
        started_at, post_count, aspect_count = time.perf_counter(), 0, 0
        while post_count < len(texts) and time.perf_counter() - started_at < job["seconds"]:
            predictions = predict(texts[post_count : post_count + BATCH_SIZE])
            post_count += len(predictions)
            aspect_count += sum(map(len, predictions))
        seconds = time.perf_counter() - started_at
        result["timings"][name] = [post_count, seconds, aspect_count]
    latencies = []
    for text in first_texts[:SINGLE_POST_COUNT]:
        started_at = time.perf_counter()
        predict([text])
        latencies.append(time.perf_counter() - started_at)
    print("\n" + json.dumps(result | {"latency": statistics.median(latencies)}))


def main(peer: str, action: str, job_path: str) -> None:
    module = import_module(f"benchmarks.peers.{peer}_absa")
    {"train": train, "measure": measure}[action](module, json.loads(Path(job_path).read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
