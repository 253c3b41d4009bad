"""Plotly figures of a summary's tables, as JSON. Stylesheets set text and grid colours."""

from collections.abc import Sequence
from html import escape
from typing import Any

from aspectlens.services.collection.content import Figure, Share, Table
from aspectlens.services.post_html import COLOURS as POLARITY_COLOURS

COLOURS = POLARITY_COLOURS | {"mixed": "#c98f24", "none": "#8e9bb1"}
SIGNIFICANCE_MARKS = {"higher": " ▲", "lower": " ▼", None: ""}
MAX_LABEL_LENGTH = 24
ROW_HEIGHT = 30
_TRANSPARENT = "rgba(0,0,0,0)"
_ERROR_BAR_COLOUR = "#7c879a"
_FIXED_AXIS: dict[str, Any] = {"fixedrange": True, "automargin": True}

Json = dict[str, Any]


def build_diverging_bars(table: Table) -> Figure:
    """Each row's first share, the negative one, to the left, and its last to the right."""
    data, extents = [], []
    for polarity, index, sign in (("negative", 0, -1), ("positive", -1, 1)):
        shares = [row.shares[index] for row in table.rows]
        data += _build_bars(table, shares, polarity, sign)
        extents.append(max(share.high for share in shares))
    padding = 0.25 * sum(extents)
    layout = _build_bar_layout(table, [-extents[0] - padding, extents[1] + padding])
    return Figure(data=data, layout=layout | {"showlegend": True, "barmode": "overlay"})


def build_share_bars(table: Table, title: str) -> Figure:
    """Each row's first share, the negative one."""
    shares = [row.shares[0] for row in table.rows]
    layout = _build_bar_layout(table, [0, 1.3 * max(share.high for share in shares)])
    layout["height"] -= 24  # It has no legend.
    return Figure(title=title, data=_build_bars(table, shares, "negative", 1), layout=layout)


def build_stacked_bars(table: Table, polarities: Sequence[str]) -> Figure:
    data = []
    for index, polarity in enumerate(polarities):
        shares = [row.shares[index] for row in table.rows]
        bars = {
            "type": "bar",
            "orientation": "h",
            "name": table.share_headers[index],
            "x": [share.ratio for share in shares],
            "y": list(range(len(shares))),
            "text": [share.text if share.ratio >= 0.12 else "" for share in shares],
            "textposition": "inside",
            "insidetextanchor": "middle",
            "textangle": 0,
            "textfont": {"color": "#fff"},
            "marker": {"color": COLOURS[polarity], "line": {"width": 0}},
        }
        data.append(bars | _describe_points([row.label for row in table.rows], shares))
    layout: Json = _build_bar_layout(table, [0, 1]) | {"barmode": "stack", "showlegend": True}
    layout["height"] += 30
    return Figure(data=data, layout=layout)


def build_heat_map(table: Table, polarity: str) -> Figure:
    rows = [
        _describe_points([f"{row.label} · {group}" for group in table.share_headers], row.shares)
        for row in table.rows
    ]
    heat_map = {
        "type": "heatmap",
        "z": [[share.ratio for share in row.shares] for row in table.rows],
        "text": [[_label_share(share) for share in row.shares] for row in table.rows],
        "texttemplate": "%{text}",
        "textfont": {"size": 12},
        "hovertext": [row["hovertext"] for row in rows],
        "customdata": [row["customdata"] for row in rows],
        "hoverinfo": "text",
        "colorscale": [[0, _add_alpha(polarity, 0.04)], [1, _add_alpha(polarity, 0.75)]],
        "zmin": 0,
        "zmax": max(share.ratio for row in table.rows for share in row.shares) or 1,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    layout = _build_layout(ROW_HEIGHT * len(table.rows) + 60) | {
        "xaxis": _build_label_axis(table.share_headers, 16) | {"side": "top"},
        "yaxis": _build_label_axis([row.label for row in table.rows]) | {"autorange": "reversed"},
    }
    min_width = 150 + 54 * len(table.share_headers)
    return Figure(title=table.title, data=[heat_map], layout=layout, min_width=min_width)


def build_trend_lines(table: Table) -> Figure:
    """The first and last share of each period, with their intervals as bands."""
    dates = [str(row.selection.first_date) for row in table.rows]
    data: list[Json] = []
    band: Json = {"type": "scatter", "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip"}
    band |= {"x": dates, "showlegend": False}
    for polarity, index in (("positive", -1), ("negative", 0)):
        shares = [row.shares[index] for row in table.rows]
        fill = {"fill": "tonexty", "fillcolor": _add_alpha(polarity, 0.13)}
        line = {
            "type": "scatter",
            "mode": "lines+markers",
            "name": polarity.title(),
            "x": dates,
            "y": [share.ratio for share in shares],
            "line": {"color": COLOURS[polarity], "width": 2.5 if polarity == "negative" else 1.5},
            "marker": {"size": 7 if len(dates) <= 40 else 3},
        }
        data += [
            band | {"y": [share.low for share in shares]},
            band | fill | {"y": [share.high for share in shares]},
            line | _describe_points([row.label for row in table.rows], shares),
        ]
    layout: Json = _build_layout(300) | {
        "showlegend": True,
        "xaxis": _FIXED_AXIS | {"type": "date", "showgrid": False},
        "yaxis": _FIXED_AXIS | {"tickformat": "~%", "rangemode": "tozero"},
    }
    layout["legend"]["traceorder"] = "reversed"
    return Figure(title=table.title, data=data, layout=layout)


def _build_bars(table: Table, shares: Sequence[Share], polarity: str, sign: int) -> list[Json]:
    """Bars with error bars, and a text trace that puts each percentage past its error bar."""
    points = _describe_points([row.label for row in table.rows], shares)
    points["y"] = list(range(len(shares)))
    above = [share.high - share.ratio if share.count else 0 for share in shares]
    below = [share.ratio - share.low for share in shares]
    bars = {
        "type": "bar",
        "orientation": "h",
        "name": polarity.title(),
        "x": [sign * share.ratio for share in shares],
        "marker": {"color": COLOURS[polarity], "line": {"width": 0}},
        "error_x": {
            "array": above if sign > 0 else below,
            "arrayminus": below if sign > 0 else above,
            "color": _ERROR_BAR_COLOUR,
            "thickness": 1.2,
            "width": 0,
        },
    }
    labels = {
        "type": "scatter",
        "mode": "text",
        "x": [sign * share.high for share in shares],
        "text": [f" {_label_share(share)} " if share.count else "" for share in shares],
        "textposition": "middle right" if sign > 0 else "middle left",
        "textfont": {"size": 12},
        "cliponaxis": False,
        "showlegend": False,
    }
    return [bars | points, labels | points]


def _describe_points(labels: Sequence[str], shares: Sequence[Share]) -> Json:
    return {
        "hoverinfo": "text",
        "hovertext": [
            f"<b>{_escape_label(label, 60)}</b><br>"
            f"{escape(share.text)}: {share.count:,} of {share.total:,} posts<br>"
            f"95% interval {escape(share.interval_text)}"
            for label, share in zip(labels, shares, strict=True)
        ],
        "customdata": [
            share.selection.model_dump(mode="json", exclude_defaults=True) for share in shares
        ],
    }


def _label_share(share: Share) -> str:
    return escape(share.text) + SIGNIFICANCE_MARKS[share.significance]


def _escape_label(label: str, max_length: int) -> str:
    """Plotly interprets a subset of HTML in every text."""
    return escape(label if len(label) <= max_length else f"{label[: max_length - 1]}…", quote=False)


def _add_alpha(polarity: str, alpha: float) -> str:
    red, green, blue = bytes.fromhex(COLOURS[polarity][1:])
    return f"rgba({red},{green},{blue},{alpha})"


def _build_label_axis(labels: Sequence[str], max_length: int = MAX_LABEL_LENGTH) -> Json:
    """Positions are numbers, so labels that repeat or look like numbers or dates stay apart."""
    return _FIXED_AXIS | {
        "tickvals": list(range(len(labels))),
        "ticktext": [_escape_label(label, max_length) for label in labels],
        "ticks": "",
        "ticklabelstandoff": 6,
        "showgrid": False,
        "zeroline": False,
    }


def _build_bar_layout(table: Table, x_range: list[float]) -> Json:
    y_axis = _build_label_axis([row.label for row in table.rows])
    return _build_layout(ROW_HEIGHT * len(table.rows) + 44) | {
        "bargap": 0.3,
        "xaxis": _FIXED_AXIS | {"range": x_range, "showticklabels": False, "showgrid": False},
        "yaxis": y_axis | {"range": [len(table.rows) - 0.5, -0.5]},
    }


def _build_layout(height: int) -> Json:
    return {
        "height": height,
        "margin": {"l": 4, "r": 8, "t": 8, "b": 8},
        "paper_bgcolor": _TRANSPARENT,
        "plot_bgcolor": _TRANSPARENT,
        "font": {"family": "IBM Plex Sans, system-ui, sans-serif", "size": 13},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "#1e293b", "bordercolor": "#1e293b", "font": {"color": "#fff"}},
        "dragmode": False,
        "showlegend": False,
        "legend": {
            "orientation": "h",
            "traceorder": "normal",
            "x": 1,
            "xanchor": "right",
            "y": 1,
            "yanchor": "bottom",
            "itemclick": False,
            "itemdoubleclick": False,
        },
    }
