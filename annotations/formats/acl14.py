"""ACL-14 tweets: three lines for each example; only the search keyword is labelled. Read only."""

from collections.abc import Iterator

from aspectlens.annotations.formats.common.labels import SIGNED_CODES
from aspectlens.annotations.formats.common.placeholder import build_record, iter_line_examples
from aspectlens.annotations.formats.common.source import Row, Source


def read(source: Source) -> Iterator[Row]:
    source.label_codes = SIGNED_CODES
    for example in iter_line_examples(source, 3):
        if isinstance(example, Row):
            yield example
        else:
            row = source.parse_row(f"line {example.line_number}", build_record, [example])
            row.post.complete = False
            yield row
