"""Model outputs, in word indices of one window. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from aspectlens.annotations.schema import AspectType, Explanation, Polarity
from aspectlens.models.features import Example


@dataclass
class PolarSpan:
    """A predicted opinion or implicit aspect: words `first` to `last`, inclusive."""

    first: int
    last: int
    polarity: Polarity
    probability: float
    category: str | None = None


@dataclass
class SpanPrediction:
    """A model's prediction for one aspect. None means that the model does not predict the field."""

    first: int
    last: int
    logits: np.ndarray  # In the order of POLARITIES.
    span_probability: float = 1.0
    logits_without_image: np.ndarray | None = None
    grid: np.ndarray | None = None  # (rows, columns), summing to 1.
    in_picture: float = 0.0
    explanations: list[Explanation] = field(default_factory=list)
    aspect_type: AspectType | None = None
    opinions: list[PolarSpan] | None = None
    category: str | None = None


@dataclass
class WindowPrediction:
    """A model's prediction for one example."""

    spans: list[SpanPrediction]
    image_sentiment: np.ndarray | None = None  # Probabilities, in the order of POLARITIES.
    explanations: list[Explanation] = field(default_factory=list)
    implicit_spans: list[PolarSpan] | None = None


@dataclass(frozen=True)
class PredictOptions:
    given: bool = False  # Classify each example's targets, in order, instead of finding spans.
    attention: bool = False
    explain: bool = False
    fill_missing: bool = False  # With `given`: also predict the fields that the post lacks.

    @property
    def predicts_details(self) -> bool:
        """Whether aspect types, opinions, categories and implicit aspects are requested."""
        return self.fill_missing or not self.given


class WindowPredictor(Protocol):
    def predict(
        self, examples: Sequence[Example], options: PredictOptions
    ) -> list[WindowPrediction]: ...
