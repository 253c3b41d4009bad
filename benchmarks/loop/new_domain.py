"""Fine-tune Lens on a DMASTE domain that it never trained on: its gain, and what it forgets.

It trains on the domain's dev file with the default settings, and scores the domain's test file.
"""

import json
import os
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from aspectlens.annotations.formats import read_posts
from aspectlens.services.model_store import DEFAULT_MODEL
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from benchmarks.loop.trials import score_model


def main(
    data_directory: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    domain: Literal["book", "grocery"] = "book",
    sizes: Annotated[str, typer.Option(help="Numbers of labelled reviews.")] = "50,100,all",
    model: str = DEFAULT_MODEL,
    seed: int = 0,
    frozen_layers: Annotated[int | None, typer.Option(help="As in `aspectlens train`.")] = None,
) -> None:
    os.environ["ASPECTLENS_INT8"] = "off"  # An export takes longer than it would save here.
    domain_directory = data_directory / "dmaste" / domain
    test_posts = list(read_posts(domain_directory / "test.txt"))
    social_posts = list(read_posts(data_directory / "social_posts" / "dev.jsonl"))
    reviews = [
        post.model_copy(update={"split": "train"})
        for post in read_posts(domain_directory / "dev.txt")
    ]
    random.Random(seed).shuffle(reviews)

    def print_scores(name: Path | str, review_count: int, cpu_seconds: float) -> None:
        scores = score_model(test_posts, name, review_set=True)
        result = {
            "reviews": review_count,
            "triplet_f1": scores["triplet_f1"],
            "pair_f1": scores["pair_f1"],
            "social_posts_pair_f1": score_model(social_posts, name)["pair_f1"],
            "training_cpu_seconds": round(cpu_seconds),
        }
        print(json.dumps(result), flush=True)

    print_scores(model, 0, 0)
    settings = TrainSettings(seed=seed, resumable=False, frozen_layer_count=frozen_layers)
    for size in sizes.split(","):
        train_posts = reviews if size == "all" else reviews[: int(size)]
        with TemporaryDirectory() as temp_directory:
            start_time = time.process_time()
            # The test posts are passed so that their duplicates are left out.
            train(train_posts + test_posts, Path(temp_directory), model=model, settings=settings)
            print_scores(temp_directory, len(train_posts), time.process_time() - start_time)


if __name__ == "__main__":
    typer.run(main)
