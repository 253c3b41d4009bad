"""The interface that the trainer, the checkpoint format and prediction expect of every model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from aspectlens.models.collator import Batch
from aspectlens.models.config import ModelConfig
from aspectlens.models.features import Example
from aspectlens.models.outputs import PredictOptions, WindowPrediction

PREDICT_BATCH_SIZE = {"cpu": 16, "cuda": 256}


@dataclass(frozen=True)
class LearningRates:
    """Peak learning rates for training from the backbone."""

    encoder: float = 3e-4  # Adapters.
    heads: float = 1e-3
    full_encoder: float = 2e-5


class AspectModel(nn.Module):
    """Subclasses define `forward`, which returns the training loss, and `predict_batch`.

    A checkpoint holds exactly the parameters that require a gradient. Keep the text encoder in
    `self.encoder`: the trainer gives its parameters their own learning rate.
    """

    config_class: ClassVar[type[ModelConfig]] = ModelConfig
    learning_rates: ClassVar[LearningRates] = LearningRates()

    def __init__(self, backbone: str, config: Any) -> None:
        super().__init__()
        self.backbone = backbone
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, examples: Sequence[Example]) -> None:
        """Precompute frozen features in bulk. Called before training and before prediction."""

    def forward(self, batch: Batch) -> Tensor:
        """The loss of a labelled batch."""
        raise NotImplementedError

    def predict_batch(self, batch: Batch, options: PredictOptions) -> list[WindowPrediction]:
        raise NotImplementedError

    def predict(
        self, examples: Sequence[Example], options: PredictOptions
    ) -> list[WindowPrediction]:
        """Predict any number of examples, in batches of similar length. Call `eval()` first."""
        order = sorted(range(len(examples)), key=lambda index: len(examples[index].input_ids))
        batch_size = PREDICT_BATCH_SIZE.get(self.device.type, PREDICT_BATCH_SIZE["cpu"])
        predictions: dict[int, WindowPrediction] = {}
        # float16 has three more mantissa bits than bfloat16, enough to match the CPU's answers.
        autocast = torch.autocast("cuda", torch.float16, enabled=self.device.type == "cuda")
        with torch.no_grad(), autocast:
            for start in range(0, len(order), batch_size):
                indices = order[start : start + batch_size]
                batch = Batch.collate([examples[index] for index in indices], self.device)
                self.prepare(batch.examples)
                predictions.update(zip(indices, self.predict_batch(batch, options), strict=True))
        return [predictions[index] for index in range(len(examples))]

    def get_trainable_parameters(self) -> dict[str, nn.Parameter]:
        return {name: value for name, value in self.named_parameters() if value.requires_grad}


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    # A finite minimum, because -inf turns a fully masked row into NaN.
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1)


def get_training_autocast(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is several times slower than float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device.type))


@cache
def _has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
