"""PyABSA's apc and atepc formats. Both repeat a sentence for each of its aspects."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common import placeholder
from aspectlens.annotations.formats.common.placeholder import (
    group_examples,
    iter_line_examples,
    iter_post_examples,
)
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.tokens import (
    decode_tags,
    drop_blank_aspects,
    encode_tags,
    iter_blocks,
    join_words,
    split_words,
)
from aspectlens.annotations.schema import Post

NO_POLARITY = ("-100", "-999")

Block = list[list[str]]  # A token, a tag and a polarity on each line.

fit_post = placeholder.fit_post
fit_post_atepc = drop_blank_aspects


def read(source: Source) -> Iterator[Row]:
    return group_examples(iter_line_examples(source, 3), source)


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for post in posts:
            for example in iter_post_examples(post, losses):
                print(example.sentence, example.target, example.label.title(), sep="\n", file=file)


def read_atepc(source: Source) -> Iterator[Row]:
    first_line_number = 0
    group: list[Block] = []
    group_indexes: set[int] = set()  # Of the tokens that have a polarity.
    for line_number, lines in iter_blocks(source):
        block = [line.rsplit(None, 2) for line in lines]
        indexes = {index for index, row in enumerate(block) if row[-1] not in NO_POLARITY}
        is_same_post = indexes and group_indexes and _get_words(block) == _get_words(group[0])
        if group and (not is_same_post or indexes & group_indexes):
            yield source.parse_row(f"line {first_line_number}", _parse_blocks, group)
            group, group_indexes = [], set()
        first_line_number = first_line_number if group else line_number
        group.append(block)
        group_indexes |= indexes
    if group:
        yield source.parse_row(f"line {first_line_number}", _parse_blocks, group)


def _get_words(block: Block) -> list[str]:
    return [row[0] for row in block]


def _parse_blocks(group: list[Block], source: Source) -> Record:
    labels: dict[tuple[int, int], str | None] = {}
    for block in group:
        if any(len(row) != 3 for row in block):
            raise UserError("Each line of this post needs a token, a tag and a polarity.")
        for first, end, _ in decode_tags([row[1] for row in block]):
            label = block[first][2]
            labels[first, end] = labels.get((first, end)) if label in NO_POLARITY else label
    return join_words(_get_words(group[0]), [(*span, label) for span, label in labels.items()])


def write_atepc(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for post in posts:
            words, spans = split_words(post, losses)
            tags = encode_tags(len(words), [(span.first, span.end, "ASP") for span in spans])
            polarity_columns = [
                dict.fromkeys(range(span.first, span.end), span.aspect.polarity.title())
                for span in spans
                if span.aspect.polarity
            ]
            for polarities in polarity_columns or [{}]:
                for index, (word, tag) in enumerate(zip(words, tags, strict=True)):
                    print(word, tag, polarities.get(index, NO_POLARITY[0]), file=file)
                print(file=file)
