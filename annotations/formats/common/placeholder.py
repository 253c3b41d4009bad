"""Shared by the formats that write a sentence once for each aspect, which `$T$` replaces."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap

from aspectlens.annotations.formats.common.source import Record, Row, Source, build_error_row
from aspectlens.annotations.formats.common.tokens import drop_blank_aspects, split_words
from aspectlens.annotations.schema import MAX_TEXT_LENGTH, Post

PLACEHOLDER = "$T$"


@dataclass(frozen=True)
class Example:
    line_number: int
    sentence: str
    target: str
    label: str
    image_name: str = ""
    index: str = ""
    anps: tuple[str, ...] = ()  # Adjective-noun pairs that describe the image.

    @property
    def text(self) -> str:
        return self.sentence.replace(PLACEHOLDER, self.target)

    @property
    def span(self) -> range:
        start = self.sentence.index(PLACEHOLDER)
        return range(start, start + len(self.target))


def iter_line_examples(source: Source, line_count: int) -> Iterator[Example | Row]:
    return starmap(parse_example, iter_line_groups(source, line_count))


def iter_line_groups(source: Source, line_count: int) -> Iterator[tuple[int, list[str]]]:
    """Groups of `line_count` lines. Each starts at a `$T$`, so a lost line affects one group."""
    first_line_number = 0
    group: list[str] = []
    for line_number, line in source.iter_lines():
        if not line.strip():
            continue
        if group and (PLACEHOLDER in line or len(group) == line_count):
            yield first_line_number, group
            group = []
        first_line_number = first_line_number if group else line_number
        group.append(line.strip())
    if group:
        yield first_line_number, group


def parse_example(line_number: int, parts: list[str], anps: tuple[str, ...] = ()) -> Example | Row:
    if not (len(parts) >= 3 and PLACEHOLDER in parts[0] and parts[1]):
        error = f"Expected a sentence with {PLACEHOLDER}, its aspect and its label. Add the rest."
    elif parts[0].count(PLACEHOLDER) * len(parts[1]) > MAX_TEXT_LENGTH:
        error = f"The text is over the limit of {MAX_TEXT_LENGTH:,} characters. Shorten it."
    else:
        sentence, target, label, image_name, index = [*parts, "", ""][:5]
        return Example(line_number, sentence, target, label, image_name, index, anps)
    return build_error_row(f"line {line_number}", error)


def group_examples(examples: Iterable[Example | Row], source: Source) -> Iterator[Row]:
    """Join adjacent examples of one sentence. A repeated span starts a duplicate of the post."""
    group: list[Example] = []
    spans: list[range] = []
    for example in examples:
        if isinstance(example, Row):
            yield example
            continue
        span = example.span
        if group and (
            (example.text, example.image_name) != (group[0].text, group[0].image_name)
            or any(span.start < other.stop and other.start < span.stop for other in spans)
        ):
            yield source.parse_row(f"line {group[0].line_number}", build_record, group)
            group, spans = [], []
        group.append(example)
        spans.append(span)
    if group:
        yield source.parse_row(f"line {group[0].line_number}", build_record, group)


def build_record(group: list[Example], source: Source) -> Record:
    aspects = []
    for example in group:
        if example.sentence.count(PLACEHOLDER) > 1:
            warning = f"sentences with {PLACEHOLDER} more than once; the first is the aspect"
            source.warnings[warning] += 1
        span = example.span
        aspects.append({"start": span.start, "end": span.stop, "polarity": example.label})
        if example.index:
            aspects[-1]["index"] = example.index
    first = group[0]
    anps = list(first.anps) or None
    return {"text": first.text, "picture": first.image_name, "aspects": aspects, "anps": anps}


def fit_post(post: Post, losses: Counter[str]) -> Post | None:
    """Only an aspect with a polarity has an example, and only a post with one is written."""
    if PLACEHOLDER in post.text:
        losses[f"posts left out because their text contains {PLACEHOLDER}"] += 1
        return None
    all_aspects = drop_blank_aspects(post, losses).aspects or []
    aspects = [aspect for aspect in all_aspects if aspect.polarity]
    if len(aspects) < len(all_aspects):
        losses["spans without a polarity, left out"] += len(all_aspects) - len(aspects)
    if not aspects:
        losses["posts without aspects, left out"] += 1
        return None
    return post.model_copy(update={"aspects": aspects})


def iter_post_examples(post: Post, losses: Counter[str]) -> Iterator[Example]:
    words, spans = split_words(post, losses)
    for span in spans:
        sentence = " ".join([*words[: span.first], PLACEHOLDER, *words[span.end :]])
        target = " ".join(words[span.first : span.end])
        index = str((span.aspect.model_extra or {}).get("index", ""))
        yield Example(0, sentence, target, str(span.aspect.polarity), post.picture or "", index)
