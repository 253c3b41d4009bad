"""SigLIP's two towers, with an embedding of each patch in the space that they share.

N images, R patches, D the hidden size, K attention heads.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import SiglipTextModel, SiglipVisionModel

from aspectlens.models.encoders.image import ImageEncoder, ImageFeatures

AFFINITY_DEPTH_RATIO = 0.75  # Later layers mix in global content and blur object boundaries.


def _build_linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
    return layer


class SiglipImageEncoder(ImageEncoder):
    """Applies SigLIP's attention pooling head to the whole image, and to each patch alone.

    `pooled` (N, D) is SigLIP's image embedding; it and `patches` (N, R, D) have unit length.
    `affinity` (N, R, R) is the cosine similarity between patches in a middle layer.
    `salience` (N, 2, R) holds the logarithms of each patch's pooling weight and of its relative
    norm. Both are large for the few patches that store global content instead of their own.
    """

    model_class = SiglipVisionModel

    def __init__(self, backbone: Any) -> None:
        super().__init__(backbone)
        attention = backbone.head.attention
        self.head_count = attention.num_heads
        query_weight, key_weight, value_weight = attention.in_proj_weight.detach().chunk(3)
        query_bias, _, value_bias = attention.in_proj_bias.detach().chunk(3)
        # The query is constant, so its product with the keys is one linear map of the patches.
        query = (query_weight @ backbone.head.probe.detach()[0, 0] + query_bias)[:, None]
        score_weight = (query * key_weight).unflatten(0, (self.head_count, -1)).sum(1)
        self.register_buffer("score_weight", score_weight / attention.head_dim**0.5)
        self.value_projection = _build_linear(value_weight, value_bias)

    def forward(self, pixels: Tensor) -> ImageFeatures:
        states, layers = self.backbone.embeddings(pixels), self.backbone.encoder.layers
        for depth, layer in enumerate(layers, 1):
            states = layer(states, None)
            if depth == round(AFFINITY_DEPTH_RATIO * len(layers)):
                middle_states = states
        return self.pool_patches(self.backbone.post_layernorm(states), middle_states)

    def pool_patches(self, states: Tensor, middle_states: Tensor) -> ImageFeatures:
        directions = normalize(middle_states, dim=-1)
        directions = normalize(directions - directions.mean(1, keepdim=True), dim=-1)
        affinity = directions @ directions.transpose(1, 2)
        log_norms = middle_states.float().norm(dim=-1).log()
        weights = torch.einsum("nrd,kd->nkr", states, self.score_weight).float().softmax(-1)
        salience = [(weights.mean(1) + 1e-8).log(), log_norms - log_norms.mean(1, keepdim=True)]
        values = self.value_projection(states)
        head_values = values.unflatten(2, (self.head_count, -1)).transpose(1, 2)  # (N, K, R, D / K)
        pooled_values = (weights[..., None] * head_values).sum(2).flatten(1)
        return {
            "pooled": self._embed_values(pooled_values[:, None])[:, 0],
            "patches": self._embed_values(values),
            "affinity": affinity,
            "salience": torch.stack(salience, 1),
        }

    def _embed_values(self, values: Tensor) -> Tensor:
        head = self.backbone.head
        states = head.attention.out_proj(values)
        return normalize(states + head.mlp(head.layernorm(states)), dim=-1)


class SiglipPromptEncoder(nn.Module):
    """Maps `input_ids` (N, T) to unit-length `embeddings` (N, D) in the shared space."""

    model_class = SiglipTextModel

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, input_ids: Tensor) -> dict[str, Tensor]:
        return {"embeddings": normalize(self.backbone(input_ids=input_ids).pooler_output, dim=-1)}
