"""Inputs of a vision-language model's text tower. No torch."""

import json
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from tokenizers import Tokenizer

from aspectlens.models.encoders.hub import get_backbone_directory

PROMPT_CACHE_SIZE = 8192  # At 3 KB for each embedding.
MAX_PHRASE_LENGTH = 200  # Characters; SigLIP's text tower reads only 64 tokens.

_WORD_SEPARATOR = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])|[_#@]")


def normalize_phrase(phrase: str) -> str:
    """Lower-case `phrase`, and split hashtags and handles such as `#RedBull_Racing` into words."""
    return " ".join(_WORD_SEPARATOR.sub(" ", phrase[:MAX_PHRASE_LENGTH]).lower().split())


def build_photo_prompt(phrase: str) -> str:
    return f"a photo of {normalize_phrase(phrase)}."


def tokenize_prompts(backbone: str, prompts: Sequence[str]) -> np.ndarray:
    """`input_ids` (N, T), where T is the text tower's full length."""
    tokenizer = _load_tokenizer(backbone)
    return np.array([tokenizer.encode(prompt).ids for prompt in prompts], dtype=np.int64)


@cache
def _load_tokenizer(backbone: str) -> Tokenizer:
    directory = get_backbone_directory(backbone)
    config = json.loads((directory / "config.json").read_bytes()).get("text_config", {})
    length = config.get("max_position_embeddings", 64)
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    # SigLIP pools the last position and has no attention mask, so the length must not vary.
    tokenizer.enable_truncation(length)
    if tokenizer.padding is None:
        tokenizer.enable_padding(length=length, pad_id=config.get("pad_token_id", 1))
    return tokenizer
