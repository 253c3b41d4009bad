"""Export a checkpoint's image head to ONNX. The image backbone is not loaded."""

from pathlib import Path

import torch
from torch import Tensor

from aspectlens.models.encoders.onnx_graphs import GraphInputs, export_graph
from aspectlens.models.lens.region_model import NamedTensors, RegionModel
from aspectlens.models.lens.region_runtime import ATTENTION_GRAPH, PROJECTION_GRAPH


@torch.no_grad()
def export_region_head(model: RegionModel, directory: Path) -> None:
    """Write the two fp32 graphs that `RegionsOnnx` reads from its `head_directory`."""
    features, query = model.build_sample_inputs()
    feature_inputs: GraphInputs = {name: (sample, {}) for name, sample in features.items()}
    export_graph(
        lambda **inputs: model.project_images(inputs),
        model,
        feature_inputs,
        directory / PROJECTION_GRAPH,
    )

    def attend_regions(**inputs: Tensor) -> NamedTensors:
        return model.attend_regions(inputs, inputs)

    attention_inputs: GraphInputs = {
        **{name: (sample, {}) for name, sample in model.project_images(features).items()},
        **{name: (sample, {0: "aspects"}) for name, sample in query.items()},
    }
    export_graph(attend_regions, model, attention_inputs, directory / ATTENTION_GRAPH)
