"""Overall shares, and the most evaluated categories, terms and entities."""

import numpy as np

from aspectlens.annotations.schema import POLARITIES, Polarity
from aspectlens.services.categories.taxonomy import UNCATEGORISED
from aspectlens.services.collection.content import (
    Row,
    Section,
    Share,
    Statement,
    Table,
    format_count,
)
from aspectlens.services.collection.dataset import OVERALL_POLARITIES
from aspectlens.services.collection.figures import build_diverging_bars
from aspectlens.services.collection.query import Scope, Selection
from aspectlens.services.collection.topics import TopicKind

OVERALL_LABELS = {
    "negative": "Negative",
    "mixed": "Mixed or neutral",
    "positive": "Positive",
    "none": "No finding",
}
CHART_ROWS: dict[TopicKind, int] = {"category": 30, "term": 15, "entity": 15}
TITLES: dict[TopicKind, str] = {"category": "Categories", "term": "Terms", "entity": "Entities"}
NOTES: dict[TopicKind, str] = {
    "category": "Share of posts with a negative or a positive finding in each category. "
    "Thin lines are 95% intervals.",
    "term": "The things that posts evaluate. Plurals, spacing and case count as one term.",
    "entity": "Named people, companies, places and products, which are in no category. "
    "A company that a complaint is addressed to counts as negative.",
}


def compute_overall_row(scope: Scope, label: str, selection: Selection) -> Row:
    """The shares of each overall polarity among the posts of `selection`."""
    overall = scope.dataset.overall[scope.select_posts(selection)]
    counts = np.bincount(overall, minlength=len(OVERALL_POLARITIES))
    shares = [
        Share.from_counts(count, len(overall), selection.model_copy(update={"polarity": polarity}))
        for polarity, count in zip(OVERALL_POLARITIES, counts, strict=True)
    ]
    return Row(label=label, post_count=len(overall), selection=selection, shares=shares)


def build_overall_table(label_header: str, rows: list[Row]) -> Table:
    headers = list(OVERALL_LABELS.values())
    title = "Overall polarity"
    return Table(title=title, label_header=label_header, share_headers=headers, rows=rows)


def build_topic_table(scope: Scope, kind: TopicKind, max_rows: int) -> Table:
    mentions = scope.topics.mentions[kind]
    totals = mentions.count_posts(scope.mask, None)
    counts = {polarity: mentions.count_posts(scope.mask, polarity) for polarity in POLARITIES}
    evaluated = counts["negative"] + counts["positive"]
    sort_counts = counts[scope.query.sort_by] if scope.query.sort_by else evaluated
    order = np.lexsort((-totals, -evaluated, -sort_counts))[
        : min(max_rows, np.count_nonzero(totals))
    ]
    rows = []
    for code in sorted(order, key=lambda code: mentions.keys[code] == UNCATEGORISED):
        key = mentions.keys[code]
        shares = [
            Share.from_counts(
                counts[polarity][code],
                scope.post_count,
                Selection(kind=kind, key=key, polarity=polarity),
            )
            for polarity in POLARITIES
        ]
        label, selection = mentions.labels[code], Selection(kind=kind, key=key)
        rows.append(Row(label=label, post_count=totals[code], selection=selection, shares=shares))
    headers = [polarity.title() for polarity in POLARITIES]
    return Table(title=TITLES[kind], label_header=kind.title(), share_headers=headers, rows=rows)


def build_topic_section(scope: Scope, kind: TopicKind) -> Section | None:
    table = build_topic_table(scope, kind, CHART_ROWS[kind])
    if not table.rows:
        return None
    figures = [build_diverging_bars(table)]
    return Section(title=table.title, note=NOTES[kind], figures=figures, tables=[table])


def rank_categories(scope: Scope, polarity: Polarity | None) -> list[tuple[int, int]]:
    """The index and post count of each named category with such posts, in descending order."""
    counts = scope.categories.count_posts(scope.mask, polarity)[:-1]
    return [(int(i), int(counts[i])) for i in np.argsort(-counts, kind="stable") if counts[i]]


def describe_totals(totals: Row) -> Statement:
    negative, _, positive, no_finding = totals.shares
    return Statement(
        text=f"Of {format_count(totals.post_count)}, {negative.text} are negative "
        f"(95% interval {negative.interval_text}) and {positive.text} are positive "
        f"({positive.interval_text}). {no_finding.text} have no finding.",
        selection=totals.selection,
    )


def describe_top_categories(scope: Scope, polarity: Polarity) -> list[Statement]:
    shares = [
        Share.from_counts(
            count,
            scope.post_count,
            Selection(kind="category", key=scope.categories.keys[index], polarity=polarity),
        )
        for index, count in rank_categories(scope, polarity)[:3]
    ]
    if not shares:
        return []
    first, *others = shares
    verb = "criticised" if polarity == "negative" else "praised"
    text = f"The most {verb} category is “{first.selection.key}”, in {first.text} of posts"
    text += f" ({first.count:,})"
    if others:
        is_close = others[0].high >= first.ratio
        text += ", closely followed by " if is_close else ", followed by "
        text += " and ".join(f"“{share.selection.key}” ({share.text})" for share in others)
    return [Statement(text=f"{text}.", selection=first.selection)]
