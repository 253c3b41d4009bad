"""A Twitter-only Lens that reads corpus image's generated caption and adjective-noun pairs.

The benchmark's images are unavailable, so those words are appended to the text. Run again with
--no-read-pictures for the baseline: python -m recipes.lens.captions DATA WORK
"""

import json
import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from aspectlens.annotations.schema import Post
from aspectlens.models.config import DEFAULT_BACKBONE
from aspectlens.services.inference.predictor import predict
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from recipes import corpora
from recipes.lens.benchmarks.teachers import DOMAIN_CORPORA
from recipes.lens.context import SMALL_BACKBONE, log_progress
from recipes.papers.data import add_descriptions


def append_image_words(post: Post) -> Post:
    words = f" | {(post.caption or '').lower()} {', '.join(post.anps or ())}"
    return post.model_copy(update={"text": post.text + words})


def main(
    data: Path,
    work: Path,
    read_pictures: bool = True,
    small: Annotated[bool, typer.Option("--small", help="A short run on MiniLM.")] = False,
) -> None:
    os.environ["ASPECTLENS_INT8"] = "off"  # An export takes longer than the one evaluation.

    def prepare_posts(name: str, posts: list[Post]) -> list[Post]:
        return (
            [*map(append_image_words, add_descriptions(data, name, posts))]
            if read_pictures
            else posts
        )

    twitter_corpora = [corpora.load_corpus(data, name) for name in DOMAIN_CORPORA["posts"]]
    output_directory = work / f"twitter-{'captions' if read_pictures else 'plain'}"
    train(
        [
            post
            for corpus in twitter_corpora
            for post in prepare_posts(corpus.name, corpora.load_training_posts(data, corpus.name))
        ],
        output_directory,
        fresh=True,
        dev=[
            post
            for corpus in twitter_corpora
            for post in prepare_posts(corpus.name, corpus.dev[:150])
        ],
        config_overrides={
            "picture_backbone": None,
            "backbone": SMALL_BACKBONE if small else DEFAULT_BACKBONE,
        },
        settings=TrainSettings(2, 16, 1e-3, 3e-3) if small else TrainSettings(7, 32, 6e-4),
        on_progress=partial(log_progress, output_directory.name),
    )
    for corpus in twitter_corpora:
        posts = prepare_posts(corpus.name, corpus.test)
        predictions = list(predict(posts, str(output_directory)))
        for post, original in zip(predictions, corpus.test, strict=True):
            post.aspects = [
                aspect for aspect in post.aspects or () if aspect.end <= len(original.text)
            ]
        scores = corpora.score_predictions(corpus.name, posts, predictions)
        print(json.dumps({"model": output_directory.name, "set": corpus.name, **scores}))


if __name__ == "__main__":
    typer.run(main)
