"""The file's own columns, encoded for grouping and filtering."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aspectlens.annotations.schema import Post
from aspectlens.services.collection.dates import find_date_columns

BLANK = "(blank)"
MAX_GROUPS = 20
MAX_VALUE_LENGTH = 200
MAX_NESTING = 4
BIN_COUNT = 5
DATE_SAMPLE_SIZE = 50

_NUMBER = re.compile(r"-?\d{1,12}(\.\d+)?")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|number)|code|zip|sku|asin|year|store|branch|product)$|[a-z]I[dD]$"
)


def get_cells(post: Post) -> dict[str, str]:
    """The post's own non-empty columns as text. A nested key has a dotted name."""
    return dict(_flatten(post.get_columns(), "", MAX_NESTING))


def list_date_columns(posts: Sequence[Post]) -> list[str]:
    return find_date_columns([get_cells(post) for post in posts[:DATE_SAMPLE_SIZE]])


def _flatten(values: Mapping[str, Any], prefix: str, depth: int) -> Iterable[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.", depth - 1) if depth else ()
        elif text := _format_value(value):
            yield f"{prefix}{key}", text


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(str(item) for item in value if isinstance(item, str | int))
    text = "" if value is None else " ".join(str(value)[:MAX_VALUE_LENGTH].split())
    return text.removesuffix(".0") if _NUMBER.fullmatch(text) else text


@dataclass(frozen=True)
class Column:
    """`codes` has an index into `labels` for each post. `is_ordered` columns are numeric."""

    name: str
    labels: list[str]
    codes: NDArray[np.intp]
    is_ordered: bool

    def match_labels(self, labels: Iterable[str]) -> NDArray[np.bool_]:
        requested = set(labels)
        return np.array([label in requested for label in self.labels])[self.codes]

    def count_posts(self, mask: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(self.codes[mask], minlength=len(self.labels))

    def search_labels(self, mask: NDArray[np.bool_], text: str) -> Iterable[tuple[str, int]]:
        """The labels that contain `text`, with their post counts, the most frequent first."""
        counts, text = self.count_posts(mask), text.casefold()
        for code in range(len(counts)) if self.is_ordered else np.argsort(-counts, kind="stable"):
            if counts[code] and text in self.labels[code].casefold():
                yield self.labels[code], int(counts[code])


def encode_column(name: str, cells: list[tuple[int, str]], post_count: int) -> Column:
    """Encode (post index, value) pairs. Case variants merge, and many numbers become ranges."""
    value_counts = Counter(value for _, value in cells)
    is_numeric = all(map(_NUMBER.fullmatch, value_counts)) and not _IDENTIFIER_NAME.search(name)
    if is_numeric:
        label_by_value = _label_numbers(value_counts)
    else:
        spellings: dict[str, str] = {}
        label_by_value = {
            value: spellings.setdefault(value.casefold(), value)
            for value, _ in value_counts.most_common()
        }
    labels = list(dict.fromkeys([*label_by_value.values(), BLANK]))
    code_by_label = {label: code for code, label in enumerate(labels)}
    codes = np.full(post_count, code_by_label[BLANK])
    codes[[index for index, _ in cells]] = [code_by_label[label_by_value[v]] for _, v in cells]
    return Column(name, labels, codes, is_numeric)


def _label_numbers(value_counts: Counter[str]) -> dict[str, str]:
    """Labels in ascending order: each value, or BIN_COUNT ranges with similar post counts."""
    values = sorted(value_counts, key=float)
    if len(values) <= MAX_GROUPS:
        return {value: value for value in values}
    bins: list[list[str]] = [[]]
    bin_size, remaining = 0, value_counts.total()
    for value in values:
        if bin_size >= remaining / (BIN_COUNT - len(bins) + 1):
            bins.append([])
            bin_size, remaining = 0, remaining - bin_size
        bins[-1].append(value)
        bin_size += value_counts[value]
    return {
        value: f"{members[0]} to {members[-1]}" if len(members) > 1 else value
        for members in bins
        for value in members
    }
