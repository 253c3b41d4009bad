"""Prepare a model for int8 quantization, without changing the function that it computes.

A few of a transformer's activation channels are twenty times larger than the others, so one int8
scale leaves the others few levels. Each linear layer's input is therefore centred and rescaled by
channel, and its weight and bias compensate (after SmoothQuant, Xiao et al. 2023).
"""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn


@torch.no_grad()
def smooth_activations(model: nn.Module, run_samples: Callable[[], object]) -> None:
    """Modify in place the layers that `run_samples` calls. Their weights must not be shared."""
    inputs: dict[nn.Linear, list[Tensor]] = defaultdict(list)
    hooks = [
        module.register_forward_pre_hook(lambda layer, x: inputs[layer].append(x[0].flatten(0, -2)))
        for module in model.modules()
        if isinstance(module, nn.Linear)
    ]
    run_samples()
    for hook in hooks:
        hook.remove()
    for layer, samples in inputs.items():
        _smooth_layer(layer, torch.cat(samples))


def _smooth_layer(layer: nn.Linear, inputs: Tensor) -> None:
    mean = inputs.mean(0)
    max_deviation = (inputs - mean).abs().amax(0)
    # The square root moves half of the imbalance to the weights, which are quantized too.
    scale = max_deviation.clamp(min=max(float(max_deviation.median()), 1e-6)).sqrt()
    inverse_scale, bias = 1 / scale, layer.weight @ mean
    layer.bias = nn.Parameter(bias if layer.bias is None else bias + layer.bias, False)
    layer.weight.mul_(scale)
    layer.register_forward_pre_hook(lambda _, x: ((x[0] - mean) * inverse_scale,))
