"""Compare the groups that one column defines."""

import re

import numpy as np

from aspectlens.services.collection.columns import BLANK, MAX_GROUPS, Column
from aspectlens.services.collection.content import (
    Row,
    Section,
    Share,
    Statement,
    Table,
    format_percent,
)
from aspectlens.services.collection.dataset import Dataset, Indexes
from aspectlens.services.collection.figures import build_heat_map, build_share_bars
from aspectlens.services.collection.measures import (
    COMPARED_POLARITIES,
    count_measures,
    describe_measure,
)
from aspectlens.services.collection.query import Filter, Scope, Selection
from aspectlens.services.collection.rankings import build_overall_table, compute_overall_row
from aspectlens.services.collection.statistics import find_significant

MAX_STATEMENTS = 10
MIN_MEAN_GROUP_SIZE = 5
LOWER_SHARE_WEIGHT = 0.5
_GROUP_NAME = re.compile(
    "product|brand|company|airline|hotel|restaurant|business|store|shop|branch|location|place"
    "|city|region|country|industry|channel|platform|segment|team|version|group",
    re.IGNORECASE,
)


def choose_group_column(dataset: Dataset, excluded: set[str]) -> str:
    """The likeliest column to compare by: a few textual values that most posts have."""
    post_count = int(dataset.is_counted.sum())
    max_count = min(MAX_GROUPS, post_count // MIN_MEAN_GROUP_SIZE)
    candidates = [
        name
        for name, values in dataset.distinct_values.items()
        if name not in excluded and 2 <= len(values) <= max_count
    ]
    for name in sorted(candidates, key=lambda name: not _GROUP_NAME.search(name)):
        column = dataset.get_column(name)
        blank_count = column.count_posts(dataset.is_counted)[column.labels.index(BLANK)]
        is_boolean = {label.casefold() for label in column.labels} <= {"true", "false", BLANK}
        if not (column.is_ordered or is_boolean) and blank_count < post_count / 4:
            return name
    return ""


def build_comparison_section(scope: Scope, column_name: str) -> Section:
    """Test each of the MAX_GROUPS largest groups against all other posts."""
    column = scope.dataset.get_column(column_name)
    codes = _choose_groups(scope, column)
    filters = [Filter(column=column_name, values=[column.labels[code]]) for code in codes]
    group_by_code = np.full(len(column.labels), len(codes))  # One extra group has the other posts.
    group_by_code[codes] = range(len(codes))
    groups = np.where(scope.mask, group_by_code[column.codes], -1)
    measures = count_measures(scope, groups, len(codes) + 1)
    counts, sizes, totals = measures.counts[:, :-1], measures.sizes[:-1], measures.counts.sum(1)
    z_scores = find_significant(counts, sizes, totals[:, None], scope.post_count)
    measure_rows = [
        Row(
            label=selection.key,
            post_count=totals[index],
            selection=selection,
            shares=[
                Share.from_counts(count, size, selection.model_copy(update={"group": group}), z)
                for count, size, group, z in zip(
                    counts[index], sizes, filters, z_scores[index], strict=True
                )
            ],
        )
        for index, selection in enumerate(measures.selections)
    ]

    value_count = np.count_nonzero(column.count_posts(scope.mask))
    # A lower share often mirrors another group's higher one, and always does with two groups.
    strengths = np.maximum(z_scores, -z_scores * (0 if value_count == 2 else LOWER_SHARE_WEIGHT))
    strongest = np.argsort(-strengths, None)[: min(MAX_STATEMENTS, np.count_nonzero(strengths))]
    statements = [
        _describe_difference(measure_rows[index], group, column, scope.post_count)
        for index, group in zip(*np.unravel_index(strongest, strengths.shape), strict=True)
    ]
    no_difference = f"No group of “{column_name}” differs significantly from the rest."
    note = "Shares of each group's posts. ▲ and ▼ mark significant differences from the rest."
    if value_count > len(codes):
        note += f" These are the {len(codes)} largest of {value_count:,} groups."
    section = Section(
        title=f"By {column_name}",
        note=note,
        statements=statements or [Statement(text=no_difference)],
    )
    _add_tables(section, scope, filters, measure_rows)
    return section


def _choose_groups(scope: Scope, column: Column) -> Indexes:
    """The codes of the largest groups: numbers ascending, others by descending negative share."""
    sizes = column.count_posts(scope.mask)
    codes = np.argsort(-sizes, kind="stable")[: min(MAX_GROUPS, np.count_nonzero(sizes))]
    if column.is_ordered:
        return np.sort(codes)
    negative = column.count_posts(scope.select_posts(Selection(polarity="negative")))
    return codes[np.argsort(-negative[codes] / sizes[codes], kind="stable")]


def _add_tables(
    section: Section, scope: Scope, filters: list[Filter], measure_rows: list[Row]
) -> None:
    rows = [compute_overall_row(scope, item.values[0], Selection(group=item)) for item in filters]
    for index, row in enumerate(rows):  # These two shares also carry their significance.
        row.shares[0], row.shares[2] = measure_rows[0].shares[index], measure_rows[1].shares[index]
    section.tables.append(build_overall_table(filters[0].column, rows))
    section.figures.append(build_share_bars(section.tables[0], "Share of negative posts"))
    for polarity in COMPARED_POLARITIES:
        table = Table(
            title=f"{polarity.title()} findings by category",
            label_header="Category",
            share_headers=[row.label for row in rows],
            rows=[row for row in measure_rows[2:] if row.selection.polarity == polarity],
        )
        if table.rows:
            section.tables.append(table)
            section.figures.append(build_heat_map(table, polarity))


def _describe_difference(row: Row, group: int, column: Column, post_count: int) -> Statement:
    share = row.shares[group]
    label = share.selection.group.values[0] if share.selection.group else ""
    subject = f"{column.name} {label}" if column.is_ordered or label == BLANK else f"“{label}”"
    rest = format_percent((row.post_count - share.count) / (post_count - share.total))
    return Statement(
        text=f"{describe_measure(share.selection)} is {share.significance} for {subject}: "
        f"{share.text} of its posts, against {rest} of the rest.",
        selection=share.selection,
    )
