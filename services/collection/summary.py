"""Everything that the page and the reports show for one query."""

from datetime import date
from functools import lru_cache

from pydantic import BaseModel

from aspectlens.annotations.schema import Post
from aspectlens.services.collection.agreement import (
    build_agreement_section,
    has_rating_name,
    list_rating_columns,
)
from aspectlens.services.collection.columns import get_cells
from aspectlens.services.collection.comparison import build_comparison_section, choose_group_column
from aspectlens.services.collection.content import Section, Statement, Table, format_count
from aspectlens.services.collection.dataset import Dataset
from aspectlens.services.collection.query import Period, Scope, Selection
from aspectlens.services.collection.quotes import QuoteGroup, choose_quote_groups
from aspectlens.services.collection.rankings import (
    OVERALL_LABELS,
    TITLES,
    build_overall_table,
    build_topic_section,
    compute_overall_row,
    describe_top_categories,
    describe_totals,
)
from aspectlens.services.collection.trend import build_trend_section, format_date

KEY_FINDINGS_PER_SECTION = {"comparison": 3, "trend": 2}


class Summary(BaseModel):
    """`by`, `rating_column` and `period` are the values in use, chosen or automatic."""

    scope_notes: list[str]
    totals: Table
    key_findings: list[Statement] = []
    sections: dict[str, Section] = {}
    quote_groups: list[QuoteGroup] = []
    by: str
    rating_column: str
    rating_columns: list[str]
    period: Period | None = None


def summarize_scope(scope: Scope, date_column: str | None) -> Summary:
    query = scope.query
    rating_columns, default_rating, default_by = _choose_columns(scope.dataset, date_column)
    totals = compute_overall_row(scope, "All", Selection())
    rating_column = default_rating if query.rating_column is None else query.rating_column
    summary = Summary(
        scope_notes=_describe_scope(scope),
        totals=build_overall_table("Posts", [totals]),
        by=default_by if query.by is None else query.by,
        rating_column=rating_column if rating_column in rating_columns else "",
        rating_columns=rating_columns,
    )
    if not scope.post_count:
        return summary
    sections: dict[str, Section | None] = {
        kind: build_topic_section(scope, kind) for kind in TITLES
    }
    if summary.by:
        sections["comparison"] = build_comparison_section(scope, summary.by)
    if date_column:
        sections["trend"], summary.period = build_trend_section(scope, date_column)
    if summary.rating_column:
        sections["agreement"] = build_agreement_section(scope, summary.rating_column)
    summary.sections = {key: section for key, section in sections.items() if section}
    summary.key_findings = [
        describe_totals(totals),
        *describe_top_categories(scope, "negative"),
        *describe_top_categories(scope, "positive"),
    ]
    for key, count in KEY_FINDINGS_PER_SECTION.items():
        if key in summary.sections:
            summary.key_findings += summary.sections[key].statements[:count]
    summary.quote_groups = choose_quote_groups(scope)
    return summary


@lru_cache(maxsize=4)
def _choose_columns(dataset: Dataset, date_column: str | None) -> tuple[list[str], str, str]:
    """The possible rating columns, the default one, and the default column to compare by."""
    rating_columns = list_rating_columns(dataset)
    default_rating = next(filter(has_rating_name, rating_columns), "")
    excluded = {*rating_columns, date_column or ""}
    return rating_columns, default_rating, choose_group_column(dataset, excluded)


def _describe_scope(scope: Scope) -> list[str]:
    dataset, query = scope.dataset, scope.query
    conditions = [f"{item.column} is {' or '.join(item.values)}" for item in query.filters]
    if dates := _describe_dates(query.first_date, query.last_date):
        conditions.append(f"the date is {dates}")
    where = f" where {' and '.join(conditions)}" if conditions else ""
    notes = [f"Counting {format_count(scope.post_count)}{where}."]
    if duplicate_count := int(dataset.is_counted.sum() - dataset.is_unique.sum()):
        treatment = "left out" if query.unique else "included"
        notes.append(f"Retweets and duplicate rows, {treatment}: {duplicate_count:,}.")
    for status, reason in (("foreign", "not in English"), ("failed", "unreadable")):
        if count := int((dataset.statuses == status).sum()):
            notes.append(f"Left out as {reason}: {count:,}.")
    return notes


def describe_selection(scope: Scope, selection: Selection) -> str:
    """A heading for the posts of `selection`."""
    parts = []
    if selection.kind:
        mentions = scope.topics.mentions[selection.kind]
        parts.append(dict(zip(mentions.keys, mentions.labels, strict=True)).get(selection.key, ""))
    if selection.polarity:
        parts.append(OVERALL_LABELS.get(selection.polarity, "Neutral"))
    if selection.group:
        parts.append(f"{selection.group.column}: {', '.join(selection.group.values)}")
    parts.append(_describe_dates(selection.first_date, selection.last_date))
    return " · ".join(filter(None, parts)) or "All posts"


def describe_source(scope: Scope, summary: Summary, post_id: int, post: Post) -> str:
    """A quoted post's group, rating and date."""
    cells = get_cells(post)
    names = dict.fromkeys((summary.by, summary.rating_column))
    parts = [f"{name}: {cells[name]}" for name in names if name in cells]
    if ordinal := scope.dates[post_id]:
        parts.append(format_date(date.fromordinal(ordinal)))
    return " · ".join(parts)


def _describe_dates(first: date | None, last: date | None) -> str:
    if first and last:
        return " to ".join(map(format_date, dict.fromkeys((first, last))))
    if first:
        return f"{format_date(first)} or later"
    return f"{format_date(last)} or earlier" if last else ""
