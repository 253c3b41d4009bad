"""Score and calibrate a model on dev posts."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression

from aspectlens.annotations.schema import POLARITIES, Post
from aspectlens.models.config import Calibration
from aspectlens.models.outputs import PredictOptions, SpanPrediction, WindowPredictor
from aspectlens.models.probabilities import compute_log_odds, softmax
from aspectlens.services.evaluation.metrics import compute_f1, count_matches, keep_spans_only
from aspectlens.services.inference.postprocessing import (
    Windows,
    build_predicted_post,
    locate_predictions,
    predict_windows,
)

MIN_ASPECTS_TO_CALIBRATE = 30
NOT_IN_GOLD = -1


class DevSet:
    """`posts` holds the windows of each dev post. The flags say what the model predicts."""

    def __init__(
        self,
        posts: Sequence[Windows],
        finds_spans: bool,
        finds_opinions: bool = False,
        assigns_categories: bool = False,
    ) -> None:
        self._posts = posts
        self._finds_opinions, self._assigns_categories = finds_opinions, assigns_categories
        self._span_posts: list[Windows] = []
        self._given_posts: list[Windows] = []
        for windows in posts:
            scores_spans = finds_spans and windows[0].post.complete
            (self._span_posts if scores_spans else self._given_posts).append(windows)

    def score(self, model: WindowPredictor) -> float:
        """The mean of pair F1, triplet F1 and the given-span accuracies, weighted by gold items.

        Polarity accuracy counts only on the posts whose spans cannot be scored.
        """
        spans = count_matches(*_predict_posts(model, self._span_posts, PredictOptions()))
        gold, given = _predict_posts(model, self._given_posts, PredictOptions(given=True))
        rows = [spans.pairs, count_matches(gold, None, given).polarities]
        if self._finds_opinions:
            rows.append(spans.triplets)
        if self._assigns_categories:
            options = PredictOptions(given=True, fill_missing=True)
            gold, given = _predict_posts(model, self._posts, options)
            rows.append(count_matches(gold, None, given).categories)
        counts = np.stack(rows)
        return round(float(compute_f1(counts) @ counts[:, 1] / max(counts[:, 1].sum(), 1)), 2)

    def calibrate(self, model: WindowPredictor, fallback: Calibration) -> Calibration:
        given = _match_predictions(model, self._posts, given=True)
        if len(given) < MIN_ASPECTS_TO_CALIBRATE:
            return fallback
        logits = np.stack([span.logits for span, _ in given])
        gold_cells = np.arange(len(given)), [gold_index for _, gold_index in given]
        fit = minimize_scalar(
            lambda temperature: -np.log(softmax(logits / temperature)[gold_cells] + 1e-12).mean(),
            bounds=(0.5, 10),
        )
        temperature = round(float(fit.x), 4)

        predicted = _match_predictions(model, self._span_posts, given=False)
        is_correct = [int(span.logits.argmax()) == gold_index for span, gold_index in predicted]
        if len(predicted) < MIN_ASPECTS_TO_CALIBRATE or len(set(is_correct)) < 2:
            return Calibration(temperature=temperature)
        features = [
            (
                compute_log_odds(span.span_probability),
                compute_log_odds(softmax(span.logits / temperature).max()),
            )
            for span, _ in predicted
        ]
        regression = LogisticRegression().fit(features, is_correct)
        weights = np.append(regression.coef_[0], regression.intercept_).round(4)
        return Calibration(temperature=temperature, weights=tuple(weights.tolist()))


def _predict_posts(
    model: WindowPredictor, posts: Sequence[Windows], options: PredictOptions
) -> tuple[list[Post], list[Post]]:
    """The gold posts, and the model's predictions for them."""
    gold = [windows[0].post for windows in posts]
    outputs = predict_windows(model, posts, options)
    return gold, [
        build_predicted_post(keep_spans_only(post), windows, output, options, Calibration())
        for post, windows, output in zip(gold, posts, outputs, strict=True)
    ]


def _match_predictions(
    model: WindowPredictor, posts: Sequence[Windows], given: bool
) -> list[tuple[SpanPrediction, int]]:
    """Each predicted span with the index of its gold polarity, or NOT_IN_GOLD."""
    matches = []
    outputs = predict_windows(model, posts, PredictOptions(given=given))
    for windows, output in zip(posts, outputs, strict=True):
        gold = windows[0].post
        polarities = {(aspect.start, aspect.end): aspect.polarity for aspect in gold.aspects or ()}
        for aspect, span in locate_predictions(gold, windows, output, given):
            if (aspect.start, aspect.end) not in polarities:
                matches.append((span, NOT_IN_GOLD))
            elif polarity := polarities[aspect.start, aspect.end]:
                matches.append((span, POLARITIES.index(polarity)))
    return matches
