"""ASTE-V2 and DMASTE: `text####[(aspect, opinion, polarity)]`, with spans as word indexes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.json_text import parse_literal
from aspectlens.annotations.formats.common.labels import SHORT_NAMES
from aspectlens.annotations.formats.common.opinion_tuples import (
    SEPARATOR,
    OpinionTuple,
    WordIndex,
    build_record,
    convert_word_range,
    fit_line_post,
    get_word_offsets,
    iter_tuples,
)
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.schema import Post

SUBDOMAIN = "subdomain"  # DMASTE's third field.

Indexes = Annotated[list[int], Field(min_length=1)]
TRIPLETS = TypeAdapter(list[tuple[Indexes, Indexes, str]])

fit_post = fit_line_post


def read(source: Source) -> Iterator[Row]:
    for line_number, line in source.iter_lines():
        if line.strip():
            yield source.parse_row(f"line {line_number}", _parse_line, line)


def _parse_line(line: str, source: Source) -> Record:
    text, separator, rest = line.rpartition(f"{SEPARATOR}[")
    if not separator:
        raise UserError(f"The line has no {SEPARATOR}[...] after its text. Add its triplets.")
    literal, _, subdomain = f"[{rest}".partition(SEPARATOR)
    words = get_word_offsets(text)
    # ASTE-V2 lists every index and DMASTE only the first and last, so both end inclusive.
    tuples = [
        OpinionTuple(
            convert_word_range(words, aspect[0], aspect[-1] + 1),
            convert_word_range(words, opinion[0], opinion[-1] + 1),
            label,
        )
        for aspect, opinion, label in TRIPLETS.validate_python(parse_literal(literal))
    ]
    record = build_record(text, tuples, source)
    if subdomain.strip():
        record[SUBDOMAIN] = subdomain.strip()
    elif not record["implicit_aspects"]:
        del record["implicit_aspects"]  # ASTE-V2 does not label them.
    return record


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{_format_line(post, losses)}\n" for post in posts)


def _format_line(post: Post, losses: Counter[str]) -> str:
    index = WordIndex(post, losses)
    subdomain = " ".join(str((post.model_extra or {}).get(SUBDOMAIN) or "").split())

    def list_indexes(words: range) -> list[int]:
        return [words[0], words[-1]] if subdomain and len(words) > 2 else list(words) or [-1]

    triplets = []
    for item in iter_tuples(post):
        aspect, opinion = index.get_range(item.aspect), index.get_range(item.opinion)
        if not (aspect or opinion):
            opinion = range(len(index.words))
        if not opinion:
            losses["aspects without opinion words, written with the opinion [-1]"] += 1
        if item.label:
            triplets.append((list_indexes(aspect), list_indexes(opinion), SHORT_NAMES[item.label]))
        else:
            losses["opinions without a polarity, left out"] += 1
    return SEPARATOR.join(filter(None, [index.text, repr(triplets), subdomain]))
