import random
import subprocess
import sys

import pytest

from aspectlens.annotations.schema import POLARITIES, Post
from aspectlens.services.evaluation.conventions import (
    drop_handles,
    follows_twitter15,
    trim_hashtags,
)
from aspectlens.services.evaluation.metrics import (
    collect_outcomes,
    compute_calibration_error,
    count_matches,
)


def make_span(start, end, polarity="positive", **fields):
    return {"start": start, "end": end, "polarity": polarity, **fields}


def make_post(*aspects, text="abcdefghij", **fields):
    return Post(text=text, aspects=list(aspects), **fields)


def score_post(gold, predicted=None, given=None, **options):
    counts = count_matches([gold], predicted and [predicted], given and [given], **options)
    return counts.compute_scores()


def test_both_ends_and_the_polarity_must_match():
    gold = make_post(make_span(0, 2), make_span(4, 5, "negative"))
    predicted = make_post(make_span(0, 3), make_span(4, 5, "negative"), make_span(6, 7, "neutral"))
    assert score_post(gold, predicted)["pair_f1"] == 40


def test_a_span_without_polarity_counts_only_as_a_span():
    gold = make_post(make_span(0, 1, None), make_span(2, 3), make_span(4, 5, None))
    scores = score_post(gold, make_post(make_span(0, 1, "negative"), make_span(2, 3)))
    assert (scores["pair_f1"], scores["aspect_f1"]) == (100, 80)


def test_an_incomplete_post_scores_given_spans_and_omits_an_absent_polarity():
    gold = make_post(make_span(0, 1), make_span(2, 3, "negative"), complete=False)
    predicted = make_post(make_span(0, 1), make_span(2, 3))
    expected = {"accuracy": 50, "macro_f1": 33.33, "mean_recall": 50}
    assert score_post(gold, predicted, predicted) == expected


def test_a_failed_prediction_is_a_miss():
    gold, failed = make_post(make_span(0, 1)), Post(text="abcdefghij", error="failed")
    scores = count_matches([gold, gold], [failed, gold], [failed, gold]).compute_scores()
    assert (scores["accuracy"], scores["pair_recall"], scores["mean_recall"]) == (50, 50, 50)


def test_triplets_use_the_polarity_of_the_opinion_and_match_one_to_one():
    opinions = [make_span(2, 5), make_span(6, 7, "negative")]
    gold = make_post(
        make_span(0, 1, "neutral", opinions=opinions), implicit_aspects=[make_span(8, 10)]
    )
    opinions = [make_span(2, 3), make_span(4, 5), make_span(6, 7, "negative")]
    predicted = make_post(
        make_span(0, 1, opinions=opinions), implicit_aspects=[make_span(8, 10, "negative")]
    )
    scores = score_post(gold, predicted)
    assert (scores["triplet_f1"], scores["triplet_overlap_f1"]) == (28.57, 57.14)


def test_fields_that_are_not_labelled_are_not_scored():
    aspect = make_span(0, 1, opinions=[make_span(2, 3)])
    predicted = make_post(aspect | {"aspect_type": "term"}, implicit_aspects=[make_span(5, 6)])
    plain_scores = score_post(make_post(make_span(0, 1)), predicted, predicted)
    assert not {"triplet_f1", "term_pair_f1", "category_accuracy"} & plain_scores.keys()
    assert score_post(make_post(aspect), predicted)["triplet_f1"] == 100
    implicit_only = make_post(make_span(0, 1), implicit_aspects=[make_span(5, 6)])
    assert score_post(implicit_only, predicted)["triplet_f1"] == 100


def test_an_opinion_in_a_post_without_aspects_is_a_false_positive():
    post = make_post(make_span(0, 1, opinions=[make_span(2, 3)]))
    assert count_matches([post, make_post()], [post, post]).triplets.tolist() == [1, 1, 2]


def test_term_pair_f1_ignores_entities():
    term = make_span(0, 1, aspect_type="term")
    gold = make_post(term, make_span(2, 3, aspect_type="entity"))
    scores = score_post(gold, make_post(term, make_span(4, 5, aspect_type="entity")))
    assert (scores["pair_f1"], scores["term_pair_f1"]) == (50, 100)


def test_category_accuracy_is_over_the_gold_aspects_that_have_one():
    gold = make_post(make_span(0, 1, category="a"), make_span(2, 3, category="b"), make_span(4, 5))
    given = make_post(*(make_span(start, start + 1, category="a") for start in (0, 2, 4)))
    assert score_post(gold, given=given)["category_accuracy"] == 50


def test_a_review_set_drops_neutral_entities_and_ambiguous_pairs():
    aspect = make_span(0, 1, opinions=[make_span(2, 3)])
    mixed = make_span(0, 1, "neutral", opinions=[make_span(2, 3), make_span(4, 5, "negative")])
    overlapping = make_span(0, 2, opinions=[make_span(6, 7)])
    gold = [
        make_post(aspect),
        make_post(mixed),
        make_post(aspect, overlapping_aspects=[overlapping]),
    ]
    entity = make_span(8, 9, "neutral", aspect_type="entity", confidence=0.9)
    predicted = [make_post(aspect | {"confidence": 0.8}, entity)] * 3
    counts = count_matches(gold, predicted, review_set=True)
    assert (counts.pairs.tolist(), counts.triplets.tolist()) == ([1, 1, 1], [3, 5, 3])
    assert collect_outcomes(gold, predicted, review_set=True) == [(0.8, True)]
    assert count_matches(gold, predicted).pairs.tolist() == [2, 3, 6]


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_symmetric_and_overlap_is_never_stricter(seed):
    rng = random.Random(seed)

    def draw_spans():
        starts = rng.sample(range(8), rng.randrange(3))
        return [make_span(x, x + rng.randint(1, 2), rng.choice(POLARITIES)) for x in starts]

    def draw_post():
        aspects = [make_span(x, x + 1, opinions=draw_spans()) for x in rng.sample(range(3), 2)]
        return make_post(*aspects, implicit_aspects=draw_spans())

    left, right = ([draw_post() for _ in range(60)] for _ in range(2))
    scores = count_matches(left, right).compute_scores()
    assert scores["triplet_f1"] == count_matches(right, left).compute_scores()["triplet_f1"]
    assert 0 < scores["triplet_f1"] < scores["triplet_overlap_f1"] < 100
    assert set(count_matches(left, left, left).compute_scores().values()) == {100}


def test_the_twitter15_convention_is_recognised_and_mapped():
    text = "RT @ bob : # Lisbon with @ ana"
    twitter15 = make_post(make_span(11, 19), text=text)
    twitter17 = make_post(make_span(13, 19), make_span(27, 30), text=text)
    assert follows_twitter15([twitter15]) and not follows_twitter15([twitter17])
    assert trim_hashtags(twitter15).aspects == drop_handles(twitter17).aspects


def test_calibration_error_weights_each_bin_by_its_size():
    outcomes = [(0.95, True), (0.95, False), (0.25, False), (0.25, False)]
    assert compute_calibration_error(outcomes) == pytest.approx((0.45 + 0.25) / 2)


def test_the_scorer_needs_only_numpy_and_pydantic():
    code = "import sys, aspectlens.services.evaluation.metrics; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "sqlalchemy", "PIL", "scipy"} & set(modules)
