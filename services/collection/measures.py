"""The shares that are compared between groups and between periods."""

from dataclasses import dataclass

import numpy as np

from aspectlens.annotations.schema import Polarity
from aspectlens.services.collection.dataset import Indexes
from aspectlens.services.collection.query import Scope, Selection
from aspectlens.services.collection.rankings import CHART_ROWS, rank_categories

COMPARED_POLARITIES: tuple[Polarity, ...] = ("negative", "positive")


@dataclass(frozen=True)
class Measures:
    """`counts[m, g]` posts of the `sizes[g]` in group g match `selections[m]`.

    The first two measures are the overall negative and positive posts; categories follow.
    """

    selections: list[Selection]
    counts: Indexes
    sizes: Indexes


def count_measures(scope: Scope, groups: Indexes, group_count: int) -> Measures:
    """`groups` has each post's group, or -1 for a post that is not counted."""
    is_counted = groups >= 0
    selections = [Selection(polarity=polarity) for polarity in COMPARED_POLARITIES]
    counts = [
        np.bincount(groups[is_counted & scope.select_posts(selection)], minlength=group_count)
        for selection in selections
    ]
    compared = {index for index, _ in rank_categories(scope, None)[: CHART_ROWS["category"]]}
    for polarity in COMPARED_POLARITIES:
        by_category = scope.categories.count_by_group(groups, group_count, polarity)
        for index, _ in rank_categories(scope, polarity):
            if index in compared:
                key = scope.categories.keys[index]
                selections.append(Selection(kind="category", key=key, polarity=polarity))
                counts.append(by_category[index])
    sizes = np.bincount(groups[is_counted], minlength=group_count)
    return Measures(selections, np.array(counts), sizes)


def describe_measure(selection: Selection) -> str:
    """A singular noun phrase, to start a sentence."""
    if selection.kind is None:
        return f"The share of {selection.polarity} posts"
    noun = "Criticism" if selection.polarity == "negative" else "Praise"
    return f"{noun} of “{selection.key}”"
