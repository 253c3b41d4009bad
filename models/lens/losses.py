"""The labels of Lens's span heads, from examples. A field that a post lacks gives no loss."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from aspectlens.annotations.schema import ASPECT_TYPES, POLARITIES, Post
from aspectlens.models.collator import Spans, to_device
from aspectlens.models.features import Example, Target
from aspectlens.models.lens.decoding import NEGATIVE
from aspectlens.models.lens.heads import SpanLabel, compute_span_loss


def compute_aspect_loss(logits: Tensor, examples: Sequence[Example]) -> Tensor:
    """An aspect without a type may be of either."""

    def build_label(target: Target) -> SpanLabel:
        types = [target.aspect_type] if target.aspect_type else ASPECT_TYPES
        return target.first, target.last, [1 + ASPECT_TYPES.index(name) for name in types]

    labels = [
        [build_label(target) for target in example.targets] if example.post.complete else None
        for example in examples
    ]
    return compute_span_loss(logits, labels, [len(example.words) for example in examples])


def compute_implicit_loss(logits: Tensor, examples: Sequence[Example]) -> Tensor:
    labels = [
        _build_polar_labels(example.implicit_targets) if example.post.complete else None
        for example in examples
    ]
    return compute_span_loss(logits, labels, [len(example.words) for example in examples])


def compute_opinion_loss(logits: Tensor, examples: Sequence[Example]) -> Tensor:
    """`logits` has a row for each target of `examples`."""
    labels = [_build_polar_labels(t.opinions) for example in examples for t in example.targets]
    word_counts = [len(example.words) for example in examples for _ in example.targets]
    return compute_span_loss(logits, labels, word_counts)


def compute_complaint_loss(logits: Tensor, examples: Sequence[Example]) -> Tensor:
    """The summed cross-entropy over the examples whose implicit aspects are labelled."""
    labels = [
        (_is_complaint(example), example.post.complete and example.implicit_targets is not None)
        for example in examples
    ]
    targets, weights = logits.new_tensor(labels).unbind(1)
    return nn.functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")


def _is_complaint(example: Example) -> bool:
    findings = [target for target in example.targets if not example.is_handle(target.first)]
    findings += [opinion for target in example.targets for opinion in target.opinions or ()]
    findings += example.implicit_targets or ()
    return any(span.polarity and np.argmax(span.polarity) == NEGATIVE for span in findings)


def compute_category_loss(
    word_logits: Tensor, examples: Sequence[Example], categories: Sequence[str]
) -> Tensor:
    """The mean cross-entropy. In a post with any category, a span without one is class 0."""
    classes = {None: 0} | {name: 1 + index for index, name in enumerate(categories)}
    targets = [
        [t for t in (*example.targets, *(example.implicit_targets or ())) if t.category in classes]
        if _has_category(example.post)
        else []
        for example in examples
    ]
    spans = Spans.from_ranges(
        [[(target.first, target.last) for target in row] for row in targets], word_logits.device
    )
    gold = np.array([classes[target.category] for row in targets for target in row], np.int64)
    total = nn.functional.cross_entropy(
        spans.pool_mean(word_logits).float(), to_device(gold, word_logits.device), reduction="sum"
    )
    return total / max(len(gold), 1)


def _has_category(post: Post) -> bool:
    return any(aspect.category for aspect in post.aspects or ()) or any(
        aspect.category for aspect in post.implicit_aspects or ()
    )


def _build_polar_labels(targets: Sequence[Target] | None) -> list[SpanLabel] | None:
    """A span without a polarity may have any."""
    if targets is None:
        return None
    return [
        (
            target.first,
            target.last,
            [1 + i for i in range(len(POLARITIES)) if not target.polarity or target.polarity[i]],
        )
        for target in targets
    ]
