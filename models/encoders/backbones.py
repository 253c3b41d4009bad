"""Pretrained backbones. Each is in memory once, however many checkpoints use it."""

import copy
from typing import Any
from weakref import WeakValueDictionary

import torch
from transformers import AutoModel
from transformers.utils import logging

from aspectlens.models.encoders.hub import get_backbone_directory

_originals: WeakValueDictionary[tuple[str, Any], Any] = WeakValueDictionary()


def load_backbone(name: str, *, trainable: bool = False, model_class: Any = AutoModel) -> Any:
    """A private module tree, which may take adapters, over frozen weights that all copies share."""
    if trainable:
        return _load_pretrained(name, model_class).requires_grad_(True)
    key = name, model_class
    original = _originals.get(key) or _originals.setdefault(key, _load_pretrained(*key))
    model = copy.deepcopy(original, {id(weight): weight for weight in original.parameters()})
    vars(model)["_original"] = original  # A strong reference, for as long as a copy exists.
    return model


def _load_pretrained(name: str, model_class: Any) -> Any:
    directory = get_backbone_directory(name)
    verbosity, shows_progress = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # Suppress the report of unused pretraining heads.
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):  # A cache hit must not change a seeded run.
            model = model_class.from_pretrained(
                directory, use_safetensors=True, dtype=torch.float32
            )
    finally:
        logging.set_verbosity(verbosity)
        if shows_progress:
            logging.enable_progress_bar()
    return model.requires_grad_(False).eval()
