"""ACOS quadruples: MEMD's JSON, and for reading also the tab-separated original."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common import opinion_tuples
from aspectlens.annotations.formats.common.json_text import iter_json_rows, write_json_list
from aspectlens.annotations.formats.common.labels import COUNTED_CODES, SHORT_NAMES
from aspectlens.annotations.formats.common.opinion_tuples import (
    NULL,
    Offsets,
    OpinionTuple,
    WordIndex,
    build_record,
    convert_word_range,
    get_word_offsets,
    iter_tuples,
)
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.schema import Post

WORD_RANGE = r"(-?\d{1,6}),(-?\d{1,6})"
TSV_QUADRUPLE = re.compile(rf"{WORD_RANGE} (\S+) (\S+) {WORD_RANGE}")

fit_post = opinion_tuples.fit_post


class WordRange(BaseModel):
    first: int = Field(alias="from")
    end: int = Field(alias="to")
    term: list[str] | None = None


class Quadruple(BaseModel):
    aspect: WordRange
    opinion: WordRange
    sentiment: str
    category: str | None = None


class Sentence(BaseModel):
    model_config = ConfigDict(extra="allow")

    raw_words: str
    task: str | None = None
    quadruples: list[Quadruple]


def read(source: Source) -> Iterator[Row]:
    with source.open() as file:
        first_line = file.read(1 << 16).strip().partition("\n")[0]
    if not TSV_QUADRUPLE.fullmatch(first_line.strip().rpartition("\t")[2]):
        return iter_json_rows(source, _parse_sentence)
    source.label_codes = COUNTED_CODES
    return (
        source.parse_row(f"line {line_number}", _parse_line, line)
        for line_number, line in source.iter_lines()
        if line.strip()
    )


def _parse_sentence(record: Record, source: Source) -> Record:
    sentence = Sentence.model_validate(record)
    text, words = sentence.raw_words, get_word_offsets(sentence.raw_words)

    def get_offsets(span: WordRange) -> Offsets | None:
        offsets = convert_word_range(words, span.first, span.end)
        term = " ".join(span.term or ())
        if offsets and term and term.casefold().split() != text[slice(*offsets)].casefold().split():
            raise UserError(
                f"Words {span.first}-{span.end} are not the term {term[:60]!r}. "
                "Count from 0, end exclusive."
            )
        return offsets

    tuples = [
        OpinionTuple(
            get_offsets(item.aspect), get_offsets(item.opinion), item.sentiment, item.category
        )
        for item in sentence.quadruples
    ]
    return (sentence.model_extra or {}) | build_record(text, tuples, source)


def _parse_line(line: str, source: Source) -> Record:
    text, *cells = line.rstrip().split("\t")
    words = get_word_offsets(text)
    tuples = []
    for cell in cells:
        if not (match := TSV_QUADRUPLE.fullmatch(cell.strip())):
            raise UserError(f"{cell[:60]!r} is not a quadruple. Write it as 0,1 FOOD#PRICE 2 3,4.")
        aspect = convert_word_range(words, int(match[1]), int(match[2]))
        opinion = convert_word_range(words, int(match[5]), int(match[6]))
        tuples.append(OpinionTuple(aspect, opinion, match[4], match[3]))
    return build_record(text, tuples, source)


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write_json_list((_build_sentence(post, losses) for post in posts), path)


def _build_sentence(post: Post, losses: Counter[str]) -> Record:
    index = WordIndex(post, losses)

    def build_range(offsets: Offsets | None) -> Record:
        words = index.get_range(offsets)
        first, end = (words.start, words.stop) if words else (-1, -1)
        return {"from": first, "to": end, "term": index.get_words(offsets)}

    quadruples = []
    for item in iter_tuples(post):
        if not item.label:
            losses["opinions without a polarity, left out"] += 1
            continue
        quadruples.append(
            {
                "aspect": build_range(item.aspect),
                "category": item.category or NULL,
                "opinion": build_range(item.opinion),
                "sentiment": SHORT_NAMES[item.label],
            }
        )
    return {"raw_words": index.text, "task": "ACOS", "quadruples": quadruples}
