"""From an aspect's words to the prompts that are matched against an image. No torch."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from aspectlens.annotations.schema import AspectType
from aspectlens.models.encoders.image_phrases import build_photo_prompt, normalize_phrase
from aspectlens.models.features import Example

_SENTENCE_START = re.compile(r"(?:^|[.!?:\n])\W*\Z")
_CONTEXT_LENGTH = 20


class GroundingQuery(NamedTuple):
    photo_prompt: str
    logo_prompt: str  # Equal to `photo_prompt` for a term, which saves a pass of the text tower.
    entity_evidence: float  # 1 for an entity, -1 for a term, 0 if unknown.


def build_query(phrase: str, aspect_type: AspectType | None) -> GroundingQuery:
    photo_prompt = build_photo_prompt(phrase)
    if aspect_type == "term":
        return GroundingQuery(photo_prompt, photo_prompt, -1.0)
    logo_prompt = f"{normalize_phrase(phrase)} logo"
    return GroundingQuery(photo_prompt, logo_prompt, float(aspect_type == "entity"))


def build_queries(
    example: Example,
    spans: Sequence[tuple[int, int]],
    aspect_types: Sequence[AspectType | None] | None,
) -> list[GroundingQuery]:
    """A query for each of `spans`, which are inclusive word ranges of `example`."""
    text, queries = example.post.text, []
    for (first, last), aspect_type in zip(spans, aspect_types or [None] * len(spans), strict=True):
        start, end = example.words[first].start, example.words[last].end
        queries.append(build_query(text[start:end], aspect_type or _infer_type(text, start, end)))
    return queries


def _infer_type(text: str, start: int, end: int) -> AspectType | None:
    """The type that spelling implies, for a model that predicts none. None if it is ambiguous."""
    phrase, context = text[start:end], text[max(0, start - _CONTEXT_LENGTH) : start]
    if phrase.startswith("@") or context.endswith("@"):
        return "entity"
    if phrase.islower():
        return None if context.endswith("#") or text.islower() else "term"
    return None if phrase.isupper() or _SENTENCE_START.search(context) else "entity"
