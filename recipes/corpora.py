"""The benchmark data sets, with their splits and in the product's span convention."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from aspectlens.annotations.duplicates import compute_text_hash
from aspectlens.annotations.formats import read_posts
from aspectlens.annotations.formats.newsmtsc import POLARITY_CODES
from aspectlens.annotations.schema import Aspect, Domain, Post, Scheme
from aspectlens.services.evaluation.conventions import drop_handles, trim_hashtags
from aspectlens.services.evaluation.metrics import (
    collect_outcomes,
    compute_calibration_error,
    count_matches,
)
from aspectlens.services.inference.predictor import predict
from aspectlens.services.training.splits import is_in_dev_tenth
from recipes.edits import apply_edits

CORPUS_DOMAINS: dict[str, Domain] = {
    "twitter15": "posts",
    "twitter17": "posts",
    "rest14": "reviews",
    "lap14": "reviews",
    "acl14": "posts",
    "news-mt": "news",
    "news-rw": "news",
}
CORPUS_SCHEMES: dict[str, Scheme] = {
    "twitter15": "twitter",
    "twitter17": "twitter",
    "rest14": "semeval",
    "lap14": "semeval",
}
_HANDLE = re.compile(r"(?<!RT )@ (\w+)")
_ACL_ESCAPES = [("-LRB-", "("), ("-RRB-", ")"), (" n't", "n't"), ("''", '"'), ("``", '"')]


@dataclass(frozen=True)
class Corpus:
    """Posts have no `split`. Twitter's `picture` is None, with its name in `picture_name`."""

    name: str
    train: list[Post]
    dev: list[Post]
    test: list[Post]


@cache
def load_corpus(data: Path, name: str) -> Corpus:
    """A set without a dev split uses a tenth of train. The two news sets share train and dev."""
    if name.startswith("twitter"):
        directory = data / f"twitter20{name[-2:]}" / "vlp"
        splits = [_read_file(directory / f"{split}.json") for split in ("train", "dev", "test")]
        if name == "twitter15":
            splits = [[_convert_twitter15_post(post) for post in posts] for posts in splits]
        return Corpus(name, *splits)
    if name.startswith("news"):
        files = ("train.jsonl", f"devtest_{name[-2:]}.jsonl")
        train, test = (_read_newsmtsc(data / "newsmtsc" / file) for file in files)
    elif name == "acl14":
        train, test = (_read_acl14(data / "acl14_twitter" / f) for f in ("train.raw", "test.raw"))
    else:
        stem = data / "semeval2014" / {"rest14": "Restaurants", "lap14": "Laptops"}[name]
        train, test = (_read_file(Path(f"{stem}_{part}.xml")) for part in ("Train", "Test_Gold"))
    dev = [post for post in train if is_in_dev_tenth(post)]
    return Corpus(name, [post for post in train if not is_in_dev_tenth(post)], dev, test)


def load_training_posts(data: Path, *names: str) -> list[Post]:
    """The train posts of these sets, without duplicates of any set's dev or test posts."""
    return [
        post.model_copy(update={"domain": CORPUS_DOMAINS[name]})
        for name in names
        for post in load_corpus(data, name).train
        if compute_text_hash(post.text) not in load_evaluation_keys(data)
    ]


@cache
def load_evaluation_keys(data: Path) -> frozenset[int]:
    """The `compute_text_hash` of every dev and test post."""
    corpora = [load_corpus(data, name) for name in CORPUS_DOMAINS]
    posts = [post for corpus in corpora for post in corpus.dev + corpus.test]
    posts += load_mvsa(data, "dev") + load_mvsa(data, "test")
    return frozenset(compute_text_hash(post.text) for post in posts)


@cache
def load_mvsa(data: Path, split: str) -> list[Post]:
    """MVSA-Single's posts, with the extra keys `label_text` and `label_picture` and no aspects."""
    directory = data.absolute() / "mvsa_single"
    rows = map(json.loads, (directory / "posts.jsonl").read_bytes().splitlines())
    return [
        Post.model_validate(row | {"picture": str(directory / row["picture"]), "split": None})
        for row in rows
        if row["split"] == split
    ]


def score_corpus(
    name: str, gold: Sequence[Post], model: str, *, finds: bool = True
) -> dict[str, float]:
    """Strict scores through `predict`. Without `finds`, only given aspects are classified."""
    scheme = CORPUS_SCHEMES.get(name)
    given = list(predict(gold, model, scheme=scheme, given=True, wait_for_export=True))
    if not (finds and gold[0].complete):
        error = compute_calibration_error(collect_outcomes(gold, given))
        return count_matches(gold, None, given).compute_scores() | {"calibration_error": error}
    predicted = list(predict(gold, model, scheme=scheme, wait_for_export=True))
    return score_predictions(name, gold, predicted, given)


def score_predictions(
    name: str, gold: Sequence[Post], predicted: Sequence[Post], given: Sequence[Post] | None = None
) -> dict[str, float]:
    """Twitter-15 marks no handles, so there predicted handles are dropped and `#` is trimmed."""
    if name == "twitter15":
        gold = [
            post.model_copy(update={"aspects": [a for a in post.aspects or () if a.polarity]})
            for post in gold
        ]
        predicted = [trim_hashtags(drop_handles(post)) for post in predicted]
    error = compute_calibration_error(collect_outcomes(gold, predicted))
    return count_matches(gold, predicted, given).compute_scores() | {"calibration_error": error}


def _read_file(path: Path) -> list[Post]:
    return [
        post.model_copy(
            update={"split": None, "picture": None}
            | ({"picture_name": Path(post.picture).name} if post.picture else {})
        )
        for post in read_posts(path)
    ]


def _read_acl14(path: Path) -> list[Post]:
    def unescape(post: Post) -> Post:
        for escape, replacement in _ACL_ESCAPES:
            if escape in post.text and not any(
                escape.strip() in a.text for a in post.aspects or ()
            ):
                matches = re.finditer(re.escape(escape), post.text)
                post = apply_edits(post, [(*match.span(), replacement) for match in matches])
        return post

    return [unescape(post) for post in _read_file(path)]


def _read_newsmtsc(path: Path) -> list[Post]:
    """Every target counts, so one that overlaps another goes in a second copy of its sentence."""
    posts = []
    for row in map(json.loads, path.read_bytes().splitlines()):
        layers: list[list[dict[str, Any]]] = []
        for target in row["targets"]:
            start, end = target["from"], target["to"]
            free = [x for x in layers if all(end <= a["start"] or a["end"] <= start for a in x)]
            if not free:
                layers.append([])
            polarity = POLARITY_CODES[str(int(target["polarity"]))]
            (free or layers[-1:])[0].append({"start": start, "end": end, "polarity": polarity})
        sentence = {"text": row["sentence_normalized"], "complete": False}
        posts += [Post.model_validate(sentence | {"aspects": layer}) for layer in layers]
    return posts


def _convert_twitter15_post(post: Post) -> Post:
    """`#` moves outside its span, and each handle becomes a span without a polarity."""
    aspects = trim_hashtags(post).aspects or []
    for handle in _HANDLE.finditer(post.text):
        start, end = handle.span(1)
        if all(end <= aspect.start or aspect.end <= start for aspect in aspects):
            aspects = [*aspects, Aspect(start=start, end=end, text=handle.group(1))]
    return post.model_copy(update={"aspects": sorted(aspects, key=lambda aspect: aspect.start)})
