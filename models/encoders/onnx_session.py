"""An ONNX Runtime session with named inputs and outputs. No torch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, SessionOptions


def create_session(path: Path, thread_count: int = 1) -> InferenceSession:
    options = SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # It would retain a memory plan for each input shape.
    # The fused SkipLayerNormalization kernel is slower than the two separate ones.
    return InferenceSession(
        path, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


def run_session(session: InferenceSession, feed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """All outputs by name. Entries of `feed` that the graph does not declare are ignored."""
    inputs = {node.name: feed[node.name] for node in session.get_inputs()}
    output_names = [node.name for node in session.get_outputs()]
    return dict(zip(output_names, session.run(output_names, inputs), strict=True))
