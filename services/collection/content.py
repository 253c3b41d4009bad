"""The parts of a summary. The page, the HTML report and the workbook all render these."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from aspectlens.services.collection.query import Selection
from aspectlens.services.collection.statistics import compute_interval


class Share(BaseModel):
    """`count` posts of `total`, with the 95% interval. `selection` opens those posts."""

    count: int
    total: int
    ratio: float
    low: float
    high: float
    text: str
    interval_text: str
    selection: Selection
    significance: Literal["higher", "lower"] | None = None

    @classmethod
    def from_counts(cls, count: Any, total: Any, selection: Selection, z_score: float = 0) -> Self:
        count, total = int(count), int(total)
        ratio, (low, high) = count / max(total, 1), compute_interval(count, total)
        return cls(
            count=count,
            total=total,
            ratio=ratio,
            low=low,
            high=high,
            text=format_percent(ratio),
            interval_text=f"{format_percent(low).removesuffix('%')}–{format_percent(high)}",
            selection=selection,
            significance="higher" if z_score > 0 else "lower" if z_score < 0 else None,
        )


class Row(BaseModel):
    """`post_count` is the number of posts that `selection` opens."""

    label: str
    post_count: int
    selection: Selection
    shares: list[Share]


class Table(BaseModel):
    title: str
    label_header: str
    share_headers: list[str]
    rows: list[Row]


class Statement(BaseModel):
    text: str
    selection: Selection | None = None


class Figure(BaseModel):
    """A Plotly figure. Each point's `customdata` is the Selection of its posts."""

    title: str = ""
    data: list[dict[str, Any]]
    layout: dict[str, Any]
    min_width: int = 0


class Section(BaseModel):
    title: str
    note: str = ""
    statements: list[Statement] = []
    figures: list[Figure] = []
    tables: list[Table] = []


def format_percent(ratio: float) -> str:
    """Whole percentages, with a decimal near either end, where rounding would mislead."""
    if 0 < ratio < 0.0005:
        return "<0.1%"
    return f"{ratio:.1%}" if 0 < ratio < 0.0095 or 0.995 <= ratio < 1 else f"{ratio:.0%}"


def format_count(count: int, noun: str = "post") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
