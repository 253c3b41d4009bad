"""Lens on ONNX Runtime. No torch.

Each call has one example: dynamic quantization takes its scale from the whole input, so in a batch
the other posts would change a post's prediction.
"""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from threading import BoundedSemaphore, Lock

import numpy as np

from aspectlens.models.encoders.onnx_session import create_session
from aspectlens.models.features import Example
from aspectlens.models.lens.config import LensConfig
from aspectlens.models.lens.decoding import (
    AspectOutput,
    TextOutput,
    WindowOutputs,
    decode_window,
    select_aspects,
)
from aspectlens.models.lens.region_runtime import RegionsOnnx
from aspectlens.models.outputs import PredictOptions, WindowPrediction

TEXT_GRAPH, ASPECT_GRAPH = "text", "aspects"
MAX_THREADS_PER_POST = 4

Feed = dict[str, np.ndarray]  # Arrays by the name of a graph input or output.


class Graph:
    """One exported graph, whole or in the parts that `partition_graph` wrote."""

    def __init__(self, directory: Path, name: str, thread_count: int = 1) -> None:
        paths = sorted(directory.glob(f"{name}-*.onnx")) or [directory / f"{name}.onnx"]
        if thread_count > 1 and (rest := directory / f"{name}.rest.onnx").exists():
            paths[1:] = [rest]  # Each part would have to wake its own thread pool.
        sessions = (create_session(path, thread_count) for path in paths)
        self._parts = [
            (
                session,
                [node.name for node in session.get_inputs()],
                [node.name for node in session.get_outputs()],
            )
            for session in sessions
        ]

    def run(self, feeds: Sequence[Feed]) -> list[Feed]:
        """Each feed's outputs. All feeds pass through a part while its weights are in the cache."""
        for session, input_names, output_names in self._parts:
            feeds = [{name: feed[name] for name in input_names} for feed in feeds]
            for feed in feeds:
                feed.update(zip(output_names, session.run(output_names, feed), strict=True))
        return [{name: feed[name] for name in output_names} for feed in feeds]


def build_feed(example: Example, config: LensConfig) -> Feed:
    """The text graph's inputs."""
    feed = {
        "input_ids": np.array([example.input_ids], np.int64),
        "pooling": example.build_pooling_matrix()[None],
    }
    if config.case_embeddings:
        feed["case_ids"] = example.build_case_ids()[None]
    return feed


class LensOnnx:
    """Thread-safe. Each call uses one core, and at most `core_count` run at once."""

    group_size = 24  # Examples that pass through one part of the text graph before the next part.

    def __init__(self, directory: Path, config: LensConfig, core_count: int) -> None:
        self.config, self._directory, self._thread_count = config, directory, 1
        self._graphs: dict[tuple[str, int], Graph] = {}
        self._regions: dict[Path, RegionsOnnx] = {}
        self._load_lock, self._cores = Lock(), BoundedSemaphore(core_count)
        self.multithreaded = copy(self)  # Shares all state, and spreads one example over the cores.
        self.multithreaded._thread_count = min(core_count, MAX_THREADS_PER_POST)

    def load_regions(self, image_directory: Path) -> None:
        """Call before predicting an example that has an image."""
        backbone, side = self.config.picture_backbone, self.config.picture_side
        with self._load_lock:
            if backbone and not self._regions:
                regions = RegionsOnnx(self._directory, image_directory, backbone, side)
                self._regions[image_directory] = regions

    def predict(
        self, examples: Sequence[Example], options: PredictOptions
    ) -> list[WindowPrediction]:
        predictions = []
        for start in range(0, len(examples), self.group_size):
            group = examples[start : start + self.group_size]
            feeds = [build_feed(example, self.config) for example in group]
            with self._cores:
                outputs = self._get_graph(TEXT_GRAPH, self._thread_count).run(feeds)
            for example, arrays in zip(group, outputs, strict=True):
                with self._cores:
                    predictions.append(self._predict_aspects(example, arrays, options))
        return predictions

    def encode_tokens(self, input_ids: tuple[int, ...]) -> np.ndarray:
        """Token states (T, H) in half precision, for the models that share this encoder."""
        return self.encode_group([input_ids])[0]

    def encode_group(self, rows: Sequence[Sequence[int]]) -> list[np.ndarray]:
        """`encode_tokens` for up to `group_size` rows of input ids."""
        feeds: list[Feed] = [
            {"input_ids": np.array([row], np.int64), "pooling": np.eye(len(row), dtype="f")[None]}
            for row in rows
        ]
        with self._cores:
            outputs = self._get_graph(TEXT_GRAPH, self._thread_count).run(feeds)
        return [arrays["hidden_states"][0].astype(np.float16) for arrays in outputs]

    def _predict_aspects(
        self, example: Example, arrays: Feed, options: PredictOptions
    ) -> WindowPrediction:
        hidden_states, embeddings = arrays.pop("hidden_states"), arrays.pop("embeddings", None)
        text = TextOutput(**{name: array[0] for name, array in arrays.items()})
        aspects = select_aspects(example, text, self.config, options)
        spans, output = [aspect[:2] for aspect in aspects], None
        if aspects:
            first, last = np.array(spans, np.int64).T.copy()
            feed = {"hidden_states": hidden_states, "first": first, "last": last}
            output = AspectOutput(**self._get_graph(ASPECT_GRAPH, 1).run([feed])[0])
        region_output = None
        # Without an aspect, the image is needed only for its own sentiment.
        if example.image and self.config.picture_backbone and (aspects or options.attention):
            (regions,) = self._regions.values()
            aspect_types = [aspect.aspect_type for aspect in aspects]
            region_output = regions.predict(
                example, spans, aspect_types, hidden_states, embeddings, self._thread_count
            )
        outputs = WindowOutputs(text, aspects, output, region_output)
        return decode_window(example, outputs, self.config, options)

    def _get_graph(self, name: str, thread_count: int) -> Graph:
        with self._load_lock:
            if (name, thread_count) not in self._graphs:
                self._graphs[name, thread_count] = Graph(self._directory, name, thread_count)
        return self._graphs[name, thread_count]
