"""Scores of the general scheme on each evaluation set."""

import re
from collections.abc import Sequence
from statistics import mean

from aspectlens.annotations.schema import Domain, Post
from aspectlens.models.config import Calibration
from aspectlens.models.features import build_examples
from aspectlens.models.outputs import PredictOptions, WindowPredictor
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.evaluation.conventions import drop_handles
from aspectlens.services.evaluation.metrics import (
    collect_outcomes,
    compute_calibration_error,
    count_matches,
)
from aspectlens.services.inference.postprocessing import build_predicted_post, predict_windows

REPORTED_METRICS = ("pair_f1", "term_pair_f1", "triplet_f1", "triplet_overlap_f1")

_BAG = re.compile(r"(?i)\b(?:bags?|baggage|luggage|suitcases?)\b")


def predict_posts(
    model: WindowPredictor,
    backbone: str,
    posts: Sequence[Post],
    options: PredictOptions,
    calibration: Calibration,
    domain: Domain | None = None,
) -> list[Post]:
    """Predict with a model that is in memory rather than in a checkpoint."""
    windows = [build_examples(post, load_tokenizer(backbone), None, domain) for post in posts]
    predictions = predict_windows(model, windows, options)
    return [
        build_predicted_post(post, post_windows, prediction, options, calibration)
        for post, post_windows, prediction in zip(posts, windows, predictions, strict=True)
    ]


def has_complaint(post: Post) -> bool:
    """Whether `post` has a negative implicit aspect, or a negative aspect that is no handle."""
    findings = (*(drop_handles(post).aspects or ()), *(post.implicit_aspects or ()))
    return any(span.polarity == "negative" for span in findings)


def score_set(name: str, gold: Sequence[Post], predicted: Sequence[Post]) -> dict[str, float]:
    """The metrics of the set `name` of `load_evaluation_sets`."""
    if name == "luggage":
        named = [
            any(a.polarity == "negative" and _BAG.search(a.text) for a in post.aspects or ())
            for post in predicted
            if _BAG.search(post.text)
        ]
        return {"bag_recall": _compute_percentage(named), "post_count": len(named)}
    if name in ("airline", "industries"):
        flags: dict[bool | None, list[bool]] = {True: [], False: [], None: []}
        for label, prediction in zip(gold, predicted, strict=True):
            flags[(label.model_extra or {}).get("is_complaint")].append(has_complaint(prediction))
        return {
            "complaint_recall": _compute_percentage(flags[True]),
            "false_alarms": _compute_percentage(flags[False]),
            "complaint_count": len(flags[True]),
            "other_count": len(flags[False]),
        }
    is_review_set = name.startswith(("dmaste", "memd"))
    scores = count_matches(gold, predicted, review_set=is_review_set).compute_scores()
    outcomes = collect_outcomes(gold, predicted, review_set=is_review_set)
    term_outcomes = collect_outcomes(gold, map(_keep_terms, predicted), review_set=is_review_set)
    return {key: scores[key] for key in REPORTED_METRICS if key in scores} | {
        "calibration_error": compute_calibration_error(outcomes),
        "term_calibration_error": compute_calibration_error(term_outcomes),
        "post_count": len(gold),
    }


def _keep_terms(post: Post) -> Post:
    terms = [aspect for aspect in post.aspects or () if aspect.aspect_type == "term"]
    return post.model_copy(update={"aspects": terms})


def _compute_percentage(flags: Sequence[bool]) -> float:
    return round(100 * mean(flags), 1) if flags else 0.0
