"""Combine a trained text half with the image head into the checkpoint that ships."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.models.config import WEIGHTS_FILE, CheckpointConfig
from recipes.grounding.features import TENSOR_PREFIX


def assemble_checkpoint(
    text_directory: Path, head_path: Path, head_options: dict[str, Any], output_directory: Path
) -> None:
    text_weights = load_file(text_directory / WEIGHTS_FILE)
    weights = {name: x for name, x in text_weights.items() if not name.startswith(TENSOR_PREFIX)}
    weights |= {name: tensor.half() for name, tensor in load_file(head_path).items()}
    config = CheckpointConfig.read(text_directory)
    config.switches |= head_options
    output_directory.mkdir(parents=True, exist_ok=True)
    with atomic_write(output_directory / WEIGHTS_FILE) as file:
        file.write(save(weights))
        config.write(output_directory)
