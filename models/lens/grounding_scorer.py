"""From a phrase's similarity maps to its location and presence.

The scorer receives no phrase embedding, so it cannot fit particular names.
A aspects, R regions, M maps, C channels.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

MAP_COUNT = 11
POSITION_MAP_COUNT = 2
CHANNEL_COUNT = 16


class GroundingScorer(nn.Module):
    position_maps: Tensor

    def __init__(self, grid_side: int) -> None:
        super().__init__()
        self.grid_side, input_count = grid_side, MAP_COUNT + POSITION_MAP_COUNT
        offsets = torch.cartesian_prod(*[torch.linspace(-1, 1, grid_side)] * 2)
        # Border patches often store global content, so the scorer needs to discount them.
        position_maps = [(offsets.abs().amax(1) == 1).float(), offsets.square().sum(1) - 0.8]
        self.register_buffer("position_maps", torch.stack(position_maps), persistent=False)
        self.input_projection = nn.Conv2d(input_count, CHANNEL_COUNT, 1)
        self.reliability = nn.Conv2d(CHANNEL_COUNT, 1, 1)
        self.context_projection = nn.Conv2d(CHANNEL_COUNT, CHANNEL_COUNT, 1)
        self.local_convolution = nn.Conv2d(CHANNEL_COUNT, CHANNEL_COUNT, 3, padding=1)
        self.location = nn.Conv2d(CHANNEL_COUNT, 1, 3, padding=1)
        self.presence = nn.Sequential(
            nn.Linear(input_count + CHANNEL_COUNT, CHANNEL_COUNT),
            nn.GELU(),
            nn.Linear(CHANNEL_COUNT, 1),
        )

    def forward(self, maps: Tensor, neighbour_weights: Tensor) -> tuple[Tensor, Tensor]:
        """Log location probabilities (A, R) and presence logits (A, 1).

        `maps` is (A, M, R). `neighbour_weights` is (R, R) or (A, R, R), and symmetric.
        """
        maps = torch.cat([maps, self.position_maps.expand(maps.shape[0], -1, -1)], 1)
        states = gelu(self.input_projection(self._to_grid(maps)))
        # Each region averages the states of similar regions, weighted by their reliability.
        reliability = self.reliability(states).sigmoid()
        sums = torch.cat([states * reliability, reliability], 1).flatten(2) @ neighbour_weights
        context = self._to_grid(sums[:, :-1] / (sums[:, -1:] + 1e-6))
        states = states + self.context_projection(context)
        states = states + gelu(self.local_convolution(states))
        log_locations = self.location(states).flatten(1).float().log_softmax(-1)
        features = torch.cat([maps, states.flatten(2)], 1)
        attended = (features * log_locations.exp().detach()[:, None]).sum(-1)
        return log_locations, self.presence(attended).float()

    def _to_grid(self, values: Tensor) -> Tensor:
        return values.reshape(-1, values.shape[1], self.grid_side, self.grid_side)
