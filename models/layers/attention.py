"""Attention layers. Each takes a key mask and returns its weights with its output.

B examples, Q queries, K keys. Attribute names are tensor names in stored checkpoints.
"""

import torch
from torch import Tensor, nn

from aspectlens.models.base import masked_softmax

HEAD_COUNT = 4


class AdditiveAttention(nn.Module):
    """The score of a key is w . tanh(A query + B key), which differs between queries.

    `with_product` adds (A query) . (B key), which learns a query-key match in fewer steps.
    """

    def __init__(
        self, query_size: int, key_size: int, hidden_size: int = 128, *, with_product: bool = False
    ) -> None:
        super().__init__()
        self.with_product = with_product
        self.query = nn.Linear(query_size, hidden_size)
        self.key = nn.Linear(key_size, hidden_size, bias=False)
        self.score = nn.Linear(hidden_size, 1, bias=False)
        # Where tanh is nearly linear, softmax cancels the query term, so initialize beyond that.
        for layer in (self.query, self.key):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="tanh")

    def forward(
        self, queries: Tensor, keys: Tensor, key_mask: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The weighted keys (B, Q, key_size) and weights (B, Q, K). `bias` is added to scores."""
        query_states, key_states = self.query(queries), self.key(keys)
        scores = self.score((query_states[:, :, None] + key_states[:, None]).tanh())[..., 0].float()
        if self.with_product:
            scores = scores + (query_states @ key_states.mT).float() / key_states.shape[-1] ** 0.5
        weights = masked_softmax(scores if bias is None else scores + bias, key_mask[:, None])
        return weights @ keys, weights


class MultiHeadAttention(nn.Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.heads = nn.MultiheadAttention(hidden_size, HEAD_COUNT, batch_first=True)

    def forward(
        self, queries: Tensor, keys: Tensor, key_mask: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The output (B, Q, hidden_size) and the mean weights of the heads (B, Q, K).

        `bias` (B, 1, K) is added to the scores of every head and query.
        """
        mask = ~key_mask if bias is None else bias[:, 0].masked_fill(~key_mask, -torch.inf)
        return self.heads(queries, keys, keys, key_padding_mask=mask)


class ResidualNorm(nn.Module):
    """LayerNorm(inputs + dropout(outputs))."""

    def __init__(self, hidden_size: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(hidden_size)

    def forward(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        return self.norm(inputs + self.dropout(outputs))


class CrossAttentionLayer(nn.Module):
    """A transformer layer whose queries and keys may differ."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(hidden_size)
        self.feed_forward = nn.Sequential(
            nn.Linear(hidden_size, 2 * hidden_size),
            nn.GELU(),
            nn.Linear(2 * hidden_size, hidden_size),
        )
        self.skips = nn.ModuleList([ResidualNorm(hidden_size), ResidualNorm(hidden_size)])

    def forward(
        self, queries: Tensor, keys: Tensor, key_mask: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        attended, weights = self.attention(queries, keys, key_mask, bias)
        hidden_states = self.skips[0](queries, attended)
        return self.skips[1](hidden_states, self.feed_forward(hidden_states)), weights
