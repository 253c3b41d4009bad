"""Write a PyTorch function as an ONNX graph with named inputs and outputs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

FULL_PRECISION_SCOPE = "full_precision"  # Submodules under this attribute name are not quantized.

GraphInputs = Mapping[str, tuple[Tensor, dict[int, str]]]  # A sample tensor and its dynamic axes.


class _TracedFunction(nn.Module):
    def __init__(self, function: Callable[..., Any], module: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.function, self.module, self.names = function, module, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(**dict(zip(self.names, inputs, strict=True))).values())


def export_graph(
    function: Callable[..., Mapping[str, Tensor]],
    module: nn.Module,
    inputs: GraphInputs,
    path: Path,
    *,
    int8: bool = False,
) -> None:
    """Trace `function(**inputs)`, whose parameters belong to `module` and whose keys name the
    graph's outputs. An input that no output depends on is omitted from the graph."""
    traced = _TracedFunction(function, module, list(inputs)).eval()
    samples = {name: sample for name, (sample, _) in inputs.items()}
    torch.onnx.export(
        traced,
        tuple(samples.values()),
        path,
        input_names=list(inputs),
        output_names=list(function(**samples)),
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
        opset_version=20,
        dynamo=False,  # Tracing takes seconds; the dynamo exporter takes minutes.
    )
    if int8:
        quantize_dynamic(
            path,
            path,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=[
                node.name
                for node in onnx.load(path).graph.node
                if FULL_PRECISION_SCOPE in node.name
            ],
            per_channel=True,
            reduce_range=True,  # Full-range products overflow on processors without VNNI.
            weight_type=QuantType.QInt8,
        )
