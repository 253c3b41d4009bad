"""Conversion between records and the (aspect, opinion, polarity, category) tuples of benchmarks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.source import Record, Source
from aspectlens.annotations.schema import POLARITIES, Aspect, Post

SEPARATOR = "####"
NULL = "NULL"
# An aspect's own key for tuples without opinion words that its other fields do not describe.
IMPLIED_OPINIONS = "implied_opinions"
WORD = re.compile(r"\S+")

Offsets = tuple[int, int]


@dataclass(frozen=True)
class OpinionTuple:
    """One evaluation. An implied aspect or opinion has no offsets."""

    aspect: Offsets | None
    opinion: Offsets | None
    label: str | None
    category: str | None = None


def get_word_offsets(text: str) -> list[Offsets]:
    return [match.span() for match in WORD.finditer(text)]


def convert_word_range(words: Sequence[Offsets], first: int, end: int) -> Offsets | None:
    """The character offsets of `words[first:end]`; None if `first` is -1, which means implied."""
    if first == -1:
        return None
    if not 0 <= first < end <= len(words):
        raise UserError(
            f"Words {first} to {end - 1} lie outside the text's {len(words)} words. Count from 0."
        )
    return words[first][0], words[end - 1][1]


def build_record(text: str, tuples: Iterable[OpinionTuple], source: Source) -> Record:
    """A record with an aspect for each aspect span, and an implicit aspect for each implied one."""
    by_aspect: dict[Offsets, list[OpinionTuple]] = defaultdict(list)
    implicit_aspects = []
    whole_text = (len(text) - len(text.lstrip()), len(text.rstrip()))
    for item in dict.fromkeys(tuples):
        if item.aspect:
            by_aspect[item.aspect].append(item)
        else:
            span = _build_span(text, item.opinion or whole_text, item.label)
            implicit_aspects.append(span | _build_category(item.category))
    aspects = [_build_aspect(text, offsets, items, source) for offsets, items in by_aspect.items()]
    return {"text": text, "implicit_aspects": implicit_aspects} | source.resolve_overlaps(aspects)


def _build_span(text: str, offsets: Offsets, label: str | None) -> Record:
    start, end = offsets
    return {"start": start, "end": end, "text": text[start:end], "polarity": label}


def _build_category(category: str | None) -> Record:
    return {"category": category} if category and category != NULL else {}


def _build_aspect(text: str, offsets: Offsets, items: list[OpinionTuple], source: Source) -> Record:
    label = items[0].label
    if len({source.map_label(item.label) for item in items}) > 1:
        source.warnings["aspects evaluated with several polarities, given none of their own"] += 1
        label = None
    ((category, _),) = Counter(item.category for item in items).most_common(1)
    opinions, implied_opinions = [], []
    for item in items:
        own_category = {} if item.category == category else _build_category(item.category)
        if item.opinion:
            opinions.append(_build_span(text, item.opinion, item.label) | own_category)
        elif len(items) > 1:
            polarity = source.map_label(item.label)
            polarity_key = {"polarity": polarity if polarity in POLARITIES else None}
            implied_opinions.append(polarity_key | own_category)
    aspect = _build_span(text, offsets, label) | _build_category(category) | {"opinions": opinions}
    return aspect | ({IMPLIED_OPINIONS: implied_opinions} if implied_opinions else {})


def iter_tuples(post: Post) -> Iterator[OpinionTuple]:
    """The inverse of `build_record`."""
    for aspect in post.aspects or ():
        yield from _iter_aspect_tuples(aspect)
    for span in post.implicit_aspects or ():
        opinion = None if span.text.strip() == post.text.strip() else (span.start, span.end)
        yield OpinionTuple(None, opinion, span.polarity, span.category)


def _iter_aspect_tuples(aspect: Aspect) -> Iterator[OpinionTuple]:
    def get_category(keys: Record | None) -> str | None:
        category = (keys or {}).get("category")
        return category if isinstance(category, str) else aspect.category

    offsets = (aspect.start, aspect.end)
    for opinion in aspect.opinions or ():
        label, category = opinion.polarity or aspect.polarity, get_category(opinion.model_extra)
        yield OpinionTuple(offsets, (opinion.start, opinion.end), label, category)
    stored = (aspect.model_extra or {}).get(IMPLIED_OPINIONS)
    stored = stored if isinstance(stored, list) else []
    implied = [item for item in stored if isinstance(item, dict)]
    for item in implied or ([] if aspect.opinions else [{}]):
        stored_label = item.get("polarity") if item.get("polarity") in POLARITIES else None
        yield OpinionTuple(offsets, None, aspect.polarity or stored_label, get_category(item))


def fit_post(post: Post, losses: Counter[str]) -> Post | None:
    """`post` without the spans that no tuple can hold."""
    aspects = [
        aspect
        for aspect in post.aspects or ()
        if any(item.label for item in _iter_aspect_tuples(aspect))
    ]
    implicit_aspects = [span for span in post.implicit_aspects or () if span.polarity]
    span_count = len(post.aspects or ()) + len(post.implicit_aspects or ())
    if omitted_count := span_count - len(aspects) - len(implicit_aspects):
        losses["spans without a polarity, left out"] += omitted_count
    if any(aspect.opinions is None for aspect in aspects):
        losses["posts whose opinion words were never labelled, written as implied"] += 1
    return post.model_copy(update={"aspects": aspects, "implicit_aspects": implicit_aspects})


def fit_line_post(post: Post, losses: Counter[str]) -> Post | None:
    """`fit_post` for the formats that write `text####tuples`."""
    if SEPARATOR in post.text:
        losses[f"posts left out because their text contains {SEPARATOR}"] += 1
        return None
    return fit_post(post, losses)


class WordIndex:
    """The words of a post, split at white space and at every span's edges."""

    def __init__(self, post: Post, losses: Counter[str]) -> None:
        edges = {edge for span in post.iter_spans() for edge in (span.start, span.end)}
        self.words: list[str] = []
        self._word_counts = {0: 0}  # Character offset -> the number of words before it.
        start = 0
        for end in sorted(edges | {len(post.text)}):
            self.words += WORD.findall(post.text, start, end)
            self._word_counts[end], start = len(self.words), end
        self.text = " ".join(self.words)
        if self.text != post.text:
            losses["posts respaced: single spaces between words and at each span's edges"] += 1

    def get_range(self, offsets: Offsets | None) -> range:
        """The word indexes of a span of the post; empty for None."""
        return range(*(self._word_counts[edge] for edge in offsets)) if offsets else range(0)

    def get_words(self, offsets: Offsets | None) -> list[str]:
        return [self.words[index] for index in self.get_range(offsets)] or [NULL]
