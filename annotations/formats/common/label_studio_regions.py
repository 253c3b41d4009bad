"""Labels as Label Studio's regions and relations, and the interface that edits them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from pydantic import BaseModel, FiniteFloat

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.source import Record, Source
from aspectlens.annotations.formats.common.tool_exports import parse_tool_spans
from aspectlens.annotations.schema import ASPECT_TYPES, POLARITIES, Box, Post, Span

# The names of the controls. The labels of the last two end in their control's name.
ASPECT, OPINION, IMPLICIT = "aspect", "opinion", "implicit"
CHOICE_FIELDS = ("aspect_type", "category")  # Each is a choice on a region.
PICTURED_NOTES = {True: "in picture", False: "not pictured"}
COLOURS = {"negative": "#d1495b", "neutral": "#7d8597", "positive": "#2a9d8f"}


class Value(BaseModel):
    start: int | str | float | None = None
    end: int | str | float | None = None
    text: Any = None
    labels: list[str] | None = None
    choices: list[Any] = []
    x: FiniteFloat | None = None
    y: FiniteFloat = 0
    width: FiniteFloat = 0
    height: FiniteFloat = 0
    rotation: FiniteFloat | None = 0


class Result(BaseModel):
    id: str | int | None = None
    from_name: str | None = None
    to_name: str | None = None
    value: Value = Value()
    meta: dict[str, Any] = {}
    original_width: FiniteFloat | None = None
    original_height: FiniteFloat | None = None
    from_id: str | None = None
    to_id: str | None = None


def build_label_config(categories: Iterable[str]) -> str:
    lines = [f'<Labels name="{ASPECT}" toName="text">']
    for hotkey, polarity in enumerate(POLARITIES, 1):
        lines.append(
            f'  <Label value="{polarity}" hotkey="{hotkey}" background="{COLOURS[polarity]}"/>'
        )
    lines += [f'  <Label value="{ASPECT}" hotkey="4"/>', "</Labels>"]
    for control in (OPINION, IMPLICIT):
        lines.append(f'<Labels name="{control}" toName="text">')
        lines += [f'  <Label value="{x} {control}" background="{COLOURS[x]}"/>' for x in POLARITIES]
        lines += [f'  <Label value="{control}"/>', "</Labels>"]
    lines.append('<Text name="text" value="$text"/>')
    for name, choices in zip(CHOICE_FIELDS, (ASPECT_TYPES, list(categories)), strict=True):
        if choices:
            lines.append(
                f'<Choices name="{name}" toName="text" perRegion="true" showInline="true">'
            )
            lines += [
                *(f"  <Choice value={quoteattr(choice)}/>" for choice in choices),
                "</Choices>",
            ]
    lines += [
        f'<Relations><Relation value="{OPINION}"/><Relation value="box"/></Relations>',
        '<Rectangle name="box" toName="image"/>',
        '<Image name="image" value="$image" maxHeight="400px"/>',
    ]
    return "".join(["<View>\n", *(f"  {line}\n" for line in lines), "</View>\n"])


def list_labelled_fields(post: Post) -> list[str]:
    """The lists of spans that are labelled. Without this, an empty one would look absent."""
    fields = [f"opinions@{x.start}" for x in post.aspects or () if x.opinions is not None]
    return fields + ([] if post.implicit_aspects is None else ["implicit_aspects"])


def build_results(post: Post) -> list[Record]:
    regions: list[Record] = []
    relations = []
    opinion_ids: dict[tuple[object, ...], str] = {}  # One region serves several aspects.
    for index, aspect in enumerate(post.aspects or ()):
        aspect_id = f"{ASPECT}{index}"
        regions += _build_span_results(aspect_id, ASPECT, aspect)
        for opinion in aspect.opinions or ():
            key = (opinion.start, opinion.end, opinion.polarity)
            if key not in opinion_ids:
                opinion_ids[key] = f"{OPINION}{len(opinion_ids)}"
                regions += _build_span_results(opinion_ids[key], OPINION, opinion)
            relations.append(_build_relation(aspect_id, opinion_ids[key], OPINION))
        for box_index, box in enumerate(aspect.all_boxes):
            regions.append(_build_box_result(f"box{index}-{box_index}", box))
            relations.append(_build_relation(aspect_id, regions[-1]["id"], "box"))
    for index, span in enumerate(post.implicit_aspects or ()):
        regions += _build_span_results(f"{IMPLICIT}{index}", IMPLICIT, span)
    return regions + relations


def _build_span_results(region_id: str, control: str, span: Span) -> list[Record]:
    def build_result(name: str, kind: str, value: str) -> Record:
        extent = {"start": span.start, "end": span.end, "text": span.text}
        names = {"id": region_id, "from_name": name, "to_name": "text", "type": kind}
        return names | {"value": extent | {kind: [value]}}

    label = span.polarity or control
    if span.polarity and control != ASPECT:
        label = f"{span.polarity} {control}"
    results = [build_result(control, "labels", label)]
    fields = {name: getattr(span, name) for name in type(span).model_fields}
    if fields.get("pictured") is not None:
        results[0]["meta"] = {"text": [PICTURED_NOTES[fields["pictured"]]]}
    return results + [build_result(x, "choices", fields[x]) for x in CHOICE_FIELDS if fields.get(x)]


def _build_box_result(region_id: str, box: Box) -> Record:
    x0, y0, x1, y1 = (100 * edge for edge in box)
    value = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
    names = {"id": region_id, "from_name": "box", "to_name": "image", "type": "rectangle"}
    return names | {"value": value}


def _build_relation(from_id: str, to_id: str, label: str) -> Record:
    ends = {"from_id": from_id, "to_id": to_id}
    return ends | {"type": "relation", "direction": "right", "labels": [label]}


def parse_results(
    results: Sequence[Result], text: str, labelled_fields: Any, source: Source
) -> Record:
    """The label keys of a record. `labelled_fields` is what `list_labelled_fields` wrote."""
    regions = _collect_text_regions(results)
    spans = parse_tool_spans(list(regions.values()), text, source)
    by_kind: dict[str, dict[Any, Record]] = defaultdict(dict)
    for key, span in zip(regions, spans, strict=True):
        by_kind[_pop_kind(span)][key] = span
    opinions = {region_id: span for (region_id, *_), span in by_kind[OPINION].items()}
    boxes = {x.id: _convert_box(x) for x in results if x.value.x is not None}
    links = defaultdict(list)
    for result in results:
        if result.from_id and result.to_id:
            links[result.from_id].append(result.to_id)
            links[result.to_id].append(result.from_id)
    labelled = set(str(labelled_fields or "").split())
    linked_ids = set()
    for (region_id, *_), aspect in by_kind[ASPECT].items():
        linked = list(dict.fromkeys(links[region_id]))
        linked_ids.update(linked)
        aspect["boxes"] = [boxes[other] for other in linked if other in boxes] or None
        own_opinions = [opinions[other] for other in linked if other in opinions]
        is_labelled = f"opinions@{aspect['start']}" in labelled
        if own_opinions or is_labelled or (not labelled and opinions.keys() & links.keys()):
            aspect["opinions"] = own_opinions
    for name, ids in (("boxes", boxes.keys()), ("opinions", opinions.keys())):
        if unlinked_count := len(ids - linked_ids):
            source.warnings[f"{name} that no relation joins to an aspect, left out"] += (
                unlinked_count
            )
    record = source.resolve_overlaps(list(by_kind[ASPECT].values()))
    if by_kind[IMPLICIT] or "implicit_aspects" in labelled:
        record["implicit_aspects"] = list(by_kind[IMPLICIT].values())
    return record


def _collect_text_regions(results: Sequence[Result]) -> dict[tuple[Any, ...], Record]:
    """A region's label and choices are separate results, with one id or, in JSON-MIN, none."""
    regions: dict[tuple[Any, ...], Record] = {}
    first_ids: dict[tuple[Any, Any], Any] = {}
    for index, result in enumerate(results):
        value = result.value
        if value.x is not None or (value.start is None and value.end is None):
            continue
        first_id = first_ids.setdefault((value.start, value.end), result.id or index)
        region_id = result.id or (first_id if value.choices else index)
        region = regions.setdefault((region_id, value.start, value.end), {})
        region |= {"start": value.start, "end": value.end}
        if isinstance(value.text, str):
            region["text"] = value.text
        if value.choices and result.from_name in CHOICE_FIELDS:
            region[result.from_name] = " and ".join(map(str, value.choices))
        elif value.choices or (value.labels and "polarity" not in region):
            region["polarity"] = value.choices or value.labels  # A choice says more than a label.
        for is_pictured, note in PICTURED_NOTES.items():
            if result.meta.get("text") == [note]:
                region["pictured"] = is_pictured
    return regions


def _pop_kind(span: Record) -> str:
    """Remove the control's name from a label such as "positive opinion", and return it."""
    polarity, _, kind = str(span["polarity"]).rpartition(" ")
    if kind.casefold() not in (OPINION, IMPLICIT):
        return ASPECT
    span["polarity"] = polarity or None
    return kind.casefold()


def _convert_box(result: Result) -> list[float]:
    """The upright extent of a rectangle, which is rotated clockwise around its point (x, y)."""
    value = result.value
    aspect_ratio = 1.0
    if (value.rotation or 0) % 180:
        if not (result.original_width and result.original_height):
            raise UserError("A rotated box lacks original_width and original_height. Add them.")
        aspect_ratio = result.original_width / result.original_height
    cos, sin = (function(math.radians(value.rotation or 0)) for function in (math.cos, math.sin))
    corners = [(dx, dy) for dx in (0, value.width) for dy in (0, value.height)]
    xs = [(value.x or 0) + dx * cos - dy * sin / aspect_ratio for dx, dy in corners]
    ys = [value.y + dx * sin * aspect_ratio + dy * cos for dx, dy in corners]
    return [min(1, max(0, round(edge / 100, 6))) for edge in (min(xs), min(ys), max(xs), max(ys))]
