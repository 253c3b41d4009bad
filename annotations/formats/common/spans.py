"""Aspects as people and other tools write them: other keys, triples, or terms without offsets."""

import re
from collections import defaultdict
from typing import Any

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.common.column_sample import ROLE_NAMES, normalize_column_name
from aspectlens.annotations.formats.common.json_text import parse_literal
from aspectlens.annotations.formats.common.labels import normalize_label
from aspectlens.annotations.formats.common.source import Record
from aspectlens.annotations.formats.common.term_search import TermFinder

KEY_ALIASES = {
    **dict.fromkeys(ROLE_NAMES["aspect"] | {"text", "mention"}, "text"),
    **dict.fromkeys(ROLE_NAMES["polarity"] | {"labels"}, "polarity"),
    **dict.fromkeys(ROLE_NAMES["start"], "start"),
    **dict.fromkeys(ROLE_NAMES["end"], "end"),
}
MAX_TERMS_WITHOUT_OFFSETS = 2000


def parse_aspects(value: Any, text: str) -> list[Record] | None:
    """Parse a post's list of aspects, or the cell that contains it."""
    if isinstance(value, str):
        if value.lstrip().startswith("["):
            value = parse_literal(value)
        else:
            parts = filter(str.strip, re.split(r"[;|\n]", value))
            value = list(map(_parse_labelled_term, parts)) or None
    if value is None:
        return None
    if not isinstance(value, list):
        raise UserError('aspects: give a list, as in [{"start": 0, "end": 4, "polarity": null}].')
    return fill_offsets(list(map(normalize_aspect, value)), text)


def _parse_labelled_term(part: str) -> Record:
    term, colon, label = part.rpartition(":")
    return {"text": term.strip(), "polarity": label} if colon else {"text": part.strip()}


def normalize_aspect(item: Any) -> Record:
    if isinstance(item, str):
        return {"text": item}
    if isinstance(item, list | tuple) and len(item) == 3:
        return dict(zip(("start", "end", "polarity"), item, strict=True))
    if not isinstance(item, dict):
        raise UserError('aspects: write each as {"start": 0, "end": 4, "polarity": "positive"}.')
    aspect: Record = {}
    for key, value in item.items():
        name = KEY_ALIASES.get(normalize_column_name(key))
        aspect[name if name and name not in item and name not in aspect else str(key)] = value
    if isinstance(labels := aspect.get("polarity"), list):
        aspect["polarity"] = " and ".join(map(str, labels))
    if aspect.get("text") is None:
        aspect.pop("text", None)
    return aspect


def fill_offsets(aspects: list[Record], text: str) -> list[Record]:
    """Locate each term that has no offsets. Raise for one whose location is ambiguous."""
    mentions_by_term = defaultdict(list)
    for aspect in aspects:
        term = aspect.get("text")
        if not isinstance(term, str) or not term.strip():
            continue
        if aspect.get("start") is None:
            mentions_by_term[term.strip()].append(aspect)
        elif isinstance(aspect["start"], int) and aspect.get("end") is None:
            aspect["end"] = aspect["start"] + len(term)
    if not mentions_by_term:
        return aspects
    if len(mentions_by_term) > MAX_TERMS_WITHOUT_OFFSETS:
        raise UserError(
            f"Over {MAX_TERMS_WITHOUT_OFFSETS:,} aspects have no offsets. Give start and end."
        )
    finder = TermFinder(text)
    for term, mentions in mentions_by_term.items():
        matches = occurrences = finder.find_term(term)
        if all(type(mention.get("ordinal")) is int for mention in mentions):  # As SetFit counts.
            matches = [match for item in mentions for match in occurrences[item["ordinal"] :][:1]]
        elif len({normalize_label(mention.get("polarity")) for mention in mentions}) > 1:
            matches = []  # The order of rows does not reliably say which label goes where.
        if len(matches) != len(mentions):
            raise _build_location_error(term, len(occurrences), len(mentions))
        for aspect, (start, end) in zip(mentions, matches, strict=True):
            aspect.update(start=start, end=end, text=text[start:end])
    return aspects


def _build_location_error(term: str, occurrence_count: int, label_count: int) -> UserError:
    if not occurrence_count:
        return UserError(
            f"The aspect {term[:60]!r} is not in the text. Write it as the text does, or, if the "
            "column contains topics, leave it out with {option}.",
            "term_not_found",
            Option("column", "aspect="),
        )
    return UserError(
        f"The aspect {term[:60]!r} has {label_count} label(s) and {occurrence_count} occurrence(s) "
        "in the text. Say which is meant, with start and end.",
        "ambiguous_term",
    )
