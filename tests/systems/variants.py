"""Every system of the registry with each of its options changed, on tiny backbones."""

from typing import Literal, get_args, get_origin

import pytest
import torch

from aspectlens.models import checkpoint
from aspectlens.models.config import CheckpointConfig, ModelConfig
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.features import build_examples
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.models.tokenization import load_tokenizer
from tests.tiny_backbones import (
    build_tiny_dinov2,
    build_tiny_resnet,
    build_tiny_roberta,
    build_tiny_siglip,
)

CPU = torch.device("cpu")
SIGLIP = {"picture_backbone": "siglip", "regions": 16}  # `build_model` resolves the name.
# An option that is neither a bool nor a Literal needs an entry here, or collection fails.
OTHER_VALUES = {
    "layers": [1],
    "lora_rank": [2],
    "picture_backbone": [],
    "picture_side": [42],
    "regions": [16],
    "phrase_prior": [],  # It has no effect without SIGLIP.
    "views": ["text", "graph", "lexicon", "text,graph", "text,lexicon", "graph,lexicon"],
    "window": [1],
    "word_lists": [{"dishes": ["pizza", "soup"]}],
    "text_ortho": [0.4],
    "picture_ortho": [0.4],
    "hidden_size": [64],
    "n_anp": [1],
    "noun_weight": [2],
    "adjective_weight": [2],
    "reconstruction_weight": [2],
}
COMBINED_CHANGES = {
    "lens": [{"picture_backbone": None}],
    "umas": [SIGLIP],
    "amcgc": [{"picture_guided": "off", "text_guided": "off"}, SIGLIP | {"regions": 4}],
    "kef-tombert": [{"vae": "off", "spe": "off"}, {"tuning": "full"}],
    "kef-saliency": [{"vae": "off", "spe": "off"}, SIGLIP],
}


def _list_other_values(name, field):
    if name not in OTHER_VALUES and field.annotation is bool:
        return ["off" if field.default else "on"]
    if get_origin(field.annotation) is Literal:
        return [value for value in get_args(field.annotation) if value != field.default]
    return OTHER_VALUES[name]


def _list_changes(system):
    fields = MODEL_REGISTRY[system].load().config_class.model_fields
    if system == "lens":  # tests/lens covers its heads. The encoder's options are shared code.
        names = [*ModelConfig.model_fields, "picture_side"]
    elif system == "kef-saliency":  # Its other options run kef-tombert's code.
        names = ["vae", "spe", "visual"]
    else:
        names = [name for name in fields if name not in ModelConfig.model_fields]
    changes = [{name: value} for name in names for value in _list_other_values(name, fields[name])]
    return [{}, *changes, *COMBINED_CHANGES.get(system, [])]


VARIANTS = [
    pytest.param((system, change), id=" ".join([system, *(f"{k}={v}" for k, v in change.items())]))
    for system in MODEL_REGISTRY
    for change in _list_changes(system)
]


def get_tiny_options(system):
    if not MODEL_REGISTRY[system].reads_images:
        return {}
    if system == "lens":
        return {"picture_backbone": build_tiny_dinov2(), "picture_side": 56}
    return {"picture_backbone": build_tiny_resnet(), "regions": 9}


def build_model(system, change):
    torch.manual_seed(0)
    options = get_tiny_options(system) | change
    if options.get("picture_backbone") == SIGLIP["picture_backbone"]:
        options["picture_backbone"] = build_tiny_siglip()
    config = CheckpointConfig(system=system, backbone=build_tiny_roberta(), switches=options)
    return checkpoint.build_model(config), config


def prepare_examples(model, posts):
    tokenizer = load_tokenizer(model.backbone)
    examples = [
        build_examples(post, tokenizer, post.picture and ImageFile.from_path(post.picture))[0]
        for post in posts
    ]
    model.prepare(examples)
    return examples
