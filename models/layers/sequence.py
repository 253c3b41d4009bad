"""Layers over padded sequences and graphs. B examples, N positions, H hidden size."""

import torch
from torch import Tensor, nn


def normalize_states(hidden_states: Tensor) -> Tensor:
    """Layer normalization without learned parameters."""
    return nn.functional.layer_norm(hidden_states, hidden_states.shape[-1:])


def masked_mean(hidden_states: Tensor, mask: Tensor) -> Tensor:
    """(B, N, H) to (B, H), over the positions in `mask` (B, N)."""
    return (hidden_states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def build_projection(input_size: int, output_size: int, dropout: float = 0.1) -> nn.Sequential:
    """From a backbone's hidden size to a smaller one, which keeps checkpoints small."""
    return nn.Sequential(
        nn.Dropout(dropout), nn.Linear(input_size, output_size), nn.LayerNorm(output_size)
    )


class BiLSTM(nn.Module):
    """`hidden_size` counts both directions. The output is normalized, and 0 at padding.

    Each direction sorts the unmasked positions first, so padding at any index has no effect.
    Unlike packing, this needs no lengths on the CPU and can use the fused kernels.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.directions = nn.ModuleList(
            nn.LSTM(input_size, hidden_size // 2, batch_first=True) for _ in range(2)
        )

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        length = inputs.shape[1]
        position = torch.arange(length, device=inputs.device)
        outputs = []
        for lstm, rank in zip(self.directions, (position, -position), strict=True):
            order = rank.where(mask, length).argsort(1)[..., None]
            with torch.autocast(inputs.device.type, enabled=False):  # Rounding errors accumulate.
                hidden_states, _ = lstm(inputs.float().take_along_dim(order, 1))
            outputs.append(hidden_states.take_along_dim(order.argsort(1), 1))
        return normalize_states(torch.cat(outputs, -1)) * mask[..., None]


class SequenceConvolution(nn.Module):
    """A 1-D convolution that preserves the length for both odd and even `kernel_size`."""

    def __init__(self, input_size: int, output_size: int, kernel_size: int) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.filters = nn.Linear(input_size * kernel_size, output_size)

    def forward(self, inputs: Tensor) -> Tensor:
        """(B, N, input_size), which must be 0 at padding, to (B, N, output_size)."""
        padding = (0, 0, (self.kernel_size - 1) // 2, self.kernel_size // 2)
        windows = nn.functional.pad(inputs, padding).unfold(1, self.kernel_size, 1)
        return self.filters(windows.flatten(2))


class GCN(nn.Module):
    """ReLU(A H W + b). The caller normalizes the adjacency matrix A (B, N, N)."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.weights = nn.Linear(hidden_size, hidden_size)

    def forward(self, adjacency: Tensor, nodes: Tensor) -> Tensor:
        return self.weights(adjacency @ nodes).relu()
