"""Compute probabilities of tags and of whole spans from a linear-chain CRF's scores. No torch."""

from collections.abc import Sequence

import numpy as np

from aspectlens.models.features import BEGIN, INSIDE, OUTSIDE

MAX_SPAN_WORDS = 24


def tags_to_spans(tags: Sequence[int]) -> list[tuple[int, int]]:
    """(first, last) of each B and the Is after it."""
    spans: list[tuple[int, int]] = []
    for position, tag in enumerate(tags):
        if tag == BEGIN:
            spans.append((position, position))
        elif tag != OUTSIDE and spans and spans[-1][1] == position - 1:
            spans[-1] = (spans[-1][0], position)
    return spans


class CrfDecoder:
    """The forward and backward passes over one sentence.

    `emissions` is (words, K). `transitions` is (K + 2, K): from each tag, then the scores of
    starting and of ending on each.
    """

    def __init__(self, emissions: np.ndarray, transitions: np.ndarray) -> None:
        emissions = emissions.astype(np.float64)
        weights = np.exp(transitions.astype(np.float64))
        self._transitions = weights[:-2]
        # The floor keeps a path open where the only likely tag is a forbidden one.
        self._emissions = np.exp(emissions - emissions.max(1, keepdims=True)) + 1e-30
        self._emissions[0] *= weights[-2]
        self._emissions[-1] *= weights[-1]
        self._forward = np.empty_like(self._emissions)
        self._backward = np.ones_like(self._emissions)
        incoming = self._backward[0]
        for position, emission in enumerate(self._emissions):
            emission /= incoming @ emission  # Rescaled in place, so that nothing underflows.
            self._forward[position] = incoming * emission
            incoming = self._forward[position] @ self._transitions
        for position in range(len(emissions) - 1, 0, -1):
            suffix = self._emissions[position] * self._backward[position]
            self._backward[position - 1] = self._transitions @ suffix

    def compute_marginals(self) -> np.ndarray:
        """(words, K): the probability of each tag at each word."""
        return self._forward * self._backward

    def decode_tags(self) -> list[int]:
        """The likeliest path, by Viterbi's method."""
        best, backpointers = self._emissions[0], []
        for emission in self._emissions[1:]:
            paths = best[:, None] / best.max() * self._transitions
            backpointers.append(paths.argmax(0))
            best = paths.max(0) * emission
        tags = [int(best.argmax())]
        for pointers in reversed(backpointers):
            tags.append(int(pointers[tags[-1]]))
        return tags[::-1]

    def decode_spans(self) -> list[tuple[int, int, float]]:
        """(first, last, probability) of the spans on the likeliest path."""
        return [
            (*span, self.compute_span_probability(*span))
            for span in tags_to_spans(self.decode_tags())
        ]

    def compute_span_probability(self, first: int, last: int) -> float:
        """The probability that exactly these words are one span."""
        path, tag = self._forward[first, BEGIN], BEGIN
        for position in range(first + 1, last + 1):
            path *= self._transitions[tag, INSIDE] * self._emissions[position, INSIDE]
            tag = INSIDE
        if last + 1 == len(self._emissions):
            return float(path)
        suffix = self._emissions[last + 1] * self._backward[last + 1]
        return float(path * (self._transitions[tag, :INSIDE] @ suffix[:INSIDE]))

    def find_spans(self, threshold: float) -> list[tuple[int, int, float]]:
        """(first, last, probability) of spans over `threshold`. The likelier wins an overlap."""
        # A span is no likelier than any of its tags, which leaves few to try.
        is_possible = self.compute_marginals() > threshold
        candidates = []
        for first in np.flatnonzero(is_possible[:, BEGIN]).tolist():
            for last in range(first, min(first + MAX_SPAN_WORDS, len(is_possible))):
                if last > first and not is_possible[last, INSIDE]:
                    break
                candidates.append((self.compute_span_probability(first, last), first, last))
        selected: list[tuple[int, int, float]] = []
        for probability, first, last in sorted(candidates, reverse=True):
            if probability > threshold and all(last < a or b < first for a, b, _ in selected):
                selected.append((first, last, probability))
        return sorted(selected)
