"""KEF's Twitter-15/17 files: seven lines for each aspect, with adjective-noun pairs. Read only."""

from collections.abc import Iterator

from aspectlens.annotations.formats.common.labels import SIGNED_CODES
from aspectlens.annotations.formats.common.placeholder import (
    Example,
    group_examples,
    iter_line_groups,
    parse_example,
)
from aspectlens.annotations.formats.common.source import Row, Source, build_error_row

LINE_COUNT = 7


def read(source: Source) -> Iterator[Row]:
    source.label_codes = SIGNED_CODES
    groups = iter_line_groups(source, LINE_COUNT)
    return group_examples((_parse_group(*group) for group in groups), source)


def _parse_group(line_number: int, lines: list[str]) -> Example | Row:
    if len(lines) != LINE_COUNT or len(lines[-2].split()) != len(lines[-1].split()):
        return build_error_row(
            f"line {line_number}",
            "Expected seven lines: sentence, aspect, label, entity type, picture, adjectives and "
            "as many nouns. Add what is missing.",
        )
    # The entity type is a gold annotation that no model may read, so it is omitted.
    sentence, target, label, _, image_name, adjectives, nouns = lines
    anps = tuple(map(" ".join, zip(adjectives.split(), nouns.split(), strict=True)))
    return parse_example(line_number, [sentence, target, label, image_name], anps)
