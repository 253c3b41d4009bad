import numpy as np
import pytest

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.services.evaluation.comparison import (
    Predictions,
    compare_models,
    compute_bootstrap_interval,
)
from aspectlens.services.informativeness import compute_informativeness
from benchmarks.loop.annotator import count_aided_actions, count_unaided_actions


def make_post(polarity, index=0, **fields):
    aspect = Aspect(start=0, end=3, polarity=polarity)
    return Post(id=str(index), text="tea time", aspects=[aspect], **fields)


def compare_accuracies(post_count, old_correct, new_correct, **fields):
    gold = [make_post("positive", index, **fields) for index in range(post_count)]
    old, new = (
        [make_post("positive" if index in correct else "negative") for index in range(post_count)]
        for correct in (old_correct, new_correct)
    )
    return compare_models(gold, Predictions(old, old), Predictions(new, new))


def test_a_clear_gain_is_better_and_lists_what_changed():
    result = compare_accuracies(100, range(50), range(2, 82))
    assert (result.verdict, result.gain) == ("better", 30)
    assert 18 < result.interval[0] < 30 < result.interval[1] < 42
    assert (result.fixed_count, [change.id for change in result.broken]) == (32, ["0", "1"])
    assert result.confusion[1][2] == [20, 0, 80]
    assert "tea" not in result.model_dump_json()


def test_a_clear_loss_is_worse():
    assert compare_accuracies(100, range(80), range(50)).verdict == "worse"


def test_a_small_gain_is_not_claimed_and_says_what_would_prove_it():
    result = compare_accuracies(40, range(20), range(3, 25))
    assert result.verdict == "unclear" and result.gain > 0
    assert "more labelled test posts" in result.summary


@pytest.mark.parametrize("posts", [0, 12])
def test_too_few_posts_claim_nothing(posts):
    result = compare_accuracies(posts, (), range(posts))
    assert (result.verdict, result.interval) == ("too few", None)
    assert f"{20 - posts} more labelled test posts" in result.summary
    assert f"about {10 * (20 - posts)} more" in result.summary


def test_posts_with_unmarked_aspects_are_compared_by_accuracy():
    result = compare_accuracies(40, range(10), range(30), complete=False)
    assert (result.measure, result.gain, result.verdict) == ("accuracy", 50, "better")


def test_the_bootstrap_is_paired_and_matches_drawing_posts_one_by_one():
    rng = np.random.default_rng(1)
    gold = rng.integers(1, 4, 300)
    before, after = (np.stack([rng.binomial(gold, p), gold, gold], 1) for p in (0.5, 0.6))
    assert compute_bootstrap_interval(before, before) == (0, 0)
    draws = rng.integers(0, 300, (4000, 300))
    gains = 100 * (after - before)[draws, 0].sum(1) / gold[draws].sum(1)
    expected = np.percentile(gains, [2.5, 97.5])
    assert compute_bootstrap_interval(before, after) == pytest.approx(expected, abs=0.6)


def make_suggestion(*aspects):
    keys = ("start", "end", "polarity", "confidence")
    return Post(
        text="tea and hot soup", aspects=[dict(zip(keys, a, strict=False)) for a in aspects]
    )


@pytest.mark.parametrize(
    ("suggested", "actions"),
    [
        ([(0, 3, "positive", 0.9), (12, 16, "negative", 0.5)], 1),
        ([(0, 3, "positive", 0.9), (12, 16, "neutral", 0.5)], 2),
        ([(0, 3, "neutral", 0.9), (12, 16, "negative", 0.5)], 3),
        ([(0, 3, "positive", 0.9), (8, 16, "negative", 0.5)], 2),
        ([(0, 3, "positive", 0.9), (4, 7, "neutral", 0.2)], 4),
    ],
)
def test_the_simulated_annotator_counts_the_editors_actions(suggested, actions):
    gold = make_suggestion((0, 3, "positive"), (12, 16, "negative"))
    filled_in = make_suggestion((0, 3, "positive"), (12, 16, "neutral"))
    assert count_unaided_actions(gold) == 5
    assert count_aided_actions(gold, make_suggestion(*suggested), filled_in) == actions


def test_a_post_with_lower_confidence_is_more_informative():
    confident, uncertain = (0, 3, "positive", 0.95), (12, 16, "neutral", 0.4)
    ranks = [
        compute_informativeness(make_suggestion(*aspects))
        for aspects in ([], [confident], [uncertain], [confident, uncertain])
    ]
    assert 0 < ranks[0] < ranks[1] < ranks[2] < ranks[3] < 1


def compare_fields(old, new):
    """Compare 40 posts. Each side is (its opinion's end offset, its category)."""

    def make_posts(opinion_end, category):
        fields = {"opinions": [{"start": 4, "end": opinion_end}], "category": category}
        aspect = Aspect(start=0, end=3, polarity="positive", **fields)
        return [Post(id=str(index), text="tea time", aspects=[aspect]) for index in range(40)]

    sides = (Predictions(make_posts(*side), make_posts(*side)) for side in (old, new))
    return compare_models(make_posts(8, "drinks"), *sides)


def test_triplets_and_categories_have_intervals_and_decide_the_verdict():
    result = compare_fields(old=(6, None), new=(8, "drinks"))
    expected = {"pair_f1": (0, 0), "triplet_f1": (100, 100), "category_accuracy": (100, 100)}
    assert (result.intervals, result.verdict, result.fixed_count) == (expected, "better", 40)
    assert result.fixed[0].new[0]["category"] == "drinks"
    assert "time" not in result.model_dump_json()


def test_a_gain_in_one_metric_does_not_hide_a_loss_in_another():
    result = compare_fields(old=(6, "drinks"), new=(8, "food"))
    assert result.verdict == "unclear" and "mixed" in result.summary


def test_macro_f1_omits_a_polarity_that_never_occurs():
    assert compare_accuracies(30, range(30), range(30)).scores[1]["macro_f1"] == 100
