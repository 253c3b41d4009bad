"""How well the posts' overall polarity agrees with a rating or label column of the file."""

import re
from collections.abc import Iterable

import numpy as np

from aspectlens.annotations.schema import Polarity
from aspectlens.services.collection.content import Section, Share, Statement, format_count
from aspectlens.services.collection.dataset import Dataset
from aspectlens.services.collection.figures import build_stacked_bars
from aspectlens.services.collection.query import Filter, Scope, Selection
from aspectlens.services.collection.rankings import (
    OVERALL_LABELS,
    build_overall_table,
    compute_overall_row,
)

MAX_SCALE_POINTS = 11
_RATING_NAME = re.compile("rating|star|score|overall|sentiment|polarity|label|nps|csat", re.I)
_OTHER_NAME = re.compile("confidence|count|average|avg|total|helpful|start", re.I)
_LEADING_NUMBER = re.compile(
    r"(-?\d+(?:[.,]\d+)?)(?:\s*(?:stars?|out of|of)\b.*|\s?/\s?\d+)?", re.I
)
_POLARITY_WORD = re.compile(r"(?:very )?(neg|neu|pos|mix)(?:ative|tral|itive|ed)?", re.I)
_WORD_SCORES = {"neg": -1, "neu": 0, "mix": 0, "pos": 1}
_NUMBER_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5}


def list_rating_columns(dataset: Dataset) -> list[str]:
    """The columns that can be read as a scale. Those with a name such as "rating" come first."""
    names = []
    for name, values in dataset.distinct_values.items():
        score_count = sum(_parse_score(value) is not None for value in values)
        # A named rating may have a few other values, such as "n/a".
        min_count = len(values) / 2 if has_rating_name(name) else len(values)
        if max(2, min_count) <= score_count <= MAX_SCALE_POINTS:
            names.append(name)
    return sorted(names, key=lambda name: not has_rating_name(name))


def has_rating_name(name: str) -> bool:
    return bool(_RATING_NAME.search(name)) and not _OTHER_NAME.search(name)


def _parse_score(label: str) -> float | None:
    if word := _POLARITY_WORD.fullmatch(label):
        return _WORD_SCORES[word[1].lower()]
    if number := _LEADING_NUMBER.fullmatch(label):
        return float(number[1].replace(",", "."))
    return _NUMBER_WORDS.get(label.lower()) or label.count("★") or None


def map_rating_polarities(labels: Iterable[str]) -> dict[str, Polarity]:
    """The labels that are scores, in ascending order. The middle third of the scale is neutral."""
    scores = {label: score for label in labels if (score := _parse_score(label)) is not None}
    low, high = min(scores.values()), max(scores.values())
    if low < 0 or any(map(_POLARITY_WORD.fullmatch, scores)):
        low, high = -max(-low, high, 1), max(-low, high, 1)
    elif high > 10:
        low, high = 0, 50 if high <= 50 else 100
    elif high > 5:
        low, high = min(low, 1), 10
    elif low > 0:
        low, high = 1, 5
    polarities: dict[str, Polarity] = {}
    for label in sorted(scores, key=scores.__getitem__):
        thirds = 3 * (scores[label] - low) / ((high - low) or 1)
        polarities[label] = "negative" if thirds <= 1 else "positive" if thirds >= 2 else "neutral"
    return polarities


def build_agreement_section(scope: Scope, column_name: str) -> Section | None:
    polarities = map_rating_polarities(scope.dataset.get_column(column_name).labels)
    filters = [Filter(column=column_name, values=[label]) for label in polarities]
    rows = [compute_overall_row(scope, item.values[0], Selection(group=item)) for item in filters]
    if not (rows := [row for row in rows if row.post_count]):
        return None
    # Rows are the column's polarity and columns are the overall one: negative, then positive.
    matrix, rated_count = np.zeros((2, 2), int), 0
    for row in rows:
        if polarities[row.label] != "neutral":
            index = int(polarities[row.label] == "positive")
            matrix[index] += row.shares[0].count, row.shares[2].count
            rated_count += row.post_count
    statements = []
    if matrix.sum():
        share = Share.from_counts(matrix.trace(), matrix.sum(), Selection())
        text = (
            f"Overall polarity agrees with “{column_name}” on {share.text} "
            f"({share.interval_text}) of the {format_count(share.total)} that both call negative "
            f"or positive. Another {rated_count - share.total:,} that the column calls negative or "
            "positive are mixed or have no finding."
        )
        statements.append(Statement(text=text))
    note = "Overall polarity for each value of the column, which the model does not read."
    for polarity in ("negative", "positive"):
        if labels := [label for label in polarities if polarities[label] == polarity]:
            is_evident = all(map(_POLARITY_WORD.fullmatch, labels))
            note += "" if is_evident else f" Taken as {polarity}: {', '.join(labels)}."
    table = build_overall_table(column_name, rows)
    return Section(
        title=f"Agreement with {column_name}",
        note=note,
        statements=statements,
        figures=[build_stacked_bars(table, list(OVERALL_LABELS))],
        tables=[table],
    )
