"""The outputs of Lens's image half for one example. No torch."""

from typing import NamedTuple

import numpy as np


class RegionOutput(NamedTuple):
    """A aspects, R regions in row-major order."""

    log_attention: np.ndarray  # (A, R + 1); index R is the "not pictured" slot.
    logit_shifts: np.ndarray  # (A, polarities), added to the text-only polarity logits.
    sentiment_logits: np.ndarray  # (polarities,), the image's own sentiment.
