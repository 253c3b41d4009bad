"""How much a model would gain from a post's label, estimated from its own prediction."""

from aspectlens.annotations.schema import Post

MISSES_PER_WORD = 0.02  # A missed aspect has no confidence, so misses are estimated from length.
MAX_COUNTED_WORDS = 40  # Otherwise the longest posts, which cost most to label, would come first.


def estimate_error_count(prediction: Post) -> float:
    uncertainty = sum(1 - (aspect.confidence or 0.0) for aspect in prediction.aspects or ())
    return uncertainty + MISSES_PER_WORD * min(len(prediction.text.split()), MAX_COUNTED_WORDS)


def compute_informativeness(prediction: Post) -> float:
    """A value in [0, 1). The highest is labelled first."""
    error_count = estimate_error_count(prediction)
    return error_count / (1 + error_count)
