"""A pretrained text encoder that gives a hidden state for each word."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from aspectlens.annotations.errors import UserError
from aspectlens.models.config import ModelConfig
from aspectlens.models.encoders.backbones import load_backbone

_QUERY_AND_VALUE = r".*\.(query|value|q_lin|v_lin|q|v|Wqkv)"

# Not cuDNN, which builds a plan for each batch shape, and nearly every batch has a new one.
_CUDA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class TextEncoder(nn.Module):
    """B examples, T tokens, W words, H = `hidden_size`."""

    def __init__(self, backbone: str, config: ModelConfig) -> None:
        super().__init__()
        self.model = load_backbone(backbone, trainable=config.tuning == "full")
        self.model.pooler = None
        if config.layers:
            self.model.encoder.layer = self.model.encoder.layer[: config.layers]
        self.hidden_size: int = self.model.config.hidden_size
        # Another runtime's states for one row of input ids. Valid only for a frozen encoder.
        self.external_encoder: Callable[[tuple[int, ...]], np.ndarray] | None = None
        if config.tuning == "lora":
            adapters = LoraConfig(
                r=config.lora_rank,
                lora_alpha=2 * config.lora_rank,
                target_modules="all-linear" if config.lora_on == "all" else _QUERY_AND_VALUE,
            )
            inject_adapter_in_model(adapters, self.model)

    def unfreeze_token_types(self) -> None:
        """Train a private copy of the token type embeddings, both rows starting from type 0."""
        if getattr(self.model.config, "type_vocab_size", 0) != 2:
            raise UserError("case_embeddings needs a backbone with two token types, such as BERT.")
        embeddings = self.model.embeddings.token_type_embeddings
        embeddings.weight = nn.Parameter(embeddings.weight.detach()[:1].repeat(2, 1))

    def encode_tokens(
        self, input_ids: Tensor, attention_mask: Tensor | None, token_type_ids: Tensor | None = None
    ) -> Tensor:
        """(B, T) to (B, T, H). Without padding, `attention_mask` may be None."""
        if self.external_encoder and attention_mask is not None:
            hidden_states = torch.zeros(*input_ids.shape, self.hidden_size)
            for output, row, mask in zip(hidden_states, input_ids, attention_mask, strict=True):
                states = self.external_encoder(tuple(row[mask].tolist()))
                output[mask] = torch.from_numpy(states).float()
            return hidden_states
        token_types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        with sdpa_kernel(_CUDA_BACKENDS) if input_ids.is_cuda else nullcontext():
            output = self.model(input_ids=input_ids, attention_mask=attention_mask, **token_types)
        return output.last_hidden_state

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        pooling: Tensor,
        token_type_ids: Tensor | None = None,
    ) -> Tensor:
        """(B, W, H): the mean of each word's token states."""
        return pooling @ self.encode_tokens(input_ids, attention_mask, token_type_ids)

    def embed_words(self, input_ids: Tensor, pooling: Tensor) -> Tensor:
        """(B, W, H): each word's static embedding."""
        return pooling @ self.model.get_input_embeddings()(input_ids)
