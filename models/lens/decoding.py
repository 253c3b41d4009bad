"""Decode Lens's named outputs into predictions, alike for PyTorch and ONNX Runtime. No torch.

W words, A aspects, L span lengths, C categories.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aspectlens.annotations.schema import ASPECT_TYPES, POLARITIES, AspectType, Explanation
from aspectlens.models.features import Example
from aspectlens.models.layers.crf_decoder import CrfDecoder
from aspectlens.models.lens.config import LensConfig
from aspectlens.models.lens.region_output import RegionOutput
from aspectlens.models.outputs import PolarSpan, PredictOptions, SpanPrediction, WindowPrediction
from aspectlens.models.probabilities import softmax

MAX_SPAN_LENGTH = 12
MIN_CANDIDATE_PROBABILITY = 0.02
MIN_COMPLAINT_SPAN_PROBABILITY = 0.005
NEGATIVE = POLARITIES.index("negative")


class TextOutput(NamedTuple):
    """One example's outputs that depend on no aspect. W may include padding."""

    emissions: np.ndarray | None = None  # (W, 3), for the CRF
    transitions: np.ndarray | None = None
    aspect_probabilities: np.ndarray | None = None  # (W, L, aspect types)
    implicit_probabilities: np.ndarray | None = None  # (W, L, polarities)
    complaint_probability: np.ndarray | None = None  # A scalar.
    category_logits: np.ndarray | None = None  # (W, 1 + C)


class AspectOutput(NamedTuple):
    """The outputs for one example's aspects."""

    polarity_logits: np.ndarray  # (A, polarities)
    word_weights: np.ndarray  # (A, W)
    opinion_probabilities: np.ndarray | None = None  # (A, W, L, polarities)


class SelectedAspect(NamedTuple):
    first: int
    last: int
    probability: float
    aspect_type: AspectType | None = None


class WindowOutputs(NamedTuple):
    text: TextOutput
    aspects: Sequence[SelectedAspect]
    aspect_output: AspectOutput | None  # May be None when `aspects` is empty.
    regions: RegionOutput | None = None


class _Candidate(NamedTuple):
    first: int
    last: int
    class_index: int
    probability: float  # Of exactly this span.
    score: float  # The mean of that and of the probability of any overlapping span.


def select_aspects(
    example: Example, text: TextOutput, config: LensConfig, options: PredictOptions
) -> list[SelectedAspect]:
    """The aspect spans to classify: the example's targets, or those above their threshold."""
    word_count, probabilities = len(example.words), text.aspect_probabilities
    if options.given:
        return [
            SelectedAspect(
                target.first,
                target.last,
                1.0,
                target.aspect_type or _predict_type(probabilities, target.first, target.last),
            )
            for target in example.targets
        ]
    if probabilities is None:
        assert text.emissions is not None and text.transitions is not None
        decoder = CrfDecoder(text.emissions[:word_count], text.transitions)
        return [SelectedAspect(*span) for span in decoder.find_spans(config.span_threshold)]
    thresholds = {"entity": config.span_threshold, "term": config.term_threshold}
    return [
        SelectedAspect(span.first, span.last, span.probability, aspect_type)
        for span in _find_candidates(probabilities, word_count)
        if span.score > thresholds[aspect_type := ASPECT_TYPES[span.class_index]]
    ]


def decode_window(
    example: Example, outputs: WindowOutputs, config: LensConfig, options: PredictOptions
) -> WindowPrediction:
    text, aspects, output, regions = outputs
    word_count, spans = len(example.words), []
    for index, aspect in enumerate(aspects):
        assert output is not None
        logits = output.polarity_logits[index]
        span = SpanPrediction(aspect.first, aspect.last, logits, aspect.probability)
        if options.predicts_details:
            span.aspect_type = aspect.aspect_type
            span.category = _predict_category(text, config, span.first, span.last)
            if output.opinion_probabilities is not None:
                probabilities = output.opinion_probabilities[index]
                span.opinions = _decode_polar(probabilities, word_count, config.opinion_threshold)
        if options.explain:
            weights = [output.word_weights[index, :word_count].tolist()]
            span.explanations.append(
                Explanation(
                    title="Word attention",
                    kind="words",
                    columns=example.word_texts,
                    weights=weights,
                )
            )
        spans.append(span)
    prediction = WindowPrediction(spans)
    if options.predicts_details and text.implicit_probabilities is not None:
        opinions = [opinion for span in spans for opinion in span.opinions or ()]
        prediction.implicit_spans = [
            implicit
            for implicit in _decode_polar(
                text.implicit_probabilities, word_count, config.implicit_threshold
            )
            if all(implicit.last < other.first or other.last < implicit.first for other in opinions)
        ]
        prediction.implicit_spans = _reconcile_complaint(example, prediction, text, config)
        for implicit in prediction.implicit_spans:
            implicit.category = _predict_category(text, config, implicit.first, implicit.last)
    if regions:
        _apply_regions(prediction, regions)
    return prediction


def _reconcile_complaint(
    example: Example, prediction: WindowPrediction, text: TextOutput, config: LensConfig
) -> list[PolarSpan]:
    """The implicit spans, plus the likeliest negative one if no finding explains a complaint.

    A complaint's probability is often spread over many spans, none of which passes its threshold.
    """
    implicit_spans = prediction.implicit_spans or []
    probability, probabilities = text.complaint_probability, text.implicit_probabilities
    if probability is None or probabilities is None or not config.complaint_threshold:
        return implicit_spans
    aspects = [span for span in prediction.spans if not example.is_handle(span.first)]
    if (
        probability <= config.complaint_threshold
        or any(span.logits.argmax() == NEGATIVE for span in aspects)
        or any(span.polarity == "negative" for span in implicit_spans)
    ):
        return implicit_spans
    opinions = [opinion for span in prediction.spans for opinion in span.opinions or ()]
    first = np.arange(len(example.words))[:, None]
    last = first + np.arange(MAX_SPAN_LENGTH)
    scores = probabilities[: len(first), :, NEGATIVE] * (last < len(first))
    findings: list[SpanPrediction | PolarSpan] = [*prediction.spans, *opinions, *implicit_spans]
    for span in findings:
        scores[(first <= span.last) & (span.first <= last)] = 0
    start, offset = divmod(int(scores.argmax()), MAX_SPAN_LENGTH)
    if (score := float(scores[start, offset])) < MIN_COMPLAINT_SPAN_PROBABILITY:
        return implicit_spans
    complaint = PolarSpan(start, start + offset, "negative", score)
    return sorted([*implicit_spans, complaint], key=lambda span: span.first)


def _apply_regions(prediction: WindowPrediction, regions: RegionOutput) -> None:
    """Add one example's image outputs to its text-only `prediction`."""
    for index, span in enumerate(prediction.spans):
        span.logits_without_image = span.logits
        span.logits = span.logits + regions.logit_shifts[index]
        weights = softmax(regions.log_attention[index, :-1])
        span.grid = weights.reshape(round(len(weights) ** 0.5), -1)
        span.in_picture = 1 - float(np.exp(regions.log_attention[index, -1]))
    prediction.image_sentiment = softmax(regions.sentiment_logits)


def _find_candidates(probabilities: np.ndarray, word_count: int) -> list[_Candidate]:
    """Non-maximum suppression over (W, L, classes), in text order.

    A span whose boundaries are uncertain spreads its probability over several candidates, so each
    retained span's score also counts the candidates that it suppressed.
    """
    totals = probabilities[:word_count] @ np.ones(probabilities.shape[-1], np.float32)
    firsts, offsets = np.nonzero(totals > MIN_CANDIDATE_PROBABILITY)
    ranked = zip(totals[firsts, offsets].tolist(), firsts.tolist(), offsets.tolist(), strict=True)
    retained: list[tuple[int, int, float]] = []
    masses: list[float] = []
    for probability, first, offset in sorted(ranked, reverse=True):
        if (last := first + offset) >= word_count:
            continue
        for index, (other_first, other_last, _) in enumerate(retained):
            if first <= other_last and other_first <= last:
                masses[index] += probability
                break
        else:
            retained.append((first, last, probability))
            masses.append(probability)
    return sorted(
        _Candidate(
            first,
            last,
            int(probabilities[first, last - first].argmax()),
            probability,
            min((probability + min(mass, 1.0)) / 2, 1.0),
        )
        for (first, last, probability), mass in zip(retained, masses, strict=True)
    )


def _decode_polar(probabilities: np.ndarray, word_count: int, threshold: float) -> list[PolarSpan]:
    return [
        PolarSpan(span.first, span.last, POLARITIES[span.class_index], span.score)
        for span in _find_candidates(probabilities, word_count)
        if span.score > threshold
    ]


def _predict_type(probabilities: np.ndarray | None, first: int, last: int) -> AspectType | None:
    if probabilities is None:
        return None
    return ASPECT_TYPES[int(probabilities[first, min(last - first, MAX_SPAN_LENGTH - 1)].argmax())]


def _predict_category(text: TextOutput, config: LensConfig, first: int, last: int) -> str | None:
    if text.category_logits is None:
        return None
    class_index = int(text.category_logits[first : last + 1].mean(0).argmax())
    return config.categories[class_index - 1] if class_index else None
