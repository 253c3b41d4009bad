"""Twitter-15/17 in TomBERT's layouts: a tsv row, or four lines, for each aspect."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from aspectlens.annotations.formats.common import placeholder
from aspectlens.annotations.formats.common.labels import COUNTED_CODES, SIGNED_CODES
from aspectlens.annotations.formats.common.placeholder import (
    PLACEHOLDER,
    Example,
    group_examples,
    iter_line_examples,
    iter_post_examples,
    parse_example,
)
from aspectlens.annotations.formats.common.source import Row, Source, build_error_row
from aspectlens.annotations.schema import Post

HEADER = "index\t#1 Label\t#2 ImageID\t#3 String\t#3 String"
TEST_HEADER = "index\t#1 ImageID\t#2 String\t#2 String"  # One name is missing, as published.
HEADER_PATTERN = re.compile(r'[ "]*index[ "]*[\t;,][ "]*#1\W?(label|image)', re.IGNORECASE)

fit_post = placeholder.fit_post


def read(source: Source) -> Iterator[Row]:
    source.label_codes = COUNTED_CODES
    return group_examples(_iter_examples(source), source)


def _iter_examples(source: Source) -> Iterator[Example | Row]:
    header_line_number, header = 0, HEADER
    for line_number, line in islice(source.iter_lines(), 30):
        if HEADER_PATTERN.match(line):
            header_line_number, header = line_number, line
            break
    separator = next(character for character in "\t;," if character in header)
    column_count = max(5, header.count(separator) + 1)
    for line_number, line in islice(source.iter_lines(), header_line_number, None):
        cells = [line]
        if separator == "\t" and not header.startswith('"'):
            cells = [_unquote(cell.strip()) for cell in line.split("\t")]
        else:
            with suppress(csv.Error):  # A cell is over the csv module's length limit.
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
        if not any(cells) or HEADER_PATTERN.match(line):
            continue
        if len(cells) >= 5 and not any(cells[column_count:]):
            index, label, image_name, sentence, target = cells[:5]
            yield parse_example(line_number, [sentence, target, label, image_name, index])
        else:
            error = "Expected five cells: index, label, picture, sentence, aspect. Fix the row."
            yield build_error_row(f"line {line_number}", error)


def _unquote(cell: str) -> str:
    """The files have no quoting, but a spreadsheet that saves them adds it around any quote."""
    inner = cell[1:-1]
    is_quoted = (
        cell[:1] == cell[-1:] == '"' and '""' in inner and '"' not in inner.replace('""', "")
    )
    return inner.replace('""', '"') if is_quoted else cell


def _quote(cell: str) -> str:
    return cell if _unquote(cell) == cell else '"' + cell.replace('"', '""') + '"'


def read_txt(source: Source) -> Iterator[Row]:
    source.label_codes = SIGNED_CODES
    return group_examples(iter_line_examples(source, 4), source)


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    codes = {polarity: code for code, polarity in COUNTED_CODES.items()}
    posts = iter(posts)
    head = list(islice(posts, 1))
    with path.open("w", encoding="utf-8", newline="") as file:
        print(TEST_HEADER if head and head[0].split == "test" else HEADER, file=file)
        index = 0
        for post in chain(head, posts):
            for example in iter_post_examples(post, losses):
                # A row keeps its imported index, so that one correction renumbers no other row.
                has_index = re.fullmatch("[0-9]{1,9}", example.index)
                index = int(example.index) if has_index else index + 1
                cells = (codes[example.label], example.image_name, example.sentence, example.target)
                print(index, *map(_quote, cells), sep="\t", file=file)


def write_txt(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    codes = {polarity: code for code, polarity in SIGNED_CODES.items()}
    with path.open("w", encoding="utf-8", newline="") as file:
        for post in posts:
            for example in iter_post_examples(post, losses):
                padding = " " if example.sentence.endswith(PLACEHOLDER) else ""  # As published.
                lines = (example.sentence + padding, example.target, codes[example.label])
                print(*lines, example.image_name, sep="\n", file=file)
