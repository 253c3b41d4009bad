"""A project's progress and agreement as bar charts, for the Data page."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import gradio as gr
from gradio.blocks import Block

from aspectlens.annotations.db.store import Store
from aspectlens.annotations.schema import POLARITIES
from aspectlens.annotations.workflow.agreement import (
    Agreement,
    Anchoring,
    compute_agreement,
    compute_anchoring,
    count_suggestion_changes,
)
from aspectlens.annotations.workflow.progress import (
    Throughput,
    compute_throughput,
    count_polarities,
    get_state_counts,
)
from aspectlens.ui.page import PageContext
from aspectlens.ui.theme import POLARITY_SIGNS
from aspectlens.ui.views import create_script_view

MAX_DAY_COUNT = 10
MIN_RELIABLE_POST_COUNT = 30  # Below this, a difference between two scores is mostly noise.
STATE_NAMES = {
    "unlabelled": "Not labelled",
    "skipped": "Skipped",
    "partial": "Partly labelled",
    "labelled": "Labelled",
    "disputed": "Disputed",
    "reviewed": "Reviewed",
    "imported": "Imported label",
    "copy": "Copy",
}


@dataclass(frozen=True)
class Panel:
    """A part of the Data page. `refresh(project)` returns the values of `outputs`."""

    refresh: Callable[[str | None], Any]
    outputs: list[Block]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float | None
    text: str
    polarity: str | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[Bar]
    note: str = ""
    max_value: float | None = None  # The value of a full bar; by default the largest.


def build_progress_panel(page: PageContext, project: gr.Dropdown) -> Panel:
    view = create_script_view("plots/plots.js", elem_id="progress")

    def show_progress(name: str | None) -> list[dict[str, Any]]:
        return [asdict(chart) for chart in build_charts(page.store, name)] if name else []

    project.change(show_progress, project, view, show_progress="hidden")
    return Panel(show_progress, [view])


def build_charts(store: Store, project: str) -> list[Chart]:
    state_counts = get_state_counts(store, project)
    state_bars = _build_count_bars({STATE_NAMES[state]: n for state, n in state_counts.items()})
    agreement = compute_agreement(store, project)
    return [
        Chart("Posts by state", state_bars, max_value=sum(state_counts.values())),
        _build_polarity_chart(count_polarities(store, project)),
        *_build_throughput_charts(compute_throughput(store, project)),
        _build_agreement_chart(agreement),
        *_build_field_agreement_charts(agreement),
        _build_changes_chart(count_suggestion_changes(store, project)),
        _build_anchoring_chart(compute_anchoring(store, project)),
    ]


def _build_polarity_chart(counts: dict[str, int]) -> Chart:
    total = sum(counts.values())
    bars = [
        Bar(
            f"{POLARITY_SIGNS[name]} {name}", counts[name], _format_count(counts[name], total), name
        )
        for name in POLARITIES
    ]
    note = "Aspects in the final labels. A copy of a post is not counted again."
    return Chart("Label balance", bars, note, total)


def _build_throughput_charts(throughputs: list[Throughput]) -> list[Chart]:
    if not throughputs:
        return [Chart("Pace", [], "Appears when someone has labelled a post.")]
    annotator_bars = [
        Bar(
            f"{item.annotator} ({item.posts:,})", item.posts_per_hour, f"{item.posts_per_hour:,.0f}"
        )
        for item in throughputs
    ]
    daily_counts: Counter[str] = sum((Counter(item.by_day) for item in throughputs), Counter())
    latest_days = sorted(daily_counts.items())[-MAX_DAY_COUNT:]
    day_bars = [Bar(day, count, f"{count:,}") for day, count in latest_days]
    return [
        Chart("Pace", annotator_bars, "Posts an hour in the editor. In brackets: posts done."),
        Chart("Answers a day", day_bars, "The latest days with work, in UTC."),
    ]


def _build_agreement_chart(agreement: Agreement) -> Chart:
    title = "Agreement between annotators"
    if not agreement.posts:
        advice = "Appears when two people label the same post. Raise “People for each post”."
        return Chart(title, [], advice)
    alpha = agreement.alpha
    alpha_text = "–" if alpha is None else f"{alpha:.2f}"
    bars = [
        _build_score_bar("Span F1", agreement.span_f1),
        _build_score_bar("Span and polarity F1", agreement.pair_f1),
        Bar("Krippendorff's alpha", alpha and 100 * alpha, alpha_text),
        *(
            _build_score_bar(f"{pair.first} and {pair.second}", pair.span_f1)
            for pair in agreement.pairs
        ),
    ]
    note = (
        f"On {agreement.posts:,} posts. Alpha is for the polarity of spans that two or more "
        "marked: 1 is perfect and 0 is chance. Pairs of people show span F1."
    )
    return Chart(title, bars, note, max_value=100)


def _build_field_agreement_charts(agreement: Agreement) -> list[Chart]:
    """One chart, or none if the project labels no optional field."""
    if not (agreement.posts and agreement.fields):
        return []
    bars = [
        _build_score_bar(
            f"{item.field.replace('_', ' ').capitalize()}, {item.measure} ({item.posts:,})",
            item.score,
        )
        for item in agreement.fields
    ]
    note = "Between annotators. In brackets: posts on which two or more labelled the field."
    return [Chart("Agreement for each field", bars, note, max_value=100)]


def _build_changes_chart(changes: dict[str, int]) -> Chart:
    title = "What people do with suggestions"
    if not any(changes.values()):
        return Chart(title, [], "Appears when someone has saved a post that had a suggestion.")
    bars = _build_count_bars({change.capitalize(): count for change, count in changes.items()})
    return Chart(title, bars, "Counted in aspects.", max_value=sum(changes.values()))


def _build_anchoring_chart(anchoring: Anchoring) -> Chart:
    bars = [
        _build_score_bar(f"Suggestion seen ({anchoring.shown_posts:,})", anchoring.shown_f1),
        _build_score_bar(f"Not seen ({anchoring.blind_posts:,})", anchoring.blind_f1),
    ]
    note = "Span and polarity F1 between people and the model. In brackets: answers. "
    if anchoring.shown_f1 is None or anchoring.blind_f1 is None:
        note += "The comparison needs answers of both kinds."
    else:
        difference = anchoring.shown_f1 - anchoring.blind_f1
        amount = f"{abs(difference):.1f} points {'more' if difference >= 0 else 'less'}"
        note += f"People agree {amount} when they see the suggestion."
        if min(anchoring.shown_posts, anchoring.blind_posts) < MIN_RELIABLE_POST_COUNT:
            note += " With so few answers, that may be chance."
    return Chart("Anchoring on the suggestion", bars, note, max_value=100)


def _build_score_bar(label: str, score: float | None) -> Bar:
    return Bar(label, score, "–" if score is None else f"{score:.1f}")


def _build_count_bars(counts: dict[str, int]) -> list[Bar]:
    total = sum(counts.values())
    return [Bar(label, count, _format_count(count, total)) for label, count in counts.items()]


def _format_count(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.0%})" if count else "0"
