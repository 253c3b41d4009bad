"""Pair F1 on Rest14's test set, for our models and for the peers as `set_up` trained them."""

import json
import re
from pathlib import Path
from typing import Any

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.services.evaluation.metrics import count_matches
from aspectlens.services.inference.predictor import predict
from benchmarks.peers.environments import get_model_directory
from benchmarks.peers.predictor import TEST_PREDICTIONS_FILE
from recipes.corpora import load_corpus


def score_model(data: Path, model: str) -> float:
    gold = load_corpus(data, "rest14").test
    return _compute_pair_f1(
        gold, list(predict(gold, model, scheme="semeval", wait_for_export=True))
    )


def score_peer(data: Path, peers: Path, peer: str) -> tuple[float, str]:
    """The score, and a description of the peer's training."""
    gold = load_corpus(data, "rest14").test
    saved = json.loads((get_model_directory(peers, peer) / TEST_PREDICTIONS_FILE).read_text())
    predictions = [
        _locate_aspects(post, pairs) for post, pairs in zip(gold, saved["predictions"], strict=True)
    ]
    return _compute_pair_f1(gold, predictions), saved["training"]


def _locate_aspects(gold: Post, pairs: list[tuple[str, Any]]) -> Post:
    """Peers return no offsets. Of several occurrences, one that is a gold span is preferred."""
    gold_spans = {(aspect.start, aspect.end) for aspect in gold.aspects or ()}
    aspects: list[Aspect] = []
    for text, polarity in pairs:
        pattern = r"\s*".join(map(re.escape, text.split()))
        spans = [
            match.span()
            for match in re.finditer(pattern, gold.text)
            if all(match.end() <= a.start or a.end <= match.start() for a in aspects)
        ]
        if spans and pattern:
            start, end = max(spans, key=gold_spans.__contains__)
            aspects.append(Aspect(start=start, end=end, polarity=polarity))
    return Post(text=gold.text, aspects=aspects)


def _compute_pair_f1(gold: list[Post], predictions: list[Post]) -> float:
    return count_matches(gold, predictions).compute_scores()["pair_f1"]
