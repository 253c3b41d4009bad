"""An image as tokens to attend to: a grid of regions, or words that describe the image.

B examples, K visual tokens, Q queries, A aspects.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Literal

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from aspectlens.annotations.schema import Explanation
from aspectlens.models.collator import Batch, pad_arrays, to_device
from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.encoders.image_phrases import build_photo_prompt
from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE, get_image_spec
from aspectlens.models.explanations import build_table_explanation, build_word_explanation
from aspectlens.models.features import Example
from aspectlens.models.layers.adjective_nouns import get_given_pairs
from aspectlens.models.layers.phrase_prior import PhrasePrior
from aspectlens.models.layers.region_loss import compute_region_loss
from aspectlens.models.layers.sequence import normalize_states
from aspectlens.models.layers.word_encoder import PaperConfig, StaticPhraseEncoder
from aspectlens.models.outputs import PredictOptions, SpanPrediction

MAX_WORD_TOKENS = 32
REGION_LOSS_WEIGHT = 0.5

# For each query of an example, the inclusive word range of the phrase that it stands for.
QuerySpans = Sequence[tuple[int, int] | None]


class VisualConfig(PaperConfig):
    visual: Literal["grid", "words", "none"] = "grid"
    picture_backbone: str = SIGLIP_BACKBONE
    regions: int = Field(49, ge=4, le=196)
    phrase_prior: bool = True  # Applies only to a backbone with a text tower.

    @field_validator("regions")
    @classmethod
    def _check_square(cls, regions: int) -> int:
        if isqrt(regions) ** 2 != regions:
            raise ValueError("give a square number, such as 16, 49 or 196")
        return regions


@dataclass
class VisualTokens:
    """The last token means "not in the picture". It is never masked, so no row is empty."""

    hidden_states: Tensor  # (B, K + 1, hidden_size)
    mask: Tensor  # (B, K + 1)
    bias: Tensor | None = None  # (B, Q, K + 1), to add to attention scores

    def drop_image(self) -> "VisualTokens":
        return VisualTokens(self.hidden_states[:, -1:], self.mask[:, -1:])


class VisualTokenEncoder(nn.Module):
    """`visual=words` reads a post's `caption` and, if `with_pairs` is set, its `anps`."""

    def __init__(self, text_backbone: str, config: VisualConfig, with_pairs: bool = True) -> None:
        super().__init__()
        self.is_grid, self.with_pairs = config.visual == "grid", with_pairs
        self.max_tokens = config.regions if self.is_grid else MAX_WORD_TOKENS
        self.prior: PhrasePrior | None = None
        if self.is_grid:
            spec = get_image_spec(config.picture_backbone)
            side = spec.fixed_side or isqrt(config.regions) * spec.patch_size
            self.image_backbone = ImageBackbone(config.picture_backbone, side)
            self.hidden_size: int = spec.hidden_size
            if config.phrase_prior and spec.has_text_tower:
                self.prior = PhrasePrior(self.image_backbone)
        else:
            self.phrases = StaticPhraseEncoder(text_backbone)
            self.hidden_size = self.phrases.hidden_size
        self.empty = nn.Parameter(torch.randn(self.hidden_size))

    def prepare(self, examples: Sequence[Example], query_spans: Sequence[QuerySpans]) -> None:
        if self.is_grid:
            self.image_backbone.prepare_images((x.image for x in examples), self.empty.device)
        if self.prior:
            prompt_lists = map(_build_prompts, examples, query_spans)
            prompts = [prompt for prompts in prompt_lists for prompt in prompts if prompt]
            self.image_backbone.prepare_prompts(prompts, self.empty.device)

    def forward(
        self, examples: Sequence[Example], query_spans: Sequence[QuerySpans]
    ) -> VisualTokens:
        device, bias = self.empty.device, None
        empty = self.empty.expand(len(examples), 1, -1)
        empty_mask = torch.ones(len(examples), 1, dtype=torch.bool, device=device)
        if not self.is_grid:
            hidden_states, mask = self.phrases([self._get_words(example) for example in examples])
        elif any(example.image for example in examples):
            regions, pooled = self._encode_images(examples)
            hidden_states = normalize_states(regions)
            mask = to_device(np.array([[bool(example.image)] for example in examples]), device)
            mask = mask.expand(-1, self.max_tokens)
            if self.prior:
                prompts = self._embed_prompts(examples, query_spans)
                bias = nn.functional.pad(self.prior(*prompts, regions, pooled), (0, 1))
        else:
            return VisualTokens(empty, empty_mask)
        return VisualTokens(
            torch.cat([hidden_states, empty], 1), torch.cat([mask, empty_mask], 1), bias
        )

    def has_input(self, example: Example) -> bool:
        return bool(example.image if self.is_grid else self._get_words(example))

    def compute_region_loss(self, weights: Tensor, batch: Batch) -> Tensor | float:
        """The loss of attention `weights` (A, K + 1). Not in the papers, and 0 without boxes."""
        if not (self.is_grid and any(example.image for example in batch.examples)):
            return 0.0
        return REGION_LOSS_WEIGHT * compute_region_loss((weights.float() + 1e-9).log(), batch)

    def add_image_outputs(
        self,
        examples: Sequence[Example],
        predictions: Sequence[SpanPrediction],
        text_only_logits: np.ndarray,
        weights_by_title: Mapping[str, np.ndarray],
        options: PredictOptions,
    ) -> None:
        """Complete each example's one prediction. The first of the weights is the overlay."""
        for row, (example, prediction) in enumerate(zip(examples, predictions, strict=True)):
            if self.has_input(example):
                prediction.logits_without_image = text_only_logits[row]
                self.set_overlay(prediction, next(iter(weights_by_title.values()))[row])
                for title, weights in weights_by_title.items() if options.explain else ():
                    prediction.explanations.append(self.explain(title, example, weights[row]))

    def set_overlay(self, prediction: SpanPrediction, weights: np.ndarray) -> None:
        if self.is_grid:
            prediction.grid = self._build_grid(weights)
            prediction.in_picture = 1 - float(weights[-1])

    def explain(self, title: str, example: Example, weights: np.ndarray) -> Explanation:
        note = f"{weights[-1]:.0%} of the attention is on “not in the picture”."
        if not self.is_grid:
            return build_word_explanation(title, self._get_words(example), {"": weights}, note)
        # Not renormalized: the sum of the grid is the weight on the image.
        grid = weights[:-1].reshape(isqrt(self.max_tokens), -1)
        return build_table_explanation("regions", title, grid, note=note)

    def _build_grid(self, weights: np.ndarray) -> np.ndarray:
        region_weights = weights[:-1].astype(float) + 1e-20
        return (region_weights / region_weights.sum()).reshape(isqrt(self.max_tokens), -1)

    def _get_words(self, example: Example) -> list[str]:
        pairs = map(" ".join, get_given_pairs(example.post) if self.with_pairs else [])
        return [*pairs, *(example.post.caption or "").rstrip(".").split()][:MAX_WORD_TOKENS]

    def _encode_images(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Regions (B, K, D) and pooled features (B, D); arbitrary for an example with no image."""
        images = list(dict.fromkeys(example.image for example in examples if example.image))
        features = self.image_backbone.encode_images(images, self.empty.device)
        regions = features["patches"]
        if regions.shape[1] != self.max_tokens:
            grid = regions.mT.unflatten(2, (isqrt(regions.shape[1]), -1))
            regions = nn.functional.adaptive_avg_pool2d(grid, isqrt(self.max_tokens)).flatten(2).mT
        indices = np.array([images.index(x.image) if x.image else 0 for x in examples])
        rows = to_device(indices, self.empty.device)
        return regions[rows], features["pooled"][rows]

    def _embed_prompts(
        self, examples: Sequence[Example], query_spans: Sequence[QuerySpans]
    ) -> tuple[Tensor, Tensor]:
        """The embeddings (B, Q, D) of the queries' phrases, and their mask (B, Q)."""
        device, index_by_prompt = self.empty.device, {"": 0}
        index_lists = [
            np.array([index_by_prompt.setdefault(x, len(index_by_prompt)) for x in prompts])
            for prompts in map(_build_prompts, examples, query_spans)
        ]
        table = torch.zeros(len(index_by_prompt), self.hidden_size, device=device)
        if prompts := list(index_by_prompt)[1:]:
            table[1:] = self.image_backbone.embed_prompts(prompts, device)
        indices = pad_arrays(index_lists, device)
        return table[indices], indices > 0


def _build_prompts(example: Example, query_spans: QuerySpans) -> list[str]:
    """Each query's prompt, which is empty if it has no phrase or `example` has no image."""
    text, words = example.post.text, example.words
    return [
        build_photo_prompt(text[words[span[0]].start : words[span[1]].end])
        if span and example.image
        else ""
        for span in query_spans
    ]
