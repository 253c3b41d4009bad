"""The scorer. Both ends of a span must match, and scores are percentages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from aspectlens.annotations.schema import POLARITIES, Aspect, Polarity, Post

Offsets = tuple[int, int]

_create_counts = partial(np.zeros, 3, dtype=int)
_ASPECT_LIST = TypeAdapter(list[Aspect])


class Triplet(NamedTuple):
    aspect: Offsets | None  # None for an implicit aspect.
    opinion: Offsets
    polarity: Polarity | None


@dataclass
class MetricCounts:
    """Counts that sum over posts. Each array is (true positives, gold, predicted)."""

    post_count: int = 0
    spans: np.ndarray = field(default_factory=_create_counts)
    pairs: np.ndarray = field(default_factory=_create_counts)
    term_pairs: np.ndarray = field(default_factory=_create_counts)
    triplets: np.ndarray = field(default_factory=_create_counts)
    overlapping_triplets: np.ndarray = field(default_factory=_create_counts)
    # On given spans. There "predicted" equals "gold", so F1 equals accuracy.
    polarities: np.ndarray = field(default_factory=_create_counts)
    categories: np.ndarray = field(default_factory=_create_counts)
    # Rows are gold polarities and columns predicted ones. The last column is "no prediction".
    confusion: np.ndarray = field(default_factory=partial(np.zeros, (3, 4), dtype=int))

    def __add__(self, other: Self) -> Self:
        names = (counter.name for counter in fields(self))
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))

    def compute_scores(self) -> dict[str, float]:
        """The metrics that the gold labels allow."""
        scores: dict[str, Any] = {}
        if self.spans.any():
            scores |= _compute_f1_scores("pair", self.pairs)
            scores |= _compute_f1_scores("aspect", self.spans)
        if self.term_pairs[1]:
            scores["term_pair_f1"] = compute_f1(self.term_pairs)
        if self.triplets[1]:
            scores |= _compute_f1_scores("triplet", self.triplets)
            scores["triplet_overlap_f1"] = compute_f1(self.overlapping_triplets)
        if self.polarities[1]:
            matrix = self.confusion
            by_class = np.stack([matrix.diagonal(), matrix.sum(1), matrix[:, :3].sum(0)], 1)
            by_class = by_class[by_class.any(1)]  # Omit a polarity that never occurs.
            scores["accuracy"] = compute_f1(self.polarities)
            scores["macro_f1"] = compute_f1(by_class).mean()
            scores["mean_recall"] = _compute_percentage(by_class[:, 0], by_class[:, 1]).mean()
        if self.categories[1]:
            scores["category_accuracy"] = compute_f1(self.categories)
        return {name: round(float(score), 2) for name, score in scores.items()}


def compute_f1(counts: np.ndarray) -> np.ndarray:
    """F1 of `counts`, whose last axis is (true positives, gold, predicted)."""
    return _compute_percentage(2 * counts[..., 0], counts[..., 1] + counts[..., 2])


def count_matches(
    gold: Sequence[Post],
    predicted: Sequence[Post] | None = None,
    given: Sequence[Post] | None = None,
    *,
    review_set: bool = False,
) -> MetricCounts:
    """The total of `count_matches_by_post`."""
    return sum(count_matches_by_post(gold, predicted, given, review_set=review_set), MetricCounts())


def count_matches_by_post(
    gold: Sequence[Post],
    predicted: Sequence[Post] | None = None,
    given: Sequence[Post] | None = None,
    *,
    review_set: bool = False,
) -> list[MetricCounts]:
    """`predicted` has the model's own spans, and `given` its predictions for the gold spans.

    A `review_set` marks only what is evaluated. Predicted neutral entities are then dropped, and
    a text with overlapping aspects or an aspect of two polarities counts only for triplets.
    """
    has_opinions = any(aspect.opinions for post in gold for aspect in post.aspects or ())
    results = [MetricCounts(post_count=1) for _ in gold]
    for counts, label, prediction in zip(results, gold, predicted or (), strict=bool(predicted)):
        if not label.complete:
            continue
        aspects = _select_aspects(prediction, review_set)
        if not (review_set and _has_ambiguous_pairs(label)):
            _count_pairs(counts, label, aspects)
        _count_triplets(counts, label, prediction, aspects, has_opinions)
    for counts, label, prediction in zip(results, gold, given or (), strict=bool(given)):
        _count_given(counts, label, prediction)
    return results


def collect_outcomes(
    gold: Iterable[Post], predicted: Iterable[Post], *, review_set: bool = False
) -> list[tuple[float, bool]]:
    """Each predicted aspect's confidence, and whether its span and polarity are both correct."""
    outcomes = []
    for label, prediction in zip(gold, predicted, strict=True):
        if review_set and _has_ambiguous_pairs(label):
            continue
        pairs, unscored = _collect_pairs(label.aspects or ()), _find_unscored_spans(label)
        outcomes += [
            (aspect.confidence, (offsets, aspect.polarity) in pairs)
            for aspect in _select_aspects(prediction, review_set)
            if aspect.confidence is not None
            and (offsets := (aspect.start, aspect.end)) not in unscored
        ]
    return outcomes


def compute_calibration_error(outcomes: Sequence[tuple[float, bool]], bin_count: int = 10) -> float:
    """Expected calibration error over bins of equal width, from 0 to 1."""
    if not outcomes:
        return 0.0
    confidence, is_correct = np.array(outcomes, dtype=float).T
    bins = (confidence * bin_count).astype(int).clip(max=bin_count - 1)
    return round(float(np.abs(np.bincount(bins, confidence - is_correct)).sum()) / len(outcomes), 4)


def get_overlapping_aspects(post: Post) -> list[Aspect]:
    """The gold aspects that a reader set aside because they overlap others."""
    try:
        return _ASPECT_LIST.validate_python((post.model_extra or {}).get("overlapping_aspects", []))
    except ValidationError:  # A column of the user's own with that name.
        return []


def keep_spans_only(post: Post) -> Post:
    """The input of a given-span pass: `post` without any label that the pass is scored on."""
    spans = [Aspect(start=span.start, end=span.end, text=span.text) for span in post.aspects or ()]
    return post.model_copy(update={"aspects": spans, "implicit_aspects": None})


def _select_aspects(prediction: Post, review_set: bool) -> list[Aspect]:
    return [
        aspect
        for aspect in prediction.aspects or ()
        if not (review_set and aspect.aspect_type == "entity" and aspect.polarity == "neutral")
    ]


def _has_ambiguous_pairs(label: Post) -> bool:
    return bool(get_overlapping_aspects(label)) or any(
        aspect.polarity is None or len({span.polarity for span in aspect.opinions or ()}) > 1
        for aspect in label.aspects or ()
    )


def _find_unscored_spans(label: Post) -> set[Offsets]:
    """Gold spans without a polarity. A prediction on one is neither correct nor wrong."""
    return {(span.start, span.end) for span in label.aspects or () if not span.polarity}


def _collect_pairs(
    aspects: Iterable[Aspect], unscored: AbstractSet[Offsets] = frozenset()
) -> set[tuple[Offsets, Polarity | None]]:
    pairs = (((aspect.start, aspect.end), aspect.polarity) for aspect in aspects)
    return {pair for pair in pairs if pair[0] not in unscored}


def _count_pairs(counts: MetricCounts, label: Post, aspects: Sequence[Aspect]) -> None:
    sides, unscored = (label.aspects or [], aspects), _find_unscored_spans(label)
    counts.spans += _count_common(*({(span.start, span.end) for span in side} for side in sides))
    counts.pairs += _count_common(*(_collect_pairs(side, unscored) for side in sides))
    if all(aspect.aspect_type for aspect in label.aspects or ()):
        terms = ([span for span in side if span.aspect_type == "term"] for side in sides)
        counts.term_pairs += _count_common(*(_collect_pairs(side, unscored) for side in terms))


def _count_triplets(
    counts: MetricCounts,
    label: Post,
    prediction: Post,
    aspects: Sequence[Aspect],
    has_opinions: bool,
) -> None:
    """Predictions count only for the fields that `label` has.

    A post without aspects cannot show whether opinions were labelled; `has_opinions` decides.
    """
    gold_aspects = [*(label.aspects or ()), *get_overlapping_aspects(label)]
    unlabelled = {(span.start, span.end) for span in gold_aspects if span.opinions is None}
    gold, predicted = _collect_triplets(gold_aspects), set()
    if len(unlabelled) < len(gold_aspects) or (has_opinions and not gold_aspects):
        predicted = {item for item in _collect_triplets(aspects) if item.aspect not in unlabelled}
    if label.implicit_aspects is not None:
        gold |= _collect_implicit_triplets(label)
        predicted |= _collect_implicit_triplets(prediction)
    counts.triplets += _count_common(gold, predicted)
    counts.overlapping_triplets += (_count_overlaps(gold, predicted), len(gold), len(predicted))


def _collect_triplets(aspects: Iterable[Aspect]) -> set[Triplet]:
    return {
        Triplet(
            (aspect.start, aspect.end),
            (opinion.start, opinion.end),
            opinion.polarity or aspect.polarity,
        )
        for aspect in aspects
        for opinion in aspect.opinions or ()
    }


def _collect_implicit_triplets(post: Post) -> set[Triplet]:
    spans = post.implicit_aspects or ()
    return {Triplet(None, (span.start, span.end), span.polarity) for span in spans}


def _count_overlaps(gold: Iterable[Triplet], predicted: Iterable[Triplet]) -> int:
    """The size of a one-to-one matching in which overlapping opinions are equal."""
    groups: dict[Any, tuple[list[Offsets], list[Offsets]]] = defaultdict(lambda: ([], []))
    for side, triplets in enumerate((gold, predicted)):
        for aspect, opinion, polarity in triplets:
            groups[aspect, polarity][side].append(opinion)
    match_count = 0
    for gold_opinions, candidates in groups.values():
        candidates.sort(key=lambda offsets: offsets[::-1])
        for start, end in sorted(gold_opinions, key=lambda offsets: offsets[::-1]):
            overlapping = (span for span in candidates if span[0] < end and start < span[1])
            if match := next(overlapping, None):
                candidates.remove(match)
                match_count += 1
    return match_count


def _count_given(counts: MetricCounts, label: Post, prediction: Post) -> None:
    by_offsets = {(aspect.start, aspect.end): aspect for aspect in prediction.aspects or ()}
    for gold in label.aspects or ():
        aspect = by_offsets.get((gold.start, gold.end))
        if gold.polarity:
            column = POLARITIES.index(aspect.polarity) if aspect and aspect.polarity else -1
            counts.confusion[POLARITIES.index(gold.polarity), column] += 1
            counts.polarities += (bool(aspect and aspect.polarity == gold.polarity), 1, 1)
        if gold.category:
            counts.categories += (bool(aspect and aspect.category == gold.category), 1, 1)


def _count_common(gold: AbstractSet[Any], predicted: AbstractSet[Any]) -> tuple[int, int, int]:
    return len(gold & predicted), len(gold), len(predicted)


def _compute_f1_scores(name: str, counts: np.ndarray) -> dict[str, np.ndarray]:
    return {
        f"{name}_f1": compute_f1(counts),
        f"{name}_precision": _compute_percentage(counts[0], counts[2]),
        f"{name}_recall": _compute_percentage(counts[0], counts[1]),
    }


def _compute_percentage(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0 where `denominator` is 0."""
    return 100 * numerator / np.maximum(denominator, 1)
