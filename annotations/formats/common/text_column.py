"""Choose the text column by its name and its values."""

import re

from aspectlens.annotations.formats.common.column_sample import (
    NUMBER_OR_DATE,
    ColumnSample,
    is_text_name,
    split_column_name,
)
from aspectlens.annotations.formats.common.image_paths import is_url

MIN_PROSE_WORDS = 3.5  # On average.
TEXT_WORDS = frozenset(
    {"text", "content", "body", "message", "caption", "feedback", "verbatim", "remarks"}
    | {"review", "reviews", "comment", "comments", "tweet", "tweets", "sentence", "post"}
)
# In a column's name, these mark another author's words, a translation, or metadata.
OTHER_TEXT_WORD = re.compile(
    "respon(se|ses)|repl(y|ies)|owner|developer|user|author|account|profile|bio|quoted?|parent"
    "|retweeted|reblog|embed|card|translat.*|alt|title|name|address|location|link|url|date|time"
    "|source|type|category|html"
)
WORD = re.compile(r"[\u3040-\u9fff\u0e00-\u0e7f]{1,2}|[^\W\d_]\S*")


def find_text_columns(sample: ColumnSample) -> tuple[list[str], bool]:
    """The candidates for the text, and whether their values alone suggest them."""
    named = sample.find_named_columns("text")
    if sample.is_json and "text" in named and not _holds_objects(sample, "text"):
        return ["text"], False  # The record's own key, whatever other keys there are.
    if any(re.fullmatch(r"text( \(\d+\))?", name, re.IGNORECASE) for name in named):
        scalars = [name for name in named if not _holds_objects(sample, name)]
        if scalars:
            return scalars, False
    named = [name for name in named if not _holds_objects(sample, name)]
    columns = [name for name in sample.list_free_columns() if _is_own_text(name)]
    nested = [name for name in columns if sample.is_nested(name) and _has_text_name(name)]
    worded = [name for name in columns if TEXT_WORDS.intersection(split_column_name(name))]
    if plausible := [name for name in named if _holds_text(sample, name)]:
        return plausible, False
    for group in (nested, worded):
        if prose := [name for name in group if _holds_prose(sample, name)]:
            return prose, False
    # The text is optional in some exports, and all sampled rows may lack it.
    if empty := [name for name in named if not sample.get_raw_values(name)]:
        return empty, False
    if short := [name for name in nested if _holds_text(sample, name)]:
        return short, False
    prose = [name for name in sample.list_free_columns() if _holds_prose(sample, name)]
    own_prose = [name for name in prose if name in columns or name.endswith("?")] or prose
    if own_prose and _has_header_row(sample, own_prose):
        return own_prose, True
    return [name for name in named if any(map(WORD.search, sample.get_values(name)))], False


def has_named_text(sample: ColumnSample) -> bool:
    """Whether the rows have a text of their own, as opposed to a list of posts."""
    candidates, is_by_values = find_text_columns(sample)
    if len(sample.rows) == 1 and candidates != ["text"]:  # Such as a reply's "message": "ok".
        candidates = [name for name in candidates if _holds_prose(sample, name)]
    return not is_by_values and any(map(sample.get_raw_values, candidates))


def _has_text_name(path: str) -> bool:
    return is_text_name(path.rpartition(".")[2])


def _is_own_text(name: str) -> bool:
    is_in_list = re.search(r"[./]\d+([./]|$)", name)
    return not is_in_list and not any(map(OTHER_TEXT_WORD.fullmatch, split_column_name(name)))


def _holds_objects(sample: ColumnSample, name: str) -> bool:
    values = sample.get_raw_values(name)
    return bool(values) and all(isinstance(value, dict | list) for value in values)


def _count_words(sample: ColumnSample, name: str) -> list[int]:
    return [
        len(WORD.findall(value[:500]))
        if isinstance(value, str) and not (is_url(value) or NUMBER_OR_DATE.fullmatch(value[:500]))
        else 0
        for value in sample.get_raw_values(name)
    ]


def _holds_text(sample: ColumnSample, name: str) -> bool:
    """False for numbers, links and flags, and for one-word values beside a column of prose."""
    word_counts = _count_words(sample, name)
    if sum(map(bool, word_counts)) * 2 < len(word_counts) or not word_counts:
        return False
    others = (other for other in sample.header if other != name and _is_own_text(other))
    return max(word_counts) > 1 or not any(_holds_prose(sample, other) for other in others)


def _holds_prose(sample: ColumnSample, name: str) -> bool:
    word_counts, values = _count_words(sample, name), sample.get_values(name)
    is_long = bool(word_counts) and sum(word_counts) >= MIN_PROSE_WORDS * len(word_counts)
    is_json = any(value.startswith(("[{", '{"', "['", '["')) for value in values)
    return is_long and not is_json and len(set(values)) * 4 > len(values)


def _has_header_row(sample: ColumnSample, prose_columns: list[str]) -> bool:
    """Whether the names are surely a header, and not the first post of a table that has none."""
    if len(sample.header) < 2 or any(
        NUMBER_OR_DATE.fullmatch(name) or is_url(name) or name in sample.get_values(name)
        for name in sample.header
    ):
        return False
    has_named_numbers = any(
        (values := sample.get_values(name)) and all(map(NUMBER_OR_DATE.fullmatch, values))
        for name in sample.header
    )
    return has_named_numbers or all(" " not in name for name in prose_columns)
