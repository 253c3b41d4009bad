"""ASQP and OATS: `text####[[aspect, category, polarity, opinion]]`, with no offsets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, product
from pathlib import Path

from pydantic import TypeAdapter

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.json_text import parse_literal
from aspectlens.annotations.formats.common.opinion_tuples import (
    NULL,
    SEPARATOR,
    Offsets,
    OpinionTuple,
    WordIndex,
    build_record,
    fit_line_post,
    iter_tuples,
)
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.term_search import TermFinder
from aspectlens.annotations.schema import Post

Quadruple = tuple[str, str, str, str]  # Aspect, category, polarity, opinion.

QUADRUPLES = TypeAdapter(list[Quadruple])
NULL_TERM = re.compile(r"(?:[TO]_NULL?|NULL)?")  # OATS also has T_NULL and O_NUL.
MAX_OCCURRENCES = 20  # Of one term, among which the nearest pair is searched.
# A longer run of empty lists may be a part of the file that nobody labelled, as in OATS's hotels.
MAX_EMPTY_RUN = 20

fit_post = fit_line_post


def read(source: Source) -> Iterator[Row]:
    lines = ((line_number, line) for line_number, line in source.iter_lines() if line.strip())
    for is_empty, run in groupby(lines, lambda item: item[1].rstrip().endswith(f"{SEPARATOR}[]")):
        head = list(islice(run, MAX_EMPTY_RUN + 1))
        for line_number, line in chain(head, run):
            row = source.parse_row(f"line {line_number}", _parse_line, line)
            if is_empty and len(head) > MAX_EMPTY_RUN:
                source.warnings[
                    f"posts in a run of over {MAX_EMPTY_RUN} without quadruples, "
                    'marked "complete": false'
                ] += 1
                row.post.complete = False
            yield row


def _parse_line(line: str, source: Source) -> Record:
    text, separator, rest = line.rpartition(f"{SEPARATOR}[")
    if not separator:
        raise UserError(f"The line has no {SEPARATOR}[...] after its text. Add its quadruples.")
    quadruples = QUADRUPLES.validate_python(parse_literal(f"[{rest}"))
    tuples, unlocated = _locate_quadruples(text, quadruples, source.warnings)
    record = build_record(text, tuples, source)
    if unlocated:
        source.warnings[
            "quadruples whose words are not in the text, kept under unlocated_quadruples"
        ] += len(unlocated)
        record |= {"unlocated_quadruples": list(map(list, unlocated)), "complete": False}
    return record


def _locate_quadruples(
    text: str, quadruples: Iterable[Quadruple], warnings: Counter[str]
) -> tuple[list[OpinionTuple], list[Quadruple]]:
    """Where a term occurs several times, choose the aspect and opinion nearest to each other."""
    finder = TermFinder(text)

    def find_candidates(term: str) -> list[Offsets | None]:
        if NULL_TERM.fullmatch(term := term.strip()):
            return [None]
        return list(islice(finder.find_term(term) or finder.iter_substrings(term), MAX_OCCURRENCES))

    tuples: dict[OpinionTuple, None] = {}
    unlocated = []
    for aspect, category, label, opinion in quadruples:
        pairs = sorted(product(find_candidates(aspect), find_candidates(opinion)), key=_measure_gap)
        candidates = [OpinionTuple(*pair, label, category) for pair in pairs]
        if not candidates:
            unlocated.append((aspect, category, label, opinion))
            continue
        if len(candidates) > 1:
            warnings["quadruples whose words occur more than once; the nearest pair is used"] += 1
        # A repeated quadruple stands for the next occurrence.
        tuples[next((item for item in candidates if item not in tuples), candidates[0])] = None
    return list(tuples), unlocated


def _measure_gap(pair: tuple[Offsets | None, Offsets | None]) -> int:
    aspect, opinion = pair
    return abs(max(aspect[0] - opinion[1], opinion[0] - aspect[1])) if aspect and opinion else 0


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{_format_line(post, losses)}\n" for post in posts)


def _format_line(post: Post, losses: Counter[str]) -> str:
    index = WordIndex(post, losses)
    finder = TermFinder(index.text)
    quadruples, terms = [], set()
    for item in iter_tuples(post):
        aspect, opinion = (" ".join(index.get_words(span)) for span in (item.aspect, item.opinion))
        quadruples.append([aspect, item.category or NULL, item.label or "conflict", opinion])
        terms |= {aspect, opinion}
    if any(len(finder.find_term(term)) > 1 or NULL in index.words for term in terms):
        losses["posts in which a span's words are ambiguous without their offsets"] += 1
    return f"{index.text}{SEPARATOR}{quadruples!r}"
