"""Freeze a text encoder's lower layers, and compute their output once for each input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

MAX_CACHE_BYTES = 10**9  # About 300,000 tokens of roberta-base. Further inputs are recomputed.

# Models that are exactly `embeddings` followed by `encoder.layer`.
_STACKED_MODEL_TYPES = {"bert", "camembert", "mpnet", "roberta", "xlm-roberta"}


def get_layers(model: Any) -> Sequence[nn.Module]:
    """The transformer layers of `model`, or none if it cannot be split between layers."""
    return model.encoder.layer if model.config.model_type in _STACKED_MODEL_TYPES else ()


def freeze_lower_layers(model: Any, layer_count: int) -> None:
    if layers := get_layers(model)[:layer_count]:
        for module in (model.embeddings, *layers):
            module.requires_grad_(False)


@contextmanager
def cache_frozen_layers(model: Any) -> Iterator[None]:
    """In the block, `model` caches the output of the layers below its first trainable parameter.

    Those layers run without dropout. `model` must be on the CPU and be called with keywords.
    """
    layers, layer_count = get_layers(model), 0
    if layers and _is_frozen(model.embeddings):
        while layer_count < len(layers) and _is_frozen(layers[layer_count]):
            layer_count += 1
    if not layer_count:
        yield
        return
    model.forward = _LayerCache(model, layer_count).forward
    try:
        yield
    finally:
        del model.forward


class _LayerCache:
    def __init__(self, model: Any, layer_count: int) -> None:
        self._model, self._forward = model, model.forward
        self._lower_layers = model.encoder.layer[:layer_count]
        self._upper_layers = model.encoder.layer[layer_count:]
        self._hidden_states: dict[bytes, Tensor] = {}
        self._byte_count = 0

    def forward(self, **inputs: Tensor | None) -> Any:
        tensors = {name: tensor for name, tensor in inputs.items() if tensor is not None}
        hidden_states = self._encode_lower(tensors)
        # The model's own forward pass builds the masks and position biases of the upper layers.
        with self._model.embeddings.register_forward_hook(lambda *_: hidden_states):
            return self._run_layers(self._upper_layers, tensors)

    def _encode_lower(self, inputs: dict[str, Tensor]) -> Tensor:
        """(examples, tokens, hidden size), with zeros at padding."""
        input_ids = inputs["input_ids"]
        mask = inputs.get("attention_mask", torch.ones_like(input_ids)).bool()
        rows = torch.stack([tensor.long() for tensor in inputs.values()], -1)
        keys = [row[row_mask].numpy().tobytes() for row, row_mask in zip(rows, mask, strict=True)]
        output = torch.zeros(*input_ids.shape, self._model.config.hidden_size)
        missing = [index for index, key in enumerate(keys) if key not in self._hidden_states]
        for index in set(range(len(keys))).difference(missing):
            output[index, mask[index]] = self._hidden_states[keys[index]]
        if missing:
            was_training = self._model.training
            # Without autocast, a cached state does not depend on which pass computed it.
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                self._model.eval()
                subset = {name: tensor[missing] for name, tensor in inputs.items()}
                computed = self._run_layers(self._lower_layers, subset).last_hidden_state
                self._model.train(was_training)
            for index, row in zip(missing, computed, strict=True):
                output[index, mask[index]] = hidden_states = row[mask[index]]
                if self._byte_count + hidden_states.nbytes <= MAX_CACHE_BYTES:
                    self._hidden_states[keys[index]] = hidden_states
                    self._byte_count += hidden_states.nbytes
        return output

    def _run_layers(self, layers: nn.ModuleList, inputs: dict[str, Tensor]) -> Any:
        encoder = self._model.encoder
        all_layers, encoder.layer = encoder.layer, layers
        try:
            return self._forward(**inputs)
        finally:
            encoder.layer = all_layers


def _is_frozen(module: nn.Module) -> bool:
    return not any(parameter.requires_grad for parameter in module.parameters())
