"""Lens: one encoder pass, span heads, and for each aspect attention over words and image regions.

B examples, T tokens, W words, A aspects, H the encoder's hidden size.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from aspectlens.annotations.schema import ASPECT_TYPES, POLARITIES, AspectType
from aspectlens.models.base import AspectModel, LearningRates, to_numpy
from aspectlens.models.collator import Batch, Spans, pad_arrays
from aspectlens.models.encoders.text import TextEncoder
from aspectlens.models.features import Example
from aspectlens.models.layers.crf import CRF
from aspectlens.models.lens import losses
from aspectlens.models.lens.config import LensConfig
from aspectlens.models.lens.decoding import (
    AspectOutput,
    SelectedAspect,
    TextOutput,
    WindowOutputs,
    decode_window,
    select_aspects,
)
from aspectlens.models.lens.heads import (
    CategoryHead,
    ComplaintHead,
    OpinionHead,
    PolarityHead,
    SpanScorer,
)
from aspectlens.models.lens.region_model import RegionBatchOutput
from aspectlens.models.lens.region_output import RegionOutput
from aspectlens.models.lens.regions import build_region_model
from aspectlens.models.outputs import PredictOptions, WindowPrediction

SPAN_LOSS_WEIGHT = 0.5
SCORER_SIZE = 128

NamedTensors = dict[str, Tensor]


class Lens(AspectModel):
    config_class = LensConfig
    learning_rates = LearningRates(encoder=4e-4)
    config: LensConfig

    def __init__(self, backbone: str, config: LensConfig) -> None:
        super().__init__(backbone, config)
        self.encoder = TextEncoder(backbone, config)
        hidden_size = self.encoder.hidden_size
        if config.case_embeddings:
            self.encoder.unfreeze_token_types()
        if config.aspect_types:
            self.aspects = SpanScorer(hidden_size, SCORER_SIZE, len(ASPECT_TYPES))
        else:
            self.tagger = nn.Sequential(nn.Dropout(0.1), nn.Linear(hidden_size, 3))
            self.crf = CRF()
        self.polarity = PolarityHead(hidden_size)
        if config.opinions:
            self.opinions = OpinionHead(hidden_size, config.opinion_hidden_size)
            self.implicit_aspects = SpanScorer(hidden_size, SCORER_SIZE, len(POLARITIES))
        if config.complaint_threshold:
            self.complaint = ComplaintHead(hidden_size)
        if config.categories:
            self.categories = CategoryHead(hidden_size, len(config.categories))
        if config.picture_backbone:
            self.regions = build_region_model(
                config.picture_backbone, config.picture_side, hidden_size
            )

    def prepare(self, examples: Sequence[Example]) -> None:
        if self.config.picture_backbone:
            self.regions.prepare(examples)

    def encode(self, batch: Batch) -> Tensor:
        """Word states (B, W, H)."""
        case_ids = None
        if self.config.case_embeddings:
            rows = [example.build_case_ids() for example in batch.examples]
            case_ids = pad_arrays(rows, batch.input_ids.device)
        return self.encoder(batch.input_ids, batch.attention_mask, batch.pooling, case_ids)

    def score_text(self, hidden_states: Tensor, word_mask: Tensor) -> NamedTensors:
        """The fields of `TextOutput` that this model has, each with a leading batch axis."""
        outputs = {}
        if self.config.aspect_types:
            outputs["aspect_probabilities"] = _to_probabilities(self.aspects(hidden_states))
        else:
            outputs["emissions"] = self.tagger(hidden_states)
            table = self.crf.get_transition_table()
            outputs["transitions"] = table[None].expand(hidden_states.shape[0], -1, -1)
        if self.config.opinions:
            logits = self.implicit_aspects(hidden_states)
            outputs["implicit_probabilities"] = _to_probabilities(logits)
        if self.config.complaint_threshold:
            outputs["complaint_probability"] = self.complaint(hidden_states, word_mask).sigmoid()
        if self.config.categories:
            outputs["category_logits"] = self.categories(hidden_states, word_mask)
        return outputs

    def score_aspects(self, hidden_states: Tensor, word_mask: Tensor, spans: Spans) -> NamedTensors:
        """The fields of `AspectOutput` that this model has."""
        logits, weights = self.polarity(hidden_states, word_mask, spans)
        outputs = {"polarity_logits": logits, "word_weights": weights}
        if self.config.opinions:
            opinion_logits = self.opinions(hidden_states, word_mask, spans)
            outputs["opinion_probabilities"] = _to_probabilities(opinion_logits)
        return outputs

    def forward(self, batch: Batch) -> Tensor:
        return self.compute_loss(batch, self.encode(batch))

    def compute_loss(self, batch: Batch, hidden_states: Tensor) -> Tensor:
        examples, word_mask = batch.examples, batch.word_mask
        if self.config.aspect_types:
            loss = losses.compute_aspect_loss(self.aspects(hidden_states), examples) / len(examples)
        else:
            emissions = self.tagger(hidden_states)
            loss = self.crf.compute_loss(emissions, batch.tags, word_mask, batch.complete)
        if self.config.opinions:
            implicit = losses.compute_implicit_loss(self.implicit_aspects(hidden_states), examples)
            opinion_logits = self.opinions(hidden_states, word_mask, batch.spans)
            opinion = losses.compute_opinion_loss(opinion_logits, examples)
            loss = loss + (implicit + opinion) / len(examples)
        if self.config.complaint_threshold:
            complaint_logits = self.complaint(hidden_states, word_mask)
            loss = loss + losses.compute_complaint_loss(complaint_logits, examples) / len(examples)
        loss = SPAN_LOSS_WEIGHT * loss
        if self.config.categories:
            word_logits = self.categories(hidden_states, word_mask)
            loss = loss + losses.compute_category_loss(
                word_logits, examples, self.config.categories
            )
        logits, _ = self.polarity(hidden_states, word_mask, batch.spans)
        aspect_types = [target.aspect_type for example in examples for target in example.targets]
        if regions := self._attend_regions(batch, hidden_states, batch.spans, aspect_types):
            logits = logits + regions.logit_shifts
            loss = loss + self.regions.compute_loss(regions, batch)
        return loss + batch.compute_polarity_loss(logits)

    def predict_batch(self, batch: Batch, options: PredictOptions) -> list[WindowPrediction]:
        return [
            decode_window(example, outputs, self.config, options)
            for example, outputs in zip(batch.examples, self.run_batch(batch, options), strict=True)
        ]

    def run_batch(self, batch: Batch, options: PredictOptions) -> list[WindowOutputs]:
        """Each example's outputs, before decoding."""
        examples, hidden_states = batch.examples, self.encode(batch)
        arrays = _to_arrays(self.score_text(hidden_states, batch.word_mask))
        texts = [TextOutput(**_index_arrays(arrays, row)) for row in range(len(examples))]
        selected = [
            select_aspects(example, text, self.config, options)
            for example, text in zip(examples, texts, strict=True)
        ]
        spans = Spans.from_ranges([[a[:2] for a in aspects] for aspects in selected], self.device)
        arrays = _to_arrays(self.score_aspects(hidden_states, batch.word_mask, spans))
        regions = self._predict_regions(batch, hidden_states, spans, selected)
        outputs, stop = [], 0
        for aspects, text, region in zip(selected, texts, regions, strict=True):
            start, stop = stop, stop + len(aspects)
            aspect_output = AspectOutput(**_index_arrays(arrays, slice(start, stop)))
            outputs.append(WindowOutputs(text, aspects, aspect_output, region))
        return outputs

    def _predict_regions(
        self,
        batch: Batch,
        hidden_states: Tensor,
        spans: Spans,
        selected: Sequence[Sequence[SelectedAspect]],
    ) -> Sequence[RegionOutput | None]:
        aspect_types = [aspect.aspect_type for aspects in selected for aspect in aspects]
        regions = self._attend_regions(batch, hidden_states, spans, aspect_types)
        return regions.split([*map(len, selected)]) if regions else [None] * len(selected)

    def _attend_regions(
        self,
        batch: Batch,
        hidden_states: Tensor,
        spans: Spans,
        aspect_types: Sequence[AspectType | None],
    ) -> RegionBatchOutput | None:
        if not (self.config.picture_backbone and any(example.image for example in batch.examples)):
            return None
        embeddings = None
        if self.regions.uses_text_states:
            embeddings = self.encoder.embed_words(batch.input_ids, batch.pooling)
        return self.regions(batch.examples, spans, hidden_states, embeddings, aspect_types)


def _to_probabilities(span_logits: Tensor) -> Tensor:
    """The probabilities of a `SpanScorer`'s classes, without "no span"."""
    return span_logits.float().softmax(-1)[..., 1:]


def _to_arrays(tensors: NamedTensors) -> dict[str, np.ndarray]:
    return {name: to_numpy(tensor) for name, tensor in tensors.items()}


def _index_arrays(arrays: dict[str, np.ndarray], index: int | slice) -> dict[str, np.ndarray]:
    return {name: array[index] for name, array in arrays.items()}
