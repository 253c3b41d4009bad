"""Load the data sets that runs name, and the spaCy parses that they share."""

import json
from functools import cache
from pathlib import Path

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.schema import Post
from aspectlens.models.config import DEFAULT_BACKBONE
from aspectlens.models.features import build_examples
from aspectlens.models.layers import syntax
from aspectlens.models.tokenization import load_tokenizer
from recipes import corpora
from recipes.lens.context import RecipeContext
from recipes.papers import image_posts
from recipes.papers.runs import DESCRIBED_SUFFIX, IMAGES

PARSES_FILE = "parses.json"
SPLITS = ("train", "dev", "test")
LINES_PER_TARGET = 7  # In KEF's files, whose last three are the image, adjectives and nouns.


@cache
def load_posts(data: Path, name: str, split: str) -> list[Post]:
    if name == IMAGES:
        if split == "train":
            return image_posts.build_training_posts(data)
        return image_posts.build_scoring_posts(data, split)
    if (corpus_name := name.removesuffix(DESCRIBED_SUFFIX)) != name:
        return add_descriptions(data, corpus_name, load_posts(data, corpus_name, split))
    if split == "train":
        return corpora.load_training_posts(data, name)
    return getattr(corpora.load_corpus(data, name), split)


def add_descriptions(data: Path, corpus_name: str, posts: list[Post]) -> list[Post]:
    """Twitter posts with each image's machine caption and adjective-noun pairs."""
    descriptions = _load_descriptions(data / f"twitter20{corpus_name[-2:]}" / "derived")
    return [post.model_copy(update=descriptions[post.picture_name or ""]) for post in posts]


def write_parses(context: RecipeContext) -> None:
    """Parse every post that any run reads."""
    read_parses(context)
    tokenizer = load_tokenizer(DEFAULT_BACKBONE)
    examples = [
        example
        for name in (*corpora.CORPUS_DOMAINS, IMAGES)
        for split in SPLITS
        for post in load_posts(context.data, name, split)
        for example in build_examples(post, tokenizer)
    ]
    syntax.prepare_parses(examples)
    parses = {syntax.get_parse_key(example): example.cache["parse"] for example in examples}
    with atomic_write(context.work / PARSES_FILE) as file:
        file.write(json.dumps(parses, separators=(",", ":")).encode())


def read_parses(context: RecipeContext) -> None:
    if (path := context.work / PARSES_FILE).exists():
        for key, parse in json.loads(path.read_bytes()).items():
            syntax.precomputed_parses[key] = syntax.Parse(*parse)


@cache
def _load_descriptions(directory: Path) -> dict[str, dict[str, object]]:
    """The `caption` and `anps` of each image, by file name."""
    captions = json.loads((directory / "catr_captions.json").read_bytes())
    descriptions = {image_name: {"caption": caption} for image_name, caption in captions.items()}
    for path in directory.glob("kef_anp_*.txt"):
        lines = path.read_text(encoding="utf-8").rstrip("\n").split("\n")
        for end in range(LINES_PER_TARGET, len(lines) + 1, LINES_PER_TARGET):
            image_name, adjectives, nouns = lines[end - 3 : end]
            pairs = zip(adjectives.split(), nouns.split(), strict=False)
            descriptions[image_name.strip()]["anps"] = [" ".join(pair) for pair in pairs]
    return descriptions
