"""Time `aspectlens train` on 400 laptop sentences, with `evaluate` before and after."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from aspectlens.annotations.formats import write_posts
from aspectlens.services.model_store import DEFAULT_MODEL
from benchmarks.loop.trials import load_laptop_reviews, score_model
from benchmarks.speed.shared import time_command
from recipes.corpora import load_corpus

POST_COUNT = 400


def main(
    data_directory: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    frozen_layers: Annotated[int | None, typer.Option(help="As in `aspectlens train`.")] = None,
) -> None:
    dev_posts = load_corpus(data_directory, "lap14").dev
    pair_f1_before = score_model(dev_posts, DEFAULT_MODEL)["pair_f1"]  # This also warms its cache.
    with TemporaryDirectory() as temp_directory:
        home, model, train_path, dev_path = (
            Path(temp_directory, name) for name in ("home", "model", "labels.jsonl", "dev.jsonl")
        )
        write_posts(load_laptop_reviews(data_directory, seed=0)[:POST_COUNT], train_path)
        write_posts(dev_posts, dev_path)
        options = [] if frozen_layers is None else [f"--frozen-layers={frozen_layers}"]
        seconds = {
            "evaluate before": time_command(home, "evaluate", dev_path),
            "train": time_command(home, "train", train_path, "--out", model, *options),
            "evaluate after": time_command(home, "evaluate", dev_path, "--model", model),
        }
        scores = [pair_f1_before, score_model(dev_posts, model)["pair_f1"]]
    rounded = {step: round(value) for step, value in seconds.items()}
    print(json.dumps({"seconds": rounded, "lap14 dev pair F1 before, after": scores}))


if __name__ == "__main__":
    typer.run(main)
