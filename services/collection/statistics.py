"""Intervals for shares, and significance tests that are corrected for their number."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z_95 = 1.959964
FALSE_DISCOVERY_RATE = 0.005
# Below this z-score a p-value is far above FALSE_DISCOVERY_RATE, and is taken as 1.
MIN_Z_SCORE = 2.5


def compute_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% Wilson score interval of `count / total`."""
    if not total:
        return 0.0, 1.0
    centre = count + Z_95**2 / 2
    margin = Z_95 * (count * (total - count) / total + Z_95**2 / 4) ** 0.5
    scale = total + Z_95**2
    low = (centre - margin) / scale if count else 0.0
    return low, (centre + margin) / scale if count < total else 1.0


def find_significant(
    counts: ArrayLike, sizes: ArrayLike, total_counts: ArrayLike, total_size: int
) -> NDArray[np.float64]:
    """Signed z-scores of the subsets that differ significantly from the other posts, else 0.

    Each subset has `sizes` of the `total_size` posts and `counts` of their `total_counts` matches;
    the arrays broadcast. Fisher's exact tests are corrected together by Benjamini-Hochberg.
    """
    from scipy.stats import false_discovery_control  # Slow to import.

    observed, size, matches = np.broadcast_arrays(counts, sizes, total_counts)
    ratio = matches / max(total_size, 1)
    variance = size * ratio * (1 - ratio) * (total_size - size) / max(total_size - 1, 1)
    is_testable = variance > 0
    z_scores = (observed - size * ratio) / np.sqrt(np.where(is_testable, variance, np.inf))
    p_values = np.ones(z_scores.shape)
    in_tail = np.abs(z_scores) >= MIN_Z_SCORE
    p_values[in_tail] = 2 * bound_tail(
        observed[in_tail], np.sign(z_scores[in_tail]), size[in_tail], matches[in_tail], total_size
    )
    if is_testable.any():
        p_values[is_testable] = false_discovery_control(p_values[is_testable].clip(0, 1))
    return np.where(p_values <= FALSE_DISCOVERY_RATE, z_scores, 0.0)


def bound_tail(
    counts: NDArray[np.intp],
    directions: NDArray[np.float64],
    sizes: ArrayLike,
    total_counts: ArrayLike,
    total_size: int,
) -> NDArray[np.float64]:
    """A tight upper bound on the hypergeometric tail from `counts` on, in `directions` (1 or -1).

    Past the mode each term is a smaller fraction of the one before, so the geometric series with
    the first fraction bounds the sum. Summing the terms takes about 1 ms a test on 100,000 posts.
    """
    from scipy.stats import hypergeom  # Slow to import.

    first, second = (
        hypergeom.logpmf(counts + step, total_size, total_counts, sizes) for step in (0, directions)
    )
    return np.exp(first) / -np.expm1(second - first)
