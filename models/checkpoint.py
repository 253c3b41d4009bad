"""The one checkpoint format: config.json, the trained weights in half precision, and a card."""

from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.models.base import AspectModel
from aspectlens.models.config import CONFIG_FILE, WEIGHTS_FILE, CheckpointConfig
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.models.shared_encoder import load_shared_adapters


def build_model(config: CheckpointConfig) -> AspectModel:
    """An untrained model on its pretrained backbone."""
    model_class = MODEL_REGISTRY[config.system].load()
    try:
        model_config = model_class.config_class.model_validate(config.switches)
    except ValidationError as error:
        names = ", ".join(model_class.config_class.model_fields)
        raise UserError(
            f"Invalid option for {config.system} ({format_validation_error(error)}). "
            f"Its options are: {names}.",
            "invalid_model_option",
        ) from error
    model = model_class(config.backbone, model_config)
    if config.shared_encoder:
        load_shared_adapters(model, config.shared_encoder)
    return model


def load_checkpoint(directory: Path, config: CheckpointConfig | None = None) -> AspectModel:
    """The checkpoint's model, on the CPU and in evaluation mode."""
    config = config or CheckpointConfig.read(directory)
    options = MODEL_REGISTRY[config.system].load().config_class.legacy_defaults | config.switches
    model = build_model(config.model_copy(update={"switches": options}))
    path = directory / WEIGHTS_FILE
    try:
        weights = load_file(path)
    except SafetensorError as error:
        raise UserError(
            f"{path} is damaged. Copy or download the model again.", "invalid_checkpoint"
        ) from error
    parameters = model.get_trainable_parameters()
    for name in sorted(parameters.keys() | weights.keys()):
        actual, expected = (
            f"shape {list(tensors[name].shape)}" if name in tensors else "no tensor"
            for tensors in (weights, parameters)
        )
        if actual != expected:
            raise UserError(
                f"{path} does not fit its {CONFIG_FILE}: for {name} it has {actual}, but the "
                f"options expect {expected}. Copy the model again, or train a new architecture "
                "from its backbone.",
                "invalid_checkpoint",
            )
        if not weights[name].isfinite().all():
            raise UserError(
                f"Tensor {name} in {path} holds NaN or infinity. Train or copy the model again.",
                "invalid_checkpoint",
            )
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(weights[name])
    return model.eval()


def save_checkpoint(model: AspectModel, config: CheckpointConfig, directory: Path) -> None:
    weights = {
        name: parameter.detach().to("cpu", torch.float16).contiguous()
        for name, parameter in model.get_trainable_parameters().items()
    }
    directory.mkdir(parents=True, exist_ok=True)
    # Every option is written, so that a later change of defaults cannot change this checkpoint.
    config = config.model_copy(update={"switches": model.config.model_dump(mode="json")})
    with atomic_write(directory / WEIGHTS_FILE) as file:
        file.write(save(weights))
        config.write(directory)
