"""Conversion between character spans and the words and tags of token formats."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.source import MAX_ROW_LENGTH, Record, Source
from aspectlens.annotations.schema import Aspect, Post

WORD = re.compile(r"\S+")
TOKEN = re.compile(r"\w+| |\s+|[^\w\s]+")
TAG = re.compile(r"O|[BIESULT](?:[-_]\S+)?", re.IGNORECASE)
LINE_OVERHEAD = 20  # Many short lines use more memory than their characters.


@dataclass(frozen=True)
class WordSpan:
    first: int
    end: int
    aspect: Aspect


def iter_blocks(
    source: Source, is_block_start: Callable[[str], bool] = lambda line: False
) -> Iterator[tuple[int, list[str]]]:
    """Runs of non-empty lines, each with the number of its first line."""
    first_line_number = length = 0
    block: list[str] = []
    for line_number, line in source.iter_lines():
        line = line.strip()
        if block and (not line or is_block_start(line)):
            yield first_line_number, block
            block, length = [], 0
        if line:
            first_line_number = first_line_number if block else line_number
            block.append(line)
            length += len(line) + LINE_OVERHEAD
        if length > MAX_ROW_LENGTH:
            raise source.build_length_error(first_line_number)
    if block:
        yield first_line_number, block


def join_words(words: Sequence[str], spans: Iterable[tuple[int, int, object]]) -> Record:
    """A record whose text is `words` joined by spaces. `spans` has word indexes and labels."""
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    text = " ".join(words)
    aspects = []
    for first, end, label in spans:
        if not 0 <= first < end <= len(words):
            raise UserError(
                f"The aspect at words {first}-{end} lies outside its {len(words)} words. "
                "Count from 0, end exclusive."
            )
        aspects.append({"start": starts[first], "end": starts[end] - 1, "polarity": label})
    return {"text": text, "aspects": aspects}


def drop_blank_aspects(post: Post, losses: Counter[str]) -> Post:
    """A span of white space has no word to tag."""
    aspects = [aspect for aspect in post.aspects or () if aspect.text.strip()]
    if blank_count := len(post.aspects or ()) - len(aspects):
        losses["spans of white space only, left out"] += blank_count
        return post.model_copy(update={"aspects": aspects})
    return post


def split_words(post: Post, losses: Counter[str]) -> tuple[list[str], list[WordSpan]]:
    """Split at white space, and also at each aspect's edges, so that no span widens."""
    words: list[str] = []
    spans = []
    position = 0
    for aspect in post.aspects or ():
        words += WORD.findall(post.text, position, aspect.start)
        aspect_words = WORD.findall(aspect.text)
        spans.append(WordSpan(len(words), len(words) + len(aspect_words), aspect))
        words += aspect_words
        position = aspect.end
    words += WORD.findall(post.text, position)
    if " ".join(words) != post.text:
        losses["posts respaced: single spaces between words and at each aspect's edges"] += 1
    return words, spans


def decode_tags(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """Decode BIO, BIOES and IO tags. An inside tag without a beginning starts a span."""
    spans: list[tuple[int, int, str]] = []
    for index, (previous, tag) in enumerate(pairwise(["O", *tags])):
        if tag.upper() == "O":
            continue
        prefix, label = tag[:1].upper(), tag[2:]
        if not TAG.fullmatch(tag):
            raise UserError(f"{tag[:40]!r} is not a tag. Use O, B-POS, I-POS and the like.")
        if prefix in "IELT" and previous[:1].upper() in "BIT" and label in ("", spans[-1][2]):
            spans[-1] = (spans[-1][0], index + 1, spans[-1][2])
        else:
            spans.append((index, index + 1, label))
    return spans


def encode_tags(word_count: int, spans: Iterable[tuple[int, int, str]]) -> list[str]:
    tags = ["O"] * word_count
    for first, end, label in spans:
        tags[first:end] = [f"B-{label}"] + [f"I-{label}"] * (end - first - 1)
    return tags


def tokenize_post(post: Post) -> list[tuple[int, int, bool]]:
    """Tokens in spaCy's form: start, end and whether one space follows. They cover the text."""
    aspects = post.aspects or ()
    edges = {0, len(post.text), *(edge for span in aspects for edge in (span.start, span.end))}
    span_ends = {index for span in aspects for index in (span.start, span.end - 1)}
    tokens: list[tuple[int, int, bool]] = []
    for left, right in pairwise(sorted(edges)):
        for match in TOKEN.finditer(post.text, left, right):
            is_separator = match[0] == " " and match.start() not in span_ends
            if is_separator and tokens and not tokens[-1][2]:
                tokens[-1] = (*tokens[-1][:2], True)
            else:
                tokens.append((*match.span(), False))
    return tokens
