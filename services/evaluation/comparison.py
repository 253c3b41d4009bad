"""Compare two models on the same test posts, with bootstrap intervals. No torch."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from aspectlens.annotations.duplicates import EVALUATION_RATIO
from aspectlens.annotations.schema import Post
from aspectlens.services.evaluation.metrics import (
    MetricCounts,
    compute_f1,
    count_matches,
    count_matches_by_post,
)

MIN_TEST_POSTS = 20  # With fewer, a bootstrap interval is too narrow.
RESAMPLE_COUNT = 2000
MAX_LISTED_POSTS = 50
MAX_RECOMMENDED_POSTS = 5000

Metric = Literal["pair_f1", "accuracy", "triplet_f1", "category_accuracy"]
Verdict = Literal["better", "worse", "unclear", "too few"]
Interval = tuple[float, float]

METRIC_NAMES: dict[Metric, str] = {
    "pair_f1": "Pair F1",
    "accuracy": "Accuracy",
    "triplet_f1": "Triplet F1",
    "category_accuracy": "Category accuracy",
}
_OPTIONAL_METRICS: tuple[Metric, ...] = ("triplet_f1", "category_accuracy")
_COUNT_FIELDS: dict[Metric, str] = {
    "pair_f1": "pairs",
    "accuracy": "polarities",
    "triplet_f1": "triplets",
    "category_accuracy": "categories",
}
_SPAN_KEYS = {"start", "end", "polarity"}


class Predictions(NamedTuple):
    """A model's predictions for the test posts: with its own spans, and with the gold spans."""

    predicted: Sequence[Post]
    given: Sequence[Post]


class Change(BaseModel):
    """The spans of a post's label and of both predictions. It contains no text of the post."""

    id: str
    label: list[dict[str, Any]]
    old: list[dict[str, Any]]
    new: list[dict[str, Any]]


class Comparison(BaseModel):
    """A stored report. `scores` and `confusion` are (old, new); intervals are 95% ones of gains."""

    measure: Metric  # The primary metric, which `posts`, `gain` and `interval` refer to.
    posts: int
    scores: tuple[dict[str, float], dict[str, float]]
    confusion: tuple[list[list[int]], list[list[int]]]
    gain: float
    interval: Interval | None  # None with too few posts.
    intervals: dict[Metric, Interval] = {}  # For each metric that has enough posts.
    verdict: Verdict
    summary: str
    fixed_count: int
    broken_count: int
    fixed: list[Change]
    broken: list[Change]


def select_primary_metric(gold: Sequence[Post]) -> Metric:
    """Predicted spans can be scored only on posts whose aspects are all labelled."""
    return "pair_f1" if 2 * sum(post.complete for post in gold) >= len(gold) else "accuracy"


def score_predictions(gold: Sequence[Post], predictions: Predictions) -> dict[str, float]:
    return {select_primary_metric(gold): 0.0} | count_matches(gold, *predictions).compute_scores()


def compare_models(gold: Sequence[Post], old: Predictions, new: Predictions) -> Comparison:
    primary = select_primary_metric(gold)
    scores = score_predictions(gold, old), score_predictions(gold, new)
    post_counts = [count_matches_by_post(gold, *predictions) for predictions in (old, new)]
    metrics = [primary, *(metric for metric in _OPTIONAL_METRICS if metric in scores[0])]
    gains = {metric: round(scores[1][metric] - scores[0][metric], 2) for metric in metrics}
    intervals: dict[Metric, Interval] = {}
    sample_sizes: dict[Metric, int] = {}
    error_reduction = np.zeros(len(gold), dtype=int)
    for metric in metrics:
        before, after = (_stack_counts(counts, metric) for counts in post_counts)
        error_reduction += _count_errors(before) - _count_errors(after)
        if metric == primary:
            is_scored = np.array([post.complete or metric == "accuracy" for post in gold], bool)
        else:
            is_scored = (before + after).any(1)
        sample_sizes[metric] = int(is_scored.sum())
        if sample_sizes[metric] >= MIN_TEST_POSTS:
            intervals[metric] = compute_bootstrap_interval(before[is_scored], after[is_scored])
    verdict, summary = _decide_verdict(primary, sample_sizes[primary], gains, intervals)

    def list_changes(magnitudes: np.ndarray) -> list[Change]:
        rows = np.argsort(-magnitudes, kind="stable")[:MAX_LISTED_POSTS]
        return [_build_change(gold, old, new, row, metrics) for row in rows if magnitudes[row] > 0]

    old_matrix, new_matrix = (
        sum(counts, MetricCounts()).confusion[:, :3].tolist() for counts in post_counts
    )
    return Comparison(
        measure=primary,
        posts=sample_sizes[primary],
        scores=scores,
        confusion=(old_matrix, new_matrix),
        gain=gains[primary],
        interval=intervals.get(primary),
        intervals=intervals,
        verdict=verdict,
        summary=summary,
        fixed_count=int((error_reduction > 0).sum()),
        broken_count=int((error_reduction < 0).sum()),
        fixed=list_changes(error_reduction),
        broken=list_changes(-error_reduction),
    )


def compute_bootstrap_interval(before: np.ndarray, after: np.ndarray) -> Interval:
    """The paired 95% interval of the F1 gain. A row is a post's (true positives, gold, predicted).

    Posts are resampled rather than aspects, because the aspects of a post are not independent.
    """
    # Most posts have one of a few rows, so it is equivalent and faster to sample their frequencies.
    rows, frequencies = np.unique(np.hstack([before, after]), axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    samples = rng.multinomial(len(before), frequencies / len(before), RESAMPLE_COUNT)
    old_f1, new_f1 = map(compute_f1, np.hsplit(samples @ rows, 2))
    low, high = np.percentile(new_f1 - old_f1, [2.5, 97.5]).round(2).tolist()
    return low, high


def describe_required_labels(missing_count: int, split: Literal["train", "test"]) -> str:
    split_ratio = 1 - EVALUATION_RATIO if split == "train" else EVALUATION_RATIO / 2
    noun = "post" if missing_count == 1 else "posts"
    return (
        f"{missing_count:,} more labelled {split} {noun}, which labelling about "
        f"{math.ceil(round(missing_count / split_ratio, 6)):,} more will bring"
    )


def _decide_verdict(
    primary: Metric, post_count: int, gains: dict[Metric, float], intervals: dict[Metric, Interval]
) -> tuple[Verdict, str]:
    if primary not in intervals:
        required = describe_required_labels(MIN_TEST_POSTS - post_count, "test")
        return "too few", f"Too few test posts to tell which is better. That takes {required}."
    details = " ".join(
        f"{METRIC_NAMES[metric]} changes by {gains[metric]:+.1f} points"
        + (f" on {post_count:,} test posts" if metric == primary else "")
        + f" (95% interval {low:+.1f} to {high:+.1f})."
        for metric, (low, high) in intervals.items()
    )
    has_gain = any(low > 0 for low, _ in intervals.values())
    has_loss = any(high < 0 for _, high in intervals.values())
    gain, (low, _) = gains[primary], intervals[primary]
    if has_gain and not has_loss and gain >= 0:
        return "better", f"The new model is better. {details}"
    if has_loss and not has_gain:
        return "worse", f"The new model is worse. {details}"
    if has_gain:
        return "unclear", f"The results are mixed. {details}"
    # An interval narrows with the square root of the number of posts.
    missing = math.ceil(post_count * (((gain - low) / gain) ** 2 - 1)) if gain > 0 else math.inf
    if missing > MAX_RECOMMENDED_POSTS:
        return "unclear", f"No clear difference. {details}"
    required = describe_required_labels(max(int(missing), 1), "test")
    return "unclear", f"No clear difference. {details} To prove such a gain takes {required}."


def _stack_counts(post_counts: Sequence[MetricCounts], metric: Metric) -> np.ndarray:
    rows = [getattr(counts, _COUNT_FIELDS[metric]) for counts in post_counts]
    return np.array(rows, dtype=int).reshape(-1, 3)


def _count_errors(counts: np.ndarray) -> np.ndarray:
    """False negatives plus false positives."""
    return counts[:, 1] + counts[:, 2] - 2 * counts[:, 0]


def _build_change(
    gold: Sequence[Post], old: Predictions, new: Predictions, row: int, metrics: Sequence[Metric]
) -> Change:
    label = gold[row]
    before, after = (
        _serialize_spans(
            (side.predicted if "pair_f1" in metrics else side.given)[row], side.given[row], metrics
        )
        for side in (old, new)
    )
    return Change(
        id=label.id or "", label=_serialize_spans(label, label, metrics), old=before, new=after
    )


def _serialize_spans(post: Post, given: Post, metrics: Sequence[Metric]) -> list[dict[str, Any]]:
    """The fields that `metrics` score. Categories are scored on the spans of `given`."""
    categories = {(aspect.start, aspect.end): aspect.category for aspect in given.aspects or ()}
    records = []
    for aspect in post.aspects or ():
        records.append(record := aspect.model_dump(include=_SPAN_KEYS))
        if "triplet_f1" in metrics and aspect.opinions:
            record["opinions"] = [span.model_dump(include=_SPAN_KEYS) for span in aspect.opinions]
        category = categories.get((aspect.start, aspect.end))
        if "category_accuracy" in metrics and category:
            record["category"] = category
    if "triplet_f1" in metrics:
        implicit_aspects = post.implicit_aspects or ()
        records += [
            span.model_dump(include=_SPAN_KEYS) | {"implicit": True} for span in implicit_aspects
        ]
    return records
