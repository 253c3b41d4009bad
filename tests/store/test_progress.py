import pytest

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.agreement import (
    compute_agreement,
    compute_anchoring,
    compute_nominal_alpha,
    count_suggestion_changes,
)
from aspectlens.annotations.workflow.progress import compute_throughput, count_polarities
from aspectlens.annotations.workflow.queue import lease_tasks
from tests.store.helpers import add_users, import_train_posts, make_aspect, save_aspects


def test_alpha_matches_the_published_example():
    # Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability": four observers, twelve
    # units, nominal data, some of it missing.
    observers = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
    units = [[value for value in unit if value != "."] for unit in zip(*observers, strict=True)]
    assert compute_nominal_alpha(units) == pytest.approx(0.743, abs=0.0005)
    assert compute_nominal_alpha([["a", "a"]]) is None


def test_agreement_polarity_counts_and_throughput(store):
    first, second, third = import_train_posts(store, 3)
    ana, ben = add_users(store, "ana", "ben")
    assert compute_agreement(store, "p").span_f1 is None
    save_aspects(store, ana, first, seconds=1)
    save_aspects(store, ana, first, make_aspect(), make_aspect(5, 11, "negative"), seconds=3)
    save_aspects(store, ben, first, make_aspect(), make_aspect(5, 11, "negative"), seconds=9999)
    save_aspects(store, ana, second, make_aspect(), make_aspect(5, 11), seconds=8)
    save_aspects(store, ben, second, make_aspect(polarity="negative"))
    save_aspects(store, ana, third, make_aspect(), seconds=6)

    agreement = compute_agreement(store, "p")
    assert agreement.posts == 2
    assert (agreement.span_f1, agreement.pair_f1) == pytest.approx((600 / 7, 400 / 7))
    assert agreement.alpha == pytest.approx(1 - 5 * 2 / 18)
    assert [(pair.first, pair.second) for pair in agreement.pairs] == [("ana", "ben")]
    assert count_polarities(store, "p") == {"negative": 1, "neutral": 0, "positive": 2}
    throughputs = [
        (row.annotator, row.posts, row.median_seconds, row.posts_per_hour)
        for row in compute_throughput(store, "p")
    ]
    assert throughputs == [("ana", 3, 6, 600), ("ben", 2, 150, 24)]


def test_changes_to_suggestions_and_anchoring(store):
    suggested = [make_aspect(0, 2), make_aspect(3, 5), make_aspect(6, 8), make_aspect(9, 11)]
    rows = [
        Post(text=f"aa bb cc dd ee {split}", split=split, model="m", aspects=suggested)
        for split in ("train", "test")
    ]
    import_posts(store, "p", rows)
    (user,) = add_users(store, "ana")
    shown, blind = sorted(lease_tasks(store, "p", user), key=lambda task: task.blind)
    answer = [
        make_aspect(0, 2),
        make_aspect(3, 5, "negative"),
        make_aspect(6, 7),
        make_aspect(12, 14),
    ]
    save_aspects(store, user, shown.post_id, *answer, suggestion_id=shown.suggestion.id)
    save_aspects(store, user, blind.post_id, make_aspect(0, 2))
    assert list(count_suggestion_changes(store, "p").values()) == [1] * 5
    effect = compute_anchoring(store, "p")
    assert (effect.shown_f1, effect.blind_f1, effect.blind_posts) == (25, 40, 1)
