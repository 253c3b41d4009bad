"""UMAS's one pass against its own pipeline: one network extracts aspects, another classifies them.

The layers above the encoder are untrained, since the same work is done whatever their weights.
"""

import time
from pathlib import Path
from typing import Annotated

import typer

from aspectlens.annotations.schema import Post
from aspectlens.models import checkpoint
from aspectlens.models.base import AspectModel
from aspectlens.models.config import DEFAULT_BACKBONE, CheckpointConfig
from aspectlens.models.features import build_examples
from aspectlens.models.outputs import PredictOptions
from aspectlens.models.tokenization import load_tokenizer
from recipes import corpora

ROUND_COUNT = 3
TASKS = {"One pass": "both", "Pipeline": "pipeline"}


def time_prediction(model: AspectModel, posts: list[Post]) -> float:
    start_time = time.perf_counter()
    tokenizer = load_tokenizer(model.backbone)
    examples = [example for post in posts for example in build_examples(post, tokenizer)]
    model.predict(examples, PredictOptions())
    return time.perf_counter() - start_time


def main(
    data: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    posts: Annotated[int, typer.Option(help="How many of Twitter-15's test posts.")] = 96,
    backbone: str = DEFAULT_BACKBONE,
) -> None:
    tweets = corpora.load_corpus(data, "twitter15").test[:posts]
    configs = (
        CheckpointConfig(system="umas", backbone=backbone, switches={"tasks": tasks})
        for tasks in TASKS.values()
    )
    models = [checkpoint.build_model(config).eval() for config in configs]
    # The models alternate, and each keeps its fastest round: the first also loads spaCy.
    rounds = [[time_prediction(model, tweets) for model in models] for _ in range(ROUND_COUNT)]
    print(f"| UMAS, {len(tweets)} posts | Seconds | Posts a second |\n|---|---|---|")
    for name, seconds in zip(TASKS, map(min, *rounds), strict=True):
        print(f"| {name} | {seconds:.1f} | {len(tweets) / seconds:.1f} |")


if __name__ == "__main__":
    typer.run(main)
