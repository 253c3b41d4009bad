from collections import defaultdict
from itertools import pairwise, product

import numpy as np
import pytest

from aspectlens.models.layers.crf_decoder import INSIDE, OUTSIDE, CrfDecoder, tags_to_spans


@pytest.mark.parametrize("seed", range(8))
def test_span_probabilities_equal_a_sum_over_every_path(seed):
    rng = np.random.default_rng(seed)
    emissions, transitions = 2 * rng.normal(size=(1 + seed % 5, 3)), rng.normal(size=(5, 3))
    transitions[OUTSIDE, INSIDE] = transitions[3, INSIDE] = -1e4
    total, span_weights = 0.0, defaultdict(float)
    for path in product(range(3), repeat=len(emissions)):
        transition_score = (
            sum(transitions[pair] for pair in pairwise((3, *path))) + transitions[4, path[-1]]
        )
        weight = np.exp(transition_score + emissions[range(len(path)), path].sum())
        total += weight
        for span in tags_to_spans(path):
            span_weights[span] += weight
    decoder = CrfDecoder(emissions, transitions)
    for span, weight in span_weights.items():
        assert decoder.compute_span_probability(*span) == pytest.approx(weight / total, abs=1e-9)
    expected = sorted(span for span, weight in span_weights.items() if weight / total > 0.5)
    assert [span[:2] for span in decoder.find_spans(0.5)] == expected


def test_a_long_and_certain_sentence_does_not_underflow():
    emissions = np.tile([900.0, -900, -900], (500, 1))
    emissions[250] = [-900, 900, -900]
    assert CrfDecoder(emissions, np.zeros((5, 3))).find_spans(0.4) == [(250, 250, pytest.approx(1))]
