"""Arrays of weights as explanations, the one form that pages draw. No torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aspectlens.annotations.schema import Explanation


def build_table_explanation(
    kind: Any,
    title: str,
    weights: np.ndarray,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    note: str = "",
) -> Explanation:
    return Explanation(
        kind=kind,
        title=title,
        weights=weights.astype(float).round(4).tolist(),
        rows=list(rows),
        columns=list(columns),
        note=note,
    )


def build_word_explanation(
    title: str, words: Sequence[str], rows: Mapping[str, np.ndarray], note: str = ""
) -> Explanation:
    """Each row may run on into padding."""
    weights = np.stack([row[: len(words)] for row in rows.values()])
    return build_table_explanation("words", title, weights, list(rows), words, note)


def build_bar_explanation(
    title: str, labels: Sequence[str], values: Sequence[float], note: str = ""
) -> Explanation:
    return build_table_explanation("bars", title, np.array([values]), columns=labels, note=note)
