"""Build a post's predicted record from a model's predictions for its windows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from aspectlens.annotations.schema import (
    POLARITIES,
    Aspect,
    Attention,
    ImplicitAspect,
    Opinion,
    Polarity,
    Post,
)
from aspectlens.models.config import Calibration
from aspectlens.models.features import Example
from aspectlens.models.outputs import (
    PolarSpan,
    PredictOptions,
    SpanPrediction,
    WindowPrediction,
    WindowPredictor,
)
from aspectlens.models.probabilities import compute_log_odds, softmax

Windows = Sequence[Example]


def predict_windows(
    predictor: WindowPredictor, posts: Sequence[Windows], options: PredictOptions
) -> list[list[WindowPrediction]]:
    """Each post's predictions, from one call for all windows of all posts."""
    needs_targets = not (options.predicts_details or options.attention or options.explain)

    def has_output(window: Example) -> bool:
        return bool(window.targets) or not needs_targets

    windows = [window for post in posts for window in post if has_output(window)]
    predictions = iter(predictor.predict(windows, options))
    return [
        [next(predictions) if has_output(window) else WindowPrediction([]) for window in post]
        for post in posts
    ]


def locate_predictions(
    post: Post, windows: Windows, predictions: Sequence[WindowPrediction], given: bool
) -> Iterator[tuple[Aspect, SpanPrediction]]:
    """Each predicted span as an aspect of the whole text, with its type, category and opinions.

    A given aspect keeps every field that it has.
    """
    given_aspects = iter(post.aspects or ())
    previous_end = 0
    for window, prediction in zip(windows, predictions, strict=True):
        for span in prediction.spans:
            if given:
                aspect = next(given_aspects).as_label()
            else:
                start, end, text = _locate_span(window, span)
                if span.first not in window.core_range or start < previous_end:
                    continue
                aspect, previous_end = Aspect(start=start, end=end, text=text), end
            aspect.aspect_type = aspect.aspect_type or span.aspect_type
            aspect.category = aspect.category or span.category
            if aspect.opinions is None and span.opinions is not None:
                aspect.opinions = [_build_opinion(window, opinion) for opinion in span.opinions]
            yield aspect, span


def build_predicted_post(
    post: Post,
    windows: Windows,
    predictions: Sequence[WindowPrediction],
    options: PredictOptions,
    calibration: Calibration,
) -> Post:
    aspects = []
    for aspect, span in locate_predictions(post, windows, predictions, options.given):
        probabilities = softmax(span.logits / calibration.temperature)
        polarity_index = int(probabilities.argmax())
        aspect.polarity = POLARITIES[polarity_index]
        aspect.probabilities = _key_by_polarity(probabilities)
        confidence = float(probabilities[polarity_index])
        if not options.given:
            confidence = _compute_confidence(span.span_probability, confidence, calibration)
        aspect.confidence = round(confidence, 6)
        if options.attention and span.grid is not None:
            grid = span.grid.astype(float).round(5).tolist()
            in_picture = round(min(max(span.in_picture, 0.0), 1.0), 4)
            aspect.attention = Attention(grid=grid, in_picture=in_picture)
        if options.attention and span.logits_without_image is not None:
            without_image = softmax(span.logits_without_image / calibration.temperature)
            aspect.picture_shift = _key_by_polarity(probabilities - without_image)
        if span.explanations:
            aspect.explanations = span.explanations
        aspects.append(aspect)
    implicit_aspects = post.implicit_aspects if options.given else None
    if implicit_aspects is None:
        implicit_aspects = _build_implicit_aspects(windows, predictions)
    sentiments = [p.image_sentiment for p in predictions if p.image_sentiment is not None]
    has_sentiment = options.attention and sentiments
    return post.model_copy(
        update={
            "aspects": aspects,
            "implicit_aspects": implicit_aspects,
            "picture_mood": _key_by_polarity(sentiments[0]) if has_sentiment else None,
            "explanations": [item for p in predictions for item in p.explanations] or None,
        }
    )


def _locate_span(window: Example, span: SpanPrediction | PolarSpan) -> tuple[int, int, str]:
    start, end = window.words[span.first].start, window.words[span.last].end
    return start, end, window.post.text[start:end]


def _build_opinion(window: Example, span: PolarSpan) -> Opinion:
    start, end, text = _locate_span(window, span)
    return Opinion(start=start, end=end, text=text, polarity=span.polarity)


def _build_implicit_aspects(
    windows: Windows, predictions: Sequence[WindowPrediction]
) -> list[ImplicitAspect] | None:
    if all(prediction.implicit_spans is None for prediction in predictions):
        return None
    aspects: list[ImplicitAspect] = []
    for window, prediction in zip(windows, predictions, strict=True):
        for span in prediction.implicit_spans or ():
            start, end, text = _locate_span(window, span)
            if span.first in window.core_range and not (aspects and start < aspects[-1].end):
                aspect = ImplicitAspect(start=start, end=end, text=text, polarity=span.polarity)
                aspect.category, aspect.confidence = span.category, round(span.probability, 6)
                aspects.append(aspect)
    return aspects


def _compute_confidence(
    span_probability: float, polarity_probability: float, calibration: Calibration
) -> float:
    if not calibration.weights:
        return min(span_probability, 1.0) * polarity_probability
    span_weight, polarity_weight, bias = calibration.weights
    logit = (
        span_weight * compute_log_odds(span_probability)
        + polarity_weight * compute_log_odds(polarity_probability)
        + bias
    )
    # A joint probability cannot exceed one of its marginals.
    return min(1 / (1 + math.exp(-logit)), polarity_probability)


def _key_by_polarity(values: np.ndarray) -> dict[Polarity, float]:
    return dict(zip(POLARITIES, values.round(6).tolist(), strict=True))
