"""Gated mixtures of two vectors. Each returns the mixture and the weight of the first vector."""

import torch
from torch import Tensor, nn


class GatedMix(nn.Module):
    """One gate value for the whole vector or, with `elementwise`, one for each element."""

    def __init__(self, hidden_size: int, *, elementwise: bool = False) -> None:
        super().__init__()
        self.share = nn.Linear(2 * hidden_size, hidden_size if elementwise else 1)

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        gate = self.share(torch.cat([first, second], -1)).sigmoid()
        return gate * first + (1 - gate) * second, gate


class ProjectedGatedMix(nn.Module):
    """Projects two vectors from different spaces into a common one, and mixes them."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.first = nn.Linear(hidden_size, hidden_size)
        self.second = nn.Linear(hidden_size, hidden_size)
        self.mix = GatedMix(hidden_size)

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        return self.mix(self.first(first).tanh(), self.second(second).tanh())
