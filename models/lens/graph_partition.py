"""Partition an ONNX graph into parts whose weights fit in a processor's cache.

A short post spends two fifths of its time fetching weights from memory. When many posts pass
through one part before the next, the weights are fetched once, and each post is still its own call.
"""

from pathlib import Path

import onnx
from onnx.utils import Extractor

PART_BYTES = 6_000_000  # One layer of a base-size encoder, in int8.


def partition_graph(path: Path) -> None:
    """Replace NAME.onnx by NAME-00.onnx and so on. Each reads the outputs of earlier parts.

    NAME.rest.onnx is all but the first part (the embeddings), which is faster for a single post.
    """
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph, extractor = model.graph, Extractor(model)
    weight_bytes = {tensor.name: len(tensor.raw_data) for tensor in graph.initializer}
    graph_outputs = [output.name for output in graph.output]
    last_use = {name: index for index, node in enumerate(graph.node) for name in node.input}
    last_use |= dict.fromkeys(graph_outputs, len(graph.node))

    inputs = [graph_input.name for graph_input in graph.input]
    non_constant, part_bytes = set(inputs), 0
    parts = []
    for index, node in enumerate(graph.node):
        part_bytes += sum(weight_bytes.get(name, 0) for name in node.input)
        if non_constant.intersection(node.input):
            non_constant.update(node.output)
        # The runtime fuses no operators across a layer norm's output.
        if node.op_type == "LayerNormalization" and part_bytes >= PART_BYTES:
            live = sorted(name for name in non_constant if last_use.get(name, -1) > index)
            parts.append((inputs, [name for name in live if name not in inputs]))
            inputs, part_bytes = live, 0
    parts.append((inputs, graph_outputs))
    files = {f"{path.stem}-{index:02}": part for index, part in enumerate(parts)}
    if len(parts) > 2:
        files[f"{path.stem}.rest"] = (parts[1][0], graph_outputs)
    for stem, (inputs, outputs) in files.items():
        part = extractor.extract_model(inputs, outputs)
        # The extractor omits an initializer that is itself an output.
        part.graph.initializer.extend(x for x in graph.initializer if x.name in outputs)
        onnx.save(part, path.with_stem(stem))
    path.unlink()
