"""The rates of a model's int8 encoders alone: prepared inputs, and a thread for each core."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from aspectlens.annotations.schema import Post
from aspectlens.models.encoders import image_runtime
from aspectlens.models.encoders.image_phrases import tokenize_prompts
from aspectlens.models.encoders.image_spec import get_image_spec
from aspectlens.models.encoders.onnx_session import create_session
from aspectlens.models.features import build_examples
from aspectlens.models.lens.config import LensConfig
from aspectlens.models.lens.grounding_query import build_query
from aspectlens.models.lens.onnx_runtime import TEXT_GRAPH, Graph, LensOnnx, build_feed
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.loader import get_core_count
from aspectlens.services.inference.onnx_cache import get_export_directory, get_image_directory
from aspectlens.services.inference.predictor import predict
from aspectlens.services.model_store import find_model


def measure_text_encoder(posts: Sequence[Post], model: str) -> float:
    """Posts a second."""
    info = find_model(model)
    if not (directory := get_export_directory(info, wait=True)):
        raise RuntimeError(f"{model} has no int8 export.")
    config, tokenizer = LensConfig(**info.config.switches), load_tokenizer(info.config.backbone)
    feeds = [build_feed(item, config) for post in posts for item in build_examples(post, tokenizer)]
    # Equal groups, a multiple of the core count, so that no core is idle at the end.
    group_count = get_core_count() * -(-len(feeds) // (LensOnnx.group_size * get_core_count()))
    groups = [feeds[index::group_count] for index in range(group_count)]
    return len(posts) / _time_in_threads(Graph(directory, TEXT_GRAPH).run, groups)


def measure_image_encoders(posts: Sequence[Post], model: str) -> float:
    """Posts a second: an image each, and any text tower on the aspects' distinct prompts."""
    config = LensConfig(**find_model(model).config.switches)
    backbone, side = config.picture_backbone, config.picture_side
    if not (backbone and (directory := get_image_directory(backbone, side))):
        raise RuntimeError(f"{model} has no int8 image encoder.")
    pixels = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
    feeds = {image_runtime.IMAGE_GRAPH: [{"pixels": pixels}] * len(posts)}
    if get_image_spec(backbone).has_text_tower:
        aspects = [aspect for post in predict(posts, model) for aspect in post.aspects or ()]
        queries = [build_query(aspect.text, aspect.aspect_type) for aspect in aspects]
        prompts = {text for query in queries for text in (query.photo_prompt, query.logo_prompt)}
        rows = tokenize_prompts(backbone, list(prompts))
        feeds[image_runtime.TEXT_GRAPH] = [{"input_ids": row[None]} for row in rows]
    return len(posts) / sum(
        _time_in_threads(partial(create_session(directory / graph).run, None), inputs)
        for graph, inputs in feeds.items()
    )


def _time_in_threads(run: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    run(inputs[0])
    with ThreadPoolExecutor(get_core_count()) as pool:
        started_at = time.perf_counter()
        list(pool.map(run, inputs))
        return time.perf_counter() - started_at
