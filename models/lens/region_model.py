"""The base class of Lens's image half, which is stored at `Lens.regions`.

B examples, N images, A aspects, R regions, W words, H the text encoder's hidden size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from aspectlens.annotations.schema import POLARITIES, AspectType
from aspectlens.models.base import to_numpy
from aspectlens.models.collator import Batch, Spans
from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.features import Example
from aspectlens.models.layers.region_loss import compute_region_loss
from aspectlens.models.lens.region_output import RegionOutput

NamedTensors = dict[str, Tensor]


@dataclass
class RegionBatchOutput:
    log_attention: Tensor  # (A, R + 1); index R is the "not pictured" slot.
    logit_shifts: Tensor  # (A, polarities); 0 for an example without an image.
    sentiment_logits: Tensor  # (B, polarities)
    has_image: Tensor  # (B,)

    def split(self, span_counts: Sequence[int]) -> list[RegionOutput | None]:
        """Each example's output, or None for an example without an image."""
        attention, shifts = to_numpy(self.log_attention), to_numpy(self.logit_shifts)
        offsets = pairwise(accumulate(span_counts, initial=0))
        rows = zip(offsets, to_numpy(self.sentiment_logits), self.has_image.tolist(), strict=True)
        return [
            RegionOutput(attention[start:stop], shifts[start:stop], logits) if has_image else None
            for (start, stop), logits, has_image in rows
        ]


@dataclass
class AspectInputs:
    """The aspects of one example, and the text encoder's outputs for it."""

    example: Example
    spans: list[tuple[int, int]]
    aspect_types: Sequence[AspectType | None] | None
    hidden_states: Tensor  # (W, H)
    embeddings: Tensor | None  # (W, H)


class RegionModel(nn.Module):
    """Attention over image regions, a polarity shift, and the image's sentiment.

    A subclass implements `project_images`, which depends only on the image, and `attend_regions`.
    `region_export` traces both, so their arguments and results are named tensors.
    """

    uses_text_states = False

    def __init__(self, image_backbone: ImageBackbone) -> None:
        super().__init__()
        self.image_backbone = image_backbone

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def project_images(self, features: NamedTensors) -> NamedTensors:
        """Maps encoder features to tensors (N, ...), among them `sentiment_logits`."""
        raise NotImplementedError

    def build_query_inputs(self, aspects: AspectInputs) -> NamedTensors:
        """The tensors (A, ...) that `attend_regions` takes as `query`."""
        raise NotImplementedError

    def attend_regions(self, image: NamedTensors, query: NamedTensors) -> NamedTensors:
        """`log_attention` and `logit_shifts` for one projected `image`, whose N is 1."""
        raise NotImplementedError

    def build_sample_inputs(self) -> tuple[NamedTensors, NamedTensors]:
        """Encoder features and query inputs of valid shapes, for tracing."""
        raise NotImplementedError

    def prepare(self, examples: Sequence[Example]) -> None:
        self.image_backbone.prepare_images((example.image for example in examples), self.device)

    def forward(
        self,
        examples: Sequence[Example],
        spans: Spans,
        hidden_states: Tensor,
        embeddings: Tensor | None = None,
        aspect_types: Sequence[AspectType | None] | None = None,
    ) -> RegionBatchOutput | None:
        """None if no example has an image. `hidden_states` and `embeddings` are (B, W, H)."""
        images = {index: example.image for index, example in enumerate(examples) if example.image}
        if not images:
            return None
        features = self.image_backbone.encode_images(list(images.values()), self.device)
        projected = self.project_images(features)
        ranges = list(zip(spans.first.tolist(), spans.last.tolist(), strict=True))
        rows_by_example: list[list[int]] = [[] for _ in examples]
        for row, index in enumerate(spans.example_index.tolist()):
            rows_by_example[index].append(row)
        region_count, polarity_count = features["patches"].shape[1], len(POLARITIES)
        output = RegionBatchOutput(
            torch.zeros(len(ranges), region_count + 1, device=self.device),
            torch.zeros(len(ranges), polarity_count, device=self.device),
            torch.zeros(len(examples), polarity_count, device=self.device),
            torch.tensor([index in images for index in range(len(examples))], device=self.device),
        )
        output.sentiment_logits[list(images)] = projected["sentiment_logits"].float()
        split_tensors = zip(*(values.split(1) for values in projected.values()), strict=True)
        for index, tensors in zip(images, split_tensors, strict=True):
            if rows := rows_by_example[index]:
                aspects = AspectInputs(
                    examples[index],
                    [ranges[row] for row in rows],
                    [aspect_types[row] for row in rows] if aspect_types else None,
                    hidden_states[index].detach(),
                    None if embeddings is None else embeddings[index].detach(),
                )
                image = dict(zip(projected, tensors, strict=True))
                attended = self.attend_regions(image, self.build_query_inputs(aspects))
                output.log_attention[rows] = attended["log_attention"].float()
                output.logit_shifts[rows] = attended["logit_shifts"].float()
        return output

    def compute_loss(self, output: RegionBatchOutput, batch: Batch) -> Tensor:
        """The losses of boxes, `pictured` labels and image sentiment labels, where present."""
        labels = [example.image_sentiment or (0, 0, 0) for example in batch.examples]
        targets = output.sentiment_logits.new_tensor(labels)
        sentiment_nll = -(targets * output.sentiment_logits.log_softmax(-1)).sum()
        sentiment_loss = sentiment_nll / targets.sum().clamp(min=1)
        return compute_region_loss(output.log_attention, batch) + sentiment_loss
