"""A simulated annotator who enters the gold labels, and the keys, clicks and drags that takes."""

from collections.abc import Sequence
from statistics import mean

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.services.evaluation.evaluate import predict_for_scoring


def compute_mean_actions(gold: Sequence[Post], model: str) -> dict[str, float]:
    aided = mean(map(count_aided_actions, gold, *predict_for_scoring(gold, model)))
    return {"unaided": round(mean(map(count_unaided_actions, gold)), 3), "aided": round(aided, 3)}


def count_unaided_actions(gold: Post) -> int:
    """A drag and a digit for each aspect, then Enter."""
    return 2 * len(gold.aspects or ()) + 1


def count_aided_actions(gold: Post, suggestion: Post, given: Post) -> int:
    """`given` has the polarity that the editor fills in for each gold span."""
    remaining = list(suggestion.aspects or ())
    # The editor opens with its least confident span selected, so changing that one needs no click.
    selected = min(remaining, key=lambda aspect: aspect.confidence or 0, default=None)
    action_count = 1
    for label, prefilled in zip(gold.aspects or (), given.aspects or (), strict=True):
        covered = [aspect for aspect in remaining if _is_overlapping(aspect, label)]
        remaining = [aspect for aspect in remaining if not _is_overlapping(aspect, label)]
        # A drag over one span moves its edges and keeps its polarity.
        initial = covered[0] if len(covered) == 1 else prefilled
        needs_digit = label.polarity is not None and initial.polarity != label.polarity
        if [(aspect.start, aspect.end) for aspect in covered] != [(label.start, label.end)]:
            action_count += 1 + needs_digit
        elif needs_digit:
            action_count += 1 + (initial is not selected)
    return action_count + sum(1 + (spurious is not selected) for spurious in remaining)


def _is_overlapping(left: Aspect, right: Aspect) -> bool:
    return left.start < right.end and right.start < left.end
