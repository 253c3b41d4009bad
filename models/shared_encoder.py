"""Checkpoints that store only their own layers, on the tuned text encoder of a shipped model."""

import hashlib

import torch
from safetensors.torch import load_file
from torch import Tensor

from aspectlens.annotations.errors import OPTION_PLACEHOLDER, Option, UserError
from aspectlens.models.base import AspectModel
from aspectlens.models.config import (
    BENCHMARK_MODEL,
    SHIPPED_DIRECTORY,
    WEIGHTS_FILE,
    CheckpointConfig,
    ModelConfig,
    SharedEncoder,
)
from aspectlens.models.encoders.text import TextEncoder

_PREFIX = "encoder."


def share_encoder(name: str, config: CheckpointConfig) -> CheckpointConfig:
    """`config` with the backbone, encoder options and adapters of the shipped model `name`."""
    digest = _hash_adapters(_load_adapters(BENCHMARK_MODEL))
    shared = SharedEncoder.model_validate({"model": name, "digest": digest})
    source = CheckpointConfig.read(SHIPPED_DIRECTORY / shared.model)
    options = config.switches | {key: source.switches[key] for key in ModelConfig.model_fields}
    return config.model_copy(
        update={"backbone": source.backbone, "switches": options, "shared_encoder": shared}
    )


def load_shared_adapters(model: AspectModel, shared: SharedEncoder) -> None:
    """Load the adapters and freeze them, which keeps them out of the model's checkpoint."""
    adapters = _load_adapters(shared.model)
    if _hash_adapters(adapters) != shared.digest:
        raise UserError(
            f"This checkpoint shares the encoder of another version of {shared.model}. "
            "Name the installed model instead of this copy of it.",
            "invalid_checkpoint",
        )
    expected_shapes = {name: tensor.shape for name, tensor in adapters.items()}
    for encoder in find_text_encoders(model):
        trainable = {name: p for name, p in encoder.named_parameters() if p.requires_grad}
        if {name: parameter.shape for name, parameter in trainable.items()} != expected_shapes:
            raise UserError(
                f"A trained model cannot change its encoder's options. Add {OPTION_PLACEHOLDER}.",
                "invalid_model_option",
                Option("fresh"),
            )
        with torch.no_grad():
            for name, parameter in trainable.items():
                parameter.requires_grad_(False).copy_(adapters[name])


def unshare_encoder(model: AspectModel, config: CheckpointConfig) -> None:
    """Make the shared adapters trainable, so that they are saved with the other parameters."""
    if config.shared_encoder:
        for encoder in find_text_encoders(model):
            for name in _load_adapters(config.shared_encoder.model):
                encoder.get_parameter(name).requires_grad_(True)
        config.shared_encoder = None


def find_text_encoders(model: AspectModel) -> list[TextEncoder]:
    return [module for module in model.modules() if isinstance(module, TextEncoder)]


def _load_adapters(name: str) -> dict[str, Tensor]:
    weights = load_file(SHIPPED_DIRECTORY / name / WEIGHTS_FILE)
    return {
        key.removeprefix(_PREFIX): tensor
        for key, tensor in weights.items()
        if key.startswith(_PREFIX)
    }


def _hash_adapters(adapters: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(adapters):
        digest.update(adapters[name].numpy().tobytes())
    return digest.hexdigest()[:16]
