"""Export an image backbone's towers to ONNX in int8.

Run as `python -m aspectlens.models.encoders.image_export BACKBONE SIDE OUTPUT_DIRECTORY`. A
separate process returns the export's peak memory to the operating system when it exits.
"""

import copy
import logging
import shutil
import sys
import warnings
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn
from transformers.models.siglip.modeling_siglip import SiglipMLP

from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_loader import load_image_encoder, load_prompt_encoder
from aspectlens.models.encoders.image_phrases import tokenize_prompts
from aspectlens.models.encoders.image_runtime import IMAGE_GRAPH, TEXT_GRAPH
from aspectlens.models.encoders.image_spec import get_image_spec
from aspectlens.models.encoders.onnx_graphs import export_graph
from aspectlens.models.encoders.quantization import smooth_activations

OUTLIER_RATIO = 1 / 24  # Of an MLP's hidden channels: 128 of 3,072.
# Calibration inputs, which only determine the range of each channel.
CALIBRATION_IMAGES = ("china.jpg", "flower.jpg")  # Installed with scikit-learn.
CALIBRATION_PROMPTS = (
    "a photo of a dog.",
    "a photo of battery life.",
    "a photo of lisbon.",
    "a photo of maria santos.",
    "northwind logo",
    "a photo of the view from our hotel room.",
    "a photo of fried rice.",
    "a photo of red leather jacket.",
)


class _MixedPrecisionMlp(nn.Module):
    """An MLP as the sum of two, so that its outlier channels stay in fp32 (Dettmers et al. 2022).

    In SigLIP's last layers a few hidden channels are so large that, even after smoothing, an int8
    scale that covers them leaves the other channels too few levels.
    """

    def __init__(self, mlp: SiglipMLP, channel_peaks: Tensor) -> None:
        super().__init__()
        channels = channel_peaks.argsort(descending=True)
        outlier_count = max(1, round(len(channels) * OUTLIER_RATIO))
        self.quantized = _select_channels(mlp, channels[outlier_count:])
        self.full_precision = _select_channels(mlp, channels[:outlier_count])
        self.full_precision.fc2.bias = None

    def forward(self, hidden_states: Tensor) -> Tensor:
        return self.quantized(hidden_states) + self.full_precision(hidden_states)


def _select_channels(mlp: SiglipMLP, channels: Tensor) -> Any:
    subset = copy.deepcopy(mlp)
    subset.fc1.weight = nn.Parameter(mlp.fc1.weight[channels], False)
    subset.fc1.bias = nn.Parameter(mlp.fc1.bias[channels], False)
    subset.fc2.weight = nn.Parameter(mlp.fc2.weight[:, channels], False)
    return subset


def _split_outlier_channels(encoder: nn.Module, run_samples: Callable[[], object]) -> None:
    parents: list[Any] = [
        module for module in encoder.modules() if isinstance(getattr(module, "mlp", 0), SiglipMLP)
    ]
    peaks: dict[nn.Module, Tensor] = {}

    def record_peaks(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[layer] = inputs[0].abs().flatten(0, -2).amax(0)

    hooks = [parent.mlp.fc2.register_forward_pre_hook(record_peaks) for parent in parents]
    run_samples()
    for hook in hooks:
        hook.remove()
    for parent in parents:
        if parent.mlp.fc2 in peaks:
            parent.mlp = _MixedPrecisionMlp(parent.mlp, peaks.pop(parent.mlp.fc2))


def _export_tower(encoder: nn.Module, input_name: str, samples: Tensor, path: Path) -> None:
    _split_outlier_channels(encoder, lambda: encoder(samples))
    smooth_activations(encoder, lambda: encoder(samples))
    # The batch size is 1: dynamic quantization would make each result depend on its batch.
    export_graph(encoder.forward, encoder, {input_name: (samples[:1], {})}, path, int8=True)


@torch.no_grad()
def export_image_backbone(backbone: str, side: int, output_directory: Path) -> None:
    """Create `output_directory` atomically, unless it exists or another process creates it."""
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(output_directory.with_suffix(".lock")):
        if output_directory.exists():
            return
        temp_directory = output_directory.with_suffix(".partial")
        shutil.rmtree(temp_directory, ignore_errors=True)
        temp_directory.mkdir()
        spec = get_image_spec(backbone)
        paths = [str(files("sklearn.datasets.images") / name) for name in CALIBRATION_IMAGES]
        pixels = [ImageFile.from_path(path).load_pixels(side, spec.normalization) for path in paths]
        _export_tower(
            load_image_encoder(backbone, shared=False),
            "pixels",
            torch.stack([torch.from_numpy(array) for array in pixels]),
            temp_directory / IMAGE_GRAPH,
        )
        if spec.has_text_tower:
            _export_tower(
                load_prompt_encoder(backbone, shared=False),
                "input_ids",
                torch.from_numpy(tokenize_prompts(backbone, CALIBRATION_PROMPTS)),
                temp_directory / TEXT_GRAPH,
            )
        temp_directory.rename(output_directory)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    export_image_backbone(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
