"""An image backbone's int8 towers on ONNX Runtime. No torch."""

from collections.abc import Callable
from pathlib import Path
from threading import Condition, Lock
from typing import TypeVar
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache, cached
from onnxruntime import InferenceSession

from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_phrases import PROMPT_CACHE_SIZE, tokenize_prompts
from aspectlens.models.encoders.image_spec import get_image_spec
from aspectlens.models.encoders.onnx_session import create_session, run_session

IMAGE_GRAPH, TEXT_GRAPH = "image.onnx", "text.onnx"
FEATURE_CACHE_SIZE = 8  # Images; enough for several models to share one pass.

Input = TypeVar("Input")
Output = TypeVar("Output")


def cache_by_input(
    function: Callable[[Input, int], Output], max_size: int
) -> Callable[[Input, int], Output]:
    """Cache `function(input, thread_count)`, whose result does not depend on `thread_count`.

    A concurrent call with the same input waits for the first one's result.
    """
    return cached(LRUCache(max_size), key=lambda value, _: value, condition=Condition())(function)


class ImageBackboneOnnx:
    """The graphs that `image_export` wrote to `directory`, each loaded on first use."""

    def __init__(self, directory: Path, backbone: str, side: int) -> None:
        self._directory, self._backbone, self._side = directory, backbone, side
        self._sessions: dict[tuple[str, int], InferenceSession] = {}
        self._lock = Lock()
        self._encode_cached = cache_by_input(self._run_image_graph, FEATURE_CACHE_SIZE)
        self._embed_cached = cache_by_input(self._run_text_graph, PROMPT_CACHE_SIZE)

    def encode_image(self, image: ImageFile, thread_count: int = 1) -> dict[str, np.ndarray]:
        """The features of `ImageEncoder.forward`, with N = 1, cached."""
        return self._encode_cached(image, thread_count)

    def embed_prompt(self, prompt: str, thread_count: int = 1) -> np.ndarray:
        """The unit-length embedding (D,), cached."""
        return self._embed_cached(prompt, thread_count)

    def _run_image_graph(self, image: ImageFile, thread_count: int) -> dict[str, np.ndarray]:
        pixels = image.load_pixels(self._side, get_image_spec(self._backbone).normalization)
        return run_session(self._get_session(IMAGE_GRAPH, thread_count), {"pixels": pixels[None]})

    def _run_text_graph(self, prompt: str, thread_count: int) -> np.ndarray:
        feed = {"input_ids": tokenize_prompts(self._backbone, [prompt])}
        return run_session(self._get_session(TEXT_GRAPH, thread_count), feed)["embeddings"][0]

    def _get_session(self, graph: str, thread_count: int) -> InferenceSession:
        key = graph, thread_count
        if key not in self._sessions:
            with self._lock:
                if key not in self._sessions:
                    self._sessions[key] = create_session(self._directory / graph, thread_count)
        return self._sessions[key]


_loaded_backbones: WeakValueDictionary[Path, ImageBackboneOnnx] = WeakValueDictionary()


def load_image_backbone(directory: Path, backbone: str, side: int) -> ImageBackboneOnnx:
    """One instance for each `directory`, shared by all checkpoints that use it."""
    return _loaded_backbones.setdefault(directory, ImageBackboneOnnx(directory, backbone, side))
