"""Adjective-noun pairs (ANPs), such as "happy dog", that describe an image.

KEF's authors detect them with DeepSentiBank. Here a vision-language backbone ranks pairs of the
Visual Sentiment Ontology zero-shot. A ResNet has no text tower, so its top ImageNet classes are
mapped to nouns instead. `recipes.papers.pair_table` builds both tables.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.models.base import to_numpy
from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_phrases import build_photo_prompt
from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE

PAIRS_PATH = Path(__file__).with_name("siglip_pairs.txt")
EMBEDDINGS_PATH = PAIRS_PATH.with_suffix(".safetensors")
IMAGENET_TABLE_PATH = Path(__file__).with_name("imagenet_pairs.json")
IMAGENET_CLASS_COUNT = 1000
DETECTION_BATCH_SIZE = 64

Pair = tuple[str, str]


def get_given_pairs(post: Post) -> list[Pair]:
    """The pairs in `post.anps`: a list, or one string with commas between the pairs."""
    anps = post.anps or []
    phrases = anps if isinstance(anps, list) else anps.split(",")
    word_lists = (phrase.replace("_", " ").split(maxsplit=1) for phrase in phrases)
    return [(words[0], words[1]) for words in word_lists if len(words) == 2]


def detect_pairs(
    backbone: ImageBackbone, images: Sequence[ImageFile], count: int, device: torch.device
) -> list[list[Pair]]:
    """The top `count` pairs of each image, with distinct nouns."""
    pair_lists = []
    for start in range(0, len(images), DETECTION_BATCH_SIZE):
        features = backbone.encode_images(images[start : start + DETECTION_BATCH_SIZE], device)
        if backbone.spec.has_text_tower:
            scores = to_numpy(features["pooled"]) @ _get_pair_embeddings(backbone, device).T
            pair_lists += [rank_pairs(row, count) for row in scores]
        else:
            logits = _get_imagenet_classifier(backbone).to(device)(features["patches"].mean(1))
            pair_lists += [map_imagenet_classes(row, count) for row in to_numpy(logits)]
    return pair_lists


def rank_pairs(scores: np.ndarray, count: int) -> list[Pair]:
    """The top `count` nouns, each with its best adjective. `scores` follows `load_pairs()`."""
    pairs, pair_by_noun = load_pairs(), dict[str, Pair]()
    for index in np.argsort(-scores):
        pair_by_noun.setdefault(pairs[index][1], pairs[index])
        if len(pair_by_noun) == count:
            break
    return list(pair_by_noun.values())


def map_imagenet_classes(class_logits: np.ndarray, count: int) -> list[Pair]:
    """A noun for each top class, with the adjective that a polarity probe selects."""
    table = _load_imagenet_table()
    polarity = int((table["probe_weights"] @ class_logits + table["probe_bias"]).argmax())
    nouns = dict.fromkeys(table["noun_of_class"][index] for index in np.argsort(-class_logits)[:50])
    return [(table["adjectives"][noun][polarity], noun) for noun in list(nouns)[:count]]


def build_pair_prompt(pair: Pair) -> str:
    return build_photo_prompt(" ".join(pair))


@cache
def load_pairs() -> list[Pair]:
    lines = PAIRS_PATH.read_text(encoding="utf-8").splitlines()
    return [(adjective, noun) for adjective, noun in map(str.split, lines)]


@cache
def load_pair_embeddings() -> np.ndarray:
    """SIGLIP_BACKBONE's embeddings of `load_pairs()`, stored in int8 as offsets from their mean."""
    tensors = load_file(EMBEDDINGS_PATH)
    return tensors["mean"] + tensors["offsets"] * tensors["scales"]


def _get_pair_embeddings(backbone: ImageBackbone, device: torch.device) -> np.ndarray:
    if backbone.name == SIGLIP_BACKBONE:
        return load_pair_embeddings()
    return to_numpy(backbone.embed_prompts(list(map(build_pair_prompt, load_pairs())), device))


def _get_imagenet_classifier(backbone: ImageBackbone) -> torch.nn.Module:
    model = backbone.image_encoder.backbone
    if backbone.spec.model_type != "resnet" or model.config.num_labels != IMAGENET_CLASS_COUNT:
        raise UserError(
            f"picture_backbone {backbone.name} has neither a text tower nor ImageNet's classes, "
            f"so it cannot detect adjective-noun pairs. Use {SIGLIP_BACKBONE} or "
            "microsoft/resnet-18, or give each post its anps.",
            "invalid_model_option",
        )
    return model.classifier


@cache
def _load_imagenet_table() -> dict[str, Any]:
    table = json.loads(IMAGENET_TABLE_PATH.read_bytes())
    return table | {"probe_weights": np.array(table["probe_weights"])}
