"""Lens's image half on ONNX Runtime. No torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aspectlens.annotations.schema import POLARITIES, AspectType
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_runtime import cache_by_input, load_image_backbone
from aspectlens.models.encoders.image_spec import get_image_spec
from aspectlens.models.encoders.onnx_session import create_session, run_session
from aspectlens.models.features import Example
from aspectlens.models.lens.grounding_query import build_queries
from aspectlens.models.lens.region_output import RegionOutput

PROJECTION_GRAPH, ATTENTION_GRAPH = "regions-project.onnx", "regions-attend.onnx"
IMAGE_CACHE_SIZE = 32


class RegionsOnnx:
    """Thread-safe. `head_directory` holds the graphs of `export_region_head`, and
    `image_directory` those of `export_image_backbone`."""

    def __init__(
        self, head_directory: Path, image_directory: Path, picture_backbone: str, picture_side: int
    ) -> None:
        self._backbone = load_image_backbone(image_directory, picture_backbone, picture_side)
        self._spec = get_image_spec(picture_backbone)
        self._region_count = self._spec.count_regions(picture_side)
        self._projection = create_session(head_directory / PROJECTION_GRAPH)
        self._attention = create_session(head_directory / ATTENTION_GRAPH)
        self._project_cached = cache_by_input(self._project_image, IMAGE_CACHE_SIZE)

    def predict(
        self,
        example: Example,
        spans: Sequence[tuple[int, int]],
        aspect_types: Sequence[AspectType | None] | None,
        hidden_states: np.ndarray,
        embeddings: np.ndarray | None,
        thread_count: int = 1,
    ) -> RegionOutput:
        """`example` must have an image. `hidden_states` and `embeddings` are (1, W, H)."""
        assert example.image is not None
        image = self._project_cached(example.image, thread_count)
        sentiment_logits = image["sentiment_logits"][0]
        if not spans:
            log_attention = np.empty((0, self._region_count + 1), np.float32)
            return RegionOutput(log_attention, np.empty((0, len(POLARITIES))), sentiment_logits)
        if self._spec.has_text_tower:
            photo, logo, evidence = zip(*build_queries(example, spans, aspect_types), strict=True)
            query = {
                "photo_embeddings": self._embed_prompts(photo, thread_count),
                "logo_embeddings": self._embed_prompts(logo, thread_count),
                "entity_evidence": np.array(evidence, np.float32),
            }
        else:
            assert embeddings is not None
            query = {
                "span_states": _pool_spans(hidden_states[0], spans),
                "span_embeddings": _pool_spans(embeddings[0], spans),
            }
        outputs = run_session(self._attention, image | query)
        return RegionOutput(outputs["log_attention"], outputs["logit_shifts"], sentiment_logits)

    def _project_image(self, image: ImageFile, thread_count: int) -> dict[str, np.ndarray]:
        """The outputs of `RegionModel.project_images`."""
        return run_session(self._projection, self._backbone.encode_image(image, thread_count))

    def _embed_prompts(self, prompts: Sequence[str], thread_count: int) -> np.ndarray:
        return np.stack([self._backbone.embed_prompt(prompt, thread_count) for prompt in prompts])


def _pool_spans(word_values: np.ndarray, spans: Sequence[tuple[int, int]]) -> np.ndarray:
    return np.stack([word_values[first : last + 1].mean(0) for first, last in spans])
