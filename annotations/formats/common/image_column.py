"""Choose the image column by its name, its values, and the files that they match."""

import re
from collections.abc import Callable

from aspectlens.annotations.formats.common.column_sample import (
    ColumnSample,
    normalize_column_name,
    split_column_name,
)
from aspectlens.annotations.formats.common.image_paths import IMAGE_SUFFIX, is_url

IMAGE_COLUMN_NAME = re.compile(
    r"((image|img|photo|picture|pic)s?(file|filename|name|path|url|link|src)?|media(url|file))s?\d?"
)
IMAGE_WORD = re.compile("(image|img|photo|picture|pic|media|file|filename)s?")
# Images of a person or a site, and columns that an earlier import or export added.
OTHER_IMAGE_NAME = re.compile(
    "profile|avatar|thumb|icon|banner|logo|author|owner|reviewer|^user(photo|pic|image)"
    "|^(allpictures|missingpicture)$"
)
COUNTS_AND_FLAGS = {"0", "1", "2", "3", "4", "true", "false", "yes", "no"}  # As under "photos".
IMAGE_VALUE = re.compile(rf"{IMAGE_SUFFIX}['\"\]\s]*$", re.IGNORECASE)


def find_image_columns(sample: ColumnSample, find_image: Callable[[str], str | None]) -> list[str]:
    named = sample.find_named_columns("picture")
    if any(normalize_column_name(name) == "picture" for name in named):
        return named
    columns = [
        name
        for name in sample.list_free_columns()
        if not OTHER_IMAGE_NAME.search(normalize_column_name(name))
        and not ((values := _get_names(sample, name)) and set(values) <= COUNTS_AND_FLAGS)
        and not any(isinstance(value, bool) for value in sample.get_raw_values(name))
    ]
    named = [
        name
        for name in columns
        if (name in named or IMAGE_COLUMN_NAME.fullmatch(normalize_column_name(name)))
        and not sample.is_nested(name)
        and all(map(_is_image_reference, sample.get_raw_values(name)))
    ]
    with_files = [
        name
        for name in columns
        if (values := _get_names(sample, name))
        and sum(bool(IMAGE_VALUE.search(value)) and not is_url(value) for value in values) * 2
        > len(values)
    ]
    matched = _find_matched_columns(sample, columns, find_image)
    candidates = matched or with_files or named
    for is_preferred in (sample.has_one_text_per_value, named.__contains__):
        candidates = list(filter(is_preferred, candidates)) or candidates
    # Of image_1, image_2 and so on, the first is used.
    is_numbered = len({re.sub(r"\d", "", name) for name in candidates}) == 1
    return candidates[:1] if is_numbered else candidates


def _is_image_reference(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return not isinstance(first, dict) or bool(first.get("path") or first.get("url"))


def _get_names(sample: ColumnSample, name: str) -> list[str]:
    """The column's values as lower-case text; of a list, the first item. Objects are skipped."""
    return [value.lower() for value in _get_references(sample, name)]


def _get_references(sample: ColumnSample, name: str) -> list[str]:
    values = [value for value in sample.get_raw_values(name) if value != []]
    values = [value[0] if isinstance(value, list) else value for value in values]
    return [str(value)[:2000] for value in values if isinstance(value, str | int)]


def _find_matched_columns(
    sample: ColumnSample, columns: list[str], find_image: Callable[[str], str | None]
) -> list[str]:
    """The columns whose values name existing images. A rating of 5 does not name 5.jpg."""
    matched = []
    for name in columns:
        has_image_word = any(map(IMAGE_WORD.fullmatch, split_column_name(name)))
        values = _get_references(sample, name)
        if any(
            find_image(value)
            for value in values
            if has_image_word or is_url(value) or IMAGE_VALUE.search(value)
        ):
            matched.append(name)
    return matched
