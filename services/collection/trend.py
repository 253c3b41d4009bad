"""Shares over time, and what rose or fell."""

from calendar import monthrange
from datetime import date
from typing import get_args

import numpy as np

from aspectlens.services.collection.content import (
    Row,
    Section,
    Share,
    Statement,
    Table,
    format_count,
    format_percent,
)
from aspectlens.services.collection.dataset import Indexes
from aspectlens.services.collection.figures import build_trend_lines
from aspectlens.services.collection.measures import (
    COMPARED_POLARITIES,
    Measures,
    count_measures,
    describe_measure,
)
from aspectlens.services.collection.query import Period, Scope, Selection
from aspectlens.services.collection.statistics import find_significant

TITLE = "Over time"
PERIODS: tuple[Period, ...] = get_args(Period)
MAX_PERIODS = 400
MAX_AUTOMATIC_PERIODS = 40
MIN_MEAN_PERIOD_SIZE = 25
MIN_PERIODS = 3
MAX_BOUNDARIES = 24
MAX_STATEMENTS = 8
_MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}

DateRange = tuple[date, date]  # Both days are included.


def build_trend_section(scope: Scope, date_column: str) -> tuple[Section, Period | None]:
    """The section, and the period that it uses."""
    is_dated = scope.mask & (scope.dates > 0)
    if not is_dated.any():
        note = f"No post has a readable date in “{date_column}”."
        if scope.is_date_order_ambiguous and not scope.query.date_order:
            note = f"Every date in “{date_column}” could be day first or month first. Choose one."
        return Section(title=TITLE, note=note), None
    ordinals, day_indexes = np.unique(scope.dates[is_dated], return_inverse=True)
    days = [date.fromordinal(ordinal) for ordinal in ordinals]
    period = _choose_period(days, len(day_indexes), scope.query.period)
    range_by_day = [get_period_range(day, period) for day in days]
    indexes = {dates: index for index, dates in enumerate(dict.fromkeys(range_by_day))}
    ranges = list(indexes)
    groups = np.full(len(is_dated), -1)
    groups[is_dated] = np.array([indexes[dates] for dates in range_by_day])[day_indexes]

    table = _build_table(scope, groups, ranges, period)
    note = f"Shares of each {period}'s posts, by “{date_column}”. Bands are 95% intervals."
    if undated_count := scope.post_count - len(day_indexes):
        note += f" Left out, with no readable date: {format_count(undated_count)}."
    statements = _find_changes(count_measures(scope, groups, len(ranges)), ranges, period)
    section = Section(
        title=TITLE,
        note=note,
        statements=statements or [Statement(text="Nothing rose or fell significantly over time.")],
        figures=[build_trend_lines(table)] if len(ranges) > 1 else [],
        tables=[table],
    )
    return section, period


def get_period_range(day: date, period: Period) -> DateRange:
    if period == "day":
        return day, day
    if period == "week":
        monday = day.toordinal() - day.weekday()
        return date.fromordinal(monday), date.fromordinal(min(monday + 6, date.max.toordinal()))
    month_count = _MONTHS_PER_PERIOD[period]
    first_month = (day.month - 1) // month_count * month_count + 1
    last_month = first_month + month_count - 1
    last_day = monthrange(day.year, last_month)[1]
    return date(day.year, first_month, 1), date(day.year, last_month, last_day)


def format_period(first_day: date, period: Period) -> str:
    if period == "quarter":
        return f"Q{(first_day.month + 2) // 3} {first_day.year}"
    if period == "year":
        return str(first_day.year)
    return f"{first_day:%b %Y}" if period == "month" else format_date(first_day)


def format_date(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _choose_period(days: list[date], post_count: int, requested: Period | None) -> Period:
    """The shortest period, from `requested` on, that does not split the posts too finely."""
    max_count = MAX_PERIODS
    if not requested:
        max_count = min(MAX_AUTOMATIC_PERIODS, post_count // MIN_MEAN_PERIOD_SIZE)
    previous = None
    for period in PERIODS[PERIODS.index(requested or "day") :]:
        count = len({get_period_range(day, period) for day in days})
        if count < MIN_PERIODS and previous and not requested:
            return previous
        if count <= max(max_count, MIN_PERIODS):
            break
        previous = period
    return period


def _build_table(scope: Scope, groups: Indexes, ranges: list[DateRange], period: Period) -> Table:
    category = scope.query.trend_category
    is_category = category in scope.categories.keys[:-1]
    topic = Selection(kind="category", key=category or "") if is_category else Selection()
    sizes = np.bincount(groups[groups >= 0])
    rows = [
        Row(
            label=format_period(dates[0], period),
            post_count=size,
            selection=_restrict_dates(Selection(), dates),
            shares=[],
        )
        for dates, size in zip(ranges, sizes, strict=True)
    ]
    for polarity in COMPARED_POLARITIES:
        selection = topic.model_copy(update={"polarity": polarity})
        matches = groups[scope.select_posts(selection) & (groups >= 0)]
        counts = np.bincount(matches, minlength=len(ranges))
        for row, count, dates in zip(rows, counts, ranges, strict=True):
            share = Share.from_counts(count, row.post_count, _restrict_dates(selection, dates))
            row.shares.append(share)
    return Table(
        title=f"Findings in “{category}”" if is_category else "Negative and positive posts",
        label_header=period.title(),
        share_headers=[polarity.title() for polarity in COMPARED_POLARITIES],
        rows=rows,
    )


def _find_changes(measures: Measures, ranges: list[DateRange], period: Period) -> list[Statement]:
    """For each measure, its strongest significant change: a lasting shift, or one period."""
    period_count = len(ranges)
    if period_count < 2:
        return []
    # Each candidate is a slice of the periods, tested against all other dated posts.
    boundaries = np.unique(np.linspace(1, period_count - 1, MAX_BOUNDARIES).round().astype(int))
    slices = [slice(start, period_count) for start in boundaries]
    slices += [slice(start, start + 1) for start in range(1, period_count - 1)]
    counts = np.stack([measures.counts[:, part].sum(1) for part in slices], 1)
    sizes = np.array([measures.sizes[part].sum() for part in slices])
    totals, total_size = measures.counts.sum(1), int(measures.sizes.sum())
    z_scores = find_significant(counts, sizes, totals[:, None], total_size)
    strengths, statements = np.abs(z_scores), []
    for measure in np.argsort(-strengths.max(1), kind="stable")[:MAX_STATEMENTS]:
        best = strengths[measure].argmax()
        if not strengths[measure, best]:
            break
        part, count, has_risen = slices[best], counts[measure, best], z_scores[measure, best] > 0
        inside = format_percent(count / sizes[best])
        outside = format_percent((totals[measure] - count) / (total_size - sizes[best]))
        when = format_period(ranges[part.start][0], period)
        if part.stop == period_count:
            change = f"{'rose' if has_risen else 'fell'} from {outside} of posts before {when} "
            change += f"to {inside} from then on"
        else:
            preposition = {"day": "on", "week": "in the week of"}.get(period, "in")
            change = f"{'peaked' if has_risen else 'dipped'} {preposition} {when}: "
            change += f"{inside} of posts, against {outside} at other times"
        dates = ranges[part.start][0], ranges[part.stop - 1][1]
        selection = _restrict_dates(measures.selections[measure], dates)
        text = f"{describe_measure(selection)} {change}."
        statements.append(Statement(text=text, selection=selection))
    return statements


def _restrict_dates(selection: Selection, dates: DateRange) -> Selection:
    return selection.model_copy(update={"first_date": dates[0], "last_date": dates[1]})
