"""Every text figure in docs/models.md: python -m recipes.lens.scores DATA [--model NAME]"""

import json
import random
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from aspectlens.annotations.schema import Post
from aspectlens.services.inference.predictor import predict
from aspectlens.services.model_store import find_model
from recipes import corpora
from recipes.edits import apply_edits
from recipes.lens.general.datasets import load_evaluation_sets
from recipes.lens.general.metrics import score_set

Measure = Callable[[], dict[str, float]]

_TOKENIZER_SPACE = re.compile(
    r"(?<=[#@($]) | (?=[.,!?;:%)])|(?<=\w) (?=['’] ?(?:s|t|m|d|re|ve|ll)\b)|(?<=['’]) (?=[st]\b)"
)


def detokenize_post(post: Post) -> Post:
    """A tokenised text with natural spacing, an emoji and a link."""
    rng = random.Random(post.text)
    post = apply_edits(
        post, [(*space.span(), "") for space in _TOKENIZER_SPACE.finditer(post.text)]
    )
    suffix = f" {rng.choice('📸👇🏆🎬🌍📺🎤🗞')} https://t.co/{rng.randbytes(5).hex()}"
    return post.model_copy(update={"text": post.text + suffix})


def lowercase_post(post: Post) -> Post:
    text = "".join(character.lower()[0] for character in post.text)
    return apply_edits(post.model_copy(update={"text": text}), [])


VARIANTS = {"typed": detokenize_post, "lower-case": lowercase_post}


def build_general_measures(data: Path, model: str, split: str) -> dict[str, Measure]:
    def score(name: str, posts: list[Post]) -> dict[str, float]:
        return score_set(name, posts, list(predict(posts, model, wait_for_export=True)))

    sets = load_evaluation_sets(data, split)
    measures: dict[str, Measure] = {name: partial(score, name, sets[name]) for name in sets}
    for name in sets.keys() & {"social", "dmaste-grocery"}:
        for variant, edit in VARIANTS.items():
            measures[f"{name}-{variant}"] = partial(score, name, [*map(edit, sets[name])])
    return measures


def build_benchmark_measures(data: Path, model: str, split: str) -> dict[str, Measure]:
    def score(name: str, edit: Callable[[Post], Post]) -> dict[str, float]:
        posts = [*map(edit, getattr(corpora.load_corpus(data, name), split))]
        return corpora.score_corpus(name, posts, model)

    measures: dict[str, Measure] = {
        name: partial(score, name, lambda post: post) for name in corpora.CORPUS_DOMAINS
    }
    for name in ("twitter15", "twitter17"):
        measures |= {f"{name}-{key}": partial(score, name, edit) for key, edit in VARIANTS.items()}
    return measures


def main(
    data: Path,
    model: Annotated[str, typer.Option(help="Its scheme selects the sets.")] = "lens",
    split: Annotated[str, typer.Option(help="dev or test.")] = "test",
    only: Annotated[list[str] | None, typer.Option(help="Only these measures.")] = None,
) -> None:
    is_general = find_model(model).scheme == "general"
    build_measures = build_general_measures if is_general else build_benchmark_measures
    for name, measure in build_measures(data, model, split).items():
        if not only or name in only:
            print(json.dumps({"measure": name, **measure()}), flush=True)


if __name__ == "__main__":
    typer.run(main)
