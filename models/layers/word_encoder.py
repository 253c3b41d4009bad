"""The published systems' text input: contextual states, or static embeddings in place of GloVe.

B examples, T tokens, K phrases, H hidden size.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from aspectlens.models.collator import Batch, pad_arrays, to_device
from aspectlens.models.config import ModelConfig
from aspectlens.models.encoders.backbones import load_backbone
from aspectlens.models.encoders.text import TextEncoder
from aspectlens.models.layers.sequence import normalize_states
from aspectlens.models.tokenization import load_tokenizer

MAX_PHRASE_TOKENS = 6


class PaperConfig(ModelConfig):
    lora_rank: int = Field(16, ge=1, le=256)
    text: Literal["roberta", "static"] = "roberta"  # Static: the backbone's input embeddings.


class WordEncoder(TextEncoder):
    def __init__(self, backbone: str, config: PaperConfig) -> None:
        is_static = config.text == "static"
        super().__init__(backbone, ModelConfig(tuning="frozen") if is_static else config)
        self.is_static = is_static

    def encode_tokens(
        self, input_ids: Tensor, attention_mask: Tensor | None, token_type_ids: Tensor | None = None
    ) -> Tensor:
        if self.is_static:
            return normalize_states(self.model.get_input_embeddings()(input_ids))
        return normalize_states(super().encode_tokens(input_ids, attention_mask, token_type_ids))

    def encode_words(self, batch: Batch) -> Tensor:
        return self(batch.input_ids, batch.attention_mask, batch.pooling)

    def encode_sequences(self, sequences: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The hidden states (B, T, H) and attention mask (B, T) of lists of token ids."""
        device = self.model.device
        input_ids = pad_arrays([np.array(sequence) for sequence in sequences], device)
        mask = pad_arrays([np.ones(len(sequence), dtype=bool) for sequence in sequences], device)
        return self.encode_tokens(input_ids, mask), mask


def strip_special_tokens(hidden_states: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
    """The output of `encode_sequences` without each sequence's first and last token."""
    return hidden_states[:, 1:-1], attention_mask[:, 2:]


class StaticPhraseEncoder(nn.Module):
    """Frozen embeddings of short phrases: the mean of their tokens' input embeddings."""

    mean_embedding: Tensor

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.tokenizer = load_tokenizer(backbone)
        self.embeddings = load_backbone(backbone).get_input_embeddings()
        self.hidden_size: int = self.embeddings.embedding_dim
        # Without centering, the component that all embeddings share makes every cosine high.
        self.register_buffer("mean_embedding", self.embeddings.weight.mean(0), persistent=False)

    def forward(self, phrase_lists: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor]:
        """The embeddings (B, K, H) of each example's phrases, and their mask (B, K)."""
        shape = (len(phrase_lists), max(1, *map(len, phrase_lists)), MAX_PHRASE_TOKENS)
        token_ids = np.full(shape, -1)
        for row, phrases in enumerate(phrase_lists):
            for column, phrase in enumerate(phrases):
                tokens = self.tokenizer.encode_word(" " + phrase)[:MAX_PHRASE_TOKENS]
                token_ids[row, column, : len(tokens)] = tokens
        input_ids = to_device(token_ids, self.mean_embedding.device)
        token_mask = input_ids >= 0
        embeddings = self.embeddings(input_ids.clamp(min=0)) - self.mean_embedding
        directions = nn.functional.normalize((embeddings * token_mask[..., None]).sum(2), dim=-1)
        return directions * self.hidden_size**0.5, torch.any(token_mask, dim=-1)
