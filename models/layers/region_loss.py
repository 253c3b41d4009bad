"""The loss that boxes and `pictured` labels put on attention over image regions.

A aspects, R regions. Index R is the "not pictured" slot.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np
from torch import Tensor

from aspectlens.annotations.schema import Box
from aspectlens.models.collator import Batch, to_device

SPREAD_LOSS_WEIGHT = 0.25


def compute_region_loss(log_attention: Tensor, batch: Batch) -> Tensor:
    """The mean loss of `log_attention` (A, R + 1) over the batch's targets that have a label."""
    labels = [
        (target.boxes, target.pictured) if example.image else ((), None)
        for example in batch.examples
        for target in example.targets
    ]
    targets = build_region_targets(labels, isqrt(log_attention.shape[1] - 1))
    allowed, spread = (to_device(array, log_attention.device) for array in targets)
    losses = compute_region_nll(log_attention, allowed, spread)
    return losses.sum() / allowed.any(1).sum().clamp(min=1)


def build_region_targets(
    labels: Sequence[tuple[Sequence[Box], bool | None]], grid_side: int
) -> tuple[np.ndarray, np.ndarray]:
    """`allowed` and `spread`, both (A, R + 1), from each aspect's boxes and `pictured` label.

    `allowed` is 1 where attention is correct. `spread` is a distribution over the boxes; without
    it the attention collapses to one region. Both are 0 for an unlabelled aspect.
    """
    edges = np.linspace(0, 1, grid_side + 1)
    allowed = np.zeros((len(labels), grid_side**2 + 1), dtype=np.float32)
    spread = np.zeros_like(allowed)
    for row, (boxes, pictured) in enumerate(labels):
        for x0, y0, x1, y1 in boxes:
            overlap = np.outer(_compute_overlap(edges, y0, y1), _compute_overlap(edges, x0, x1))
            gaussian = np.outer(_compute_gaussian(edges, y0, y1), _compute_gaussian(edges, x0, x1))
            allowed[row, :-1] = np.maximum(allowed[row, :-1], overlap.ravel() / overlap.max())
            spread[row, :-1] += (gaussian * overlap).ravel()
        if boxes:
            spread[row] /= spread[row].sum()
        elif pictured is not None:
            allowed[row, slice(-1) if pictured else -1] = 1
    return allowed, spread


def compute_region_nll(log_attention: Tensor, allowed: Tensor, spread: Tensor) -> Tensor:
    """Each aspect's loss (A,), which is 0 for an unlabelled aspect."""
    log_allowed_mass = (log_attention + allowed.clamp(min=1e-12).log()).logsumexp(1)
    log_coverage = (log_attention * spread).sum(1)
    return -(log_allowed_mass + SPREAD_LOSS_WEIGHT * log_coverage) * allowed.any(1)


def _compute_overlap(edges: np.ndarray, low: float, high: float) -> np.ndarray:
    return (np.minimum(edges[1:], high) - np.maximum(edges[:-1], low)).clip(min=0)


def _compute_gaussian(edges: np.ndarray, low: float, high: float) -> np.ndarray:
    centres = (edges[1:] + edges[:-1]) / 2
    return np.exp(-8 * ((centres - (low + high) / 2) / max(high - low, edges[1])) ** 2)
