"""A finished collection as arrays in memory, so that any filter is a few vector operations."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.schema import POLARITIES, Polarity
from aspectlens.services.categories.findings import Embeddings
from aspectlens.services.categories.terms import get_entity_key, get_term_key
from aspectlens.services.collection.columns import Column, encode_column
from aspectlens.services.collection.results import ResultsReader

Overall = Literal["negative", "mixed", "positive", "none"]
OVERALL_POLARITIES: tuple[Overall, ...] = get_args(Overall)
Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

NO_TOPIC = -1
CACHED_COLUMNS = 16


@dataclass(frozen=True)
class Vocabulary:
    """Topics, which are categories, terms or entities. `codes` has each span's topic."""

    keys: list[str]
    labels: list[str]
    codes: Indexes

    @classmethod
    def from_spellings(cls, spellings: Sequence[str | None], get_key: Callable[[str], str]) -> Self:
        """Group `spellings` by key, and label each group with its commonest spelling."""
        code_by_key: dict[str, int] = {}
        code_by_spelling: dict[str | None, int] = {None: NO_TOPIC}
        labels: list[str] = []
        for spelling, _ in Counter(filter(None, spellings)).most_common():
            code_by_spelling[spelling] = code_by_key.setdefault(get_key(spelling), len(code_by_key))
            if len(labels) < len(code_by_key):
                labels.append(" ".join(spelling.lstrip("#@ ").split()) or spelling)
        codes = np.array([code_by_spelling[spelling] for spelling in spellings], np.intp)
        return cls(list(code_by_key), labels, codes)


@dataclass(frozen=True)
class Mentions:
    """One row for each post and topic, however often the post repeats it.

    Bit n of `polarity_bits` is set if the post has the topic with POLARITIES[n].
    """

    keys: list[str]
    labels: list[str]
    post_ids: Indexes
    topics: Indexes
    polarity_bits: Indexes

    @classmethod
    def from_spans(cls, vocabulary: Vocabulary, post_ids: Indexes, polarities: Indexes) -> Self:
        has_topic, topic_count = vocabulary.codes != NO_TOPIC, max(len(vocabulary.keys), 1)
        pair_ids = (post_ids * topic_count + vocabulary.codes)[has_topic]
        pairs, rows = np.unique(pair_ids, return_inverse=True)
        bits = np.zeros(len(pairs), np.intp)
        np.bitwise_or.at(bits, rows, 1 << polarities[has_topic])
        post_ids, topics = np.divmod(pairs, topic_count)
        return cls(vocabulary.keys, vocabulary.labels, post_ids, topics, bits)

    def match_rows(self, mask: Mask, polarity: Polarity | None) -> Mask:
        rows = mask[self.post_ids]
        if polarity:
            rows &= (self.polarity_bits & (1 << POLARITIES.index(polarity))) > 0
        return rows

    def count_posts(self, mask: Mask, polarity: Polarity | None) -> Indexes:
        """For each topic, how many posts in `mask` mention it with `polarity`."""
        return np.bincount(self.topics[self.match_rows(mask, polarity)], minlength=len(self.keys))

    def count_by_group(self, groups: Indexes, group_count: int, polarity: Polarity) -> Indexes:
        """Post counts of shape (topics, groups). A post whose group is -1 is not counted."""
        rows = self.match_rows(groups >= 0, polarity)
        cells = self.topics[rows] * group_count + groups[self.post_ids[rows]]
        counts = np.bincount(cells, minlength=len(self.keys) * group_count)
        return counts.reshape(len(self.keys), group_count)


class Dataset:
    """Arrays named `finding_*` have a row for each finding; the others, for each post."""

    def __init__(self, directory: Path) -> None:
        self.results = ResultsReader(directory)
        self._load_posts()
        self._load_spans()
        columns = self.results.iter_rows("SELECT name, id FROM columns")
        self.column_ids: dict[str, int] = dict(columns)
        self.get_column = lru_cache(CACHED_COLUMNS)(self._load_column)

    def _select(self, table: str, *fields: str) -> list[Sequence[Any]]:
        rows = self.results.iter_rows(f"SELECT {', '.join(fields)} FROM {table} ORDER BY rowid")
        return list(zip(*rows, strict=True)) or [()] * len(fields)

    def _load_posts(self) -> None:
        statuses, confidences = self._select("posts", "status", "confidence")
        self.post_count = len(statuses)
        self.statuses = np.array(statuses, str)
        self.is_counted: Mask = self.statuses == "counted"
        self.confidences = np.array(confidences, float)
        fields = "text_hash", "record_hash", "is_retweet", "day_first", "month_first", "text_length"
        columns = np.array(self._select("posts", *fields, "image IS NOT NULL"), np.int64)
        self.text_hashes, record_hashes, is_retweet = columns[:3]
        self.dates = {"day_first": columns[3], "month_first": columns[4]}  # Ordinals, or 0.
        self.text_lengths, self.has_image = columns[5], columns[6] > 0
        # A retweet counts only when the collection lacks its original, and then once.
        originals = self.is_counted & (is_retweet == 0)
        orphans = self.is_counted & ~np.isin(self.text_hashes, self.text_hashes[originals])
        self.is_unique = mask_first(record_hashes, originals)
        self.is_unique |= mask_first(self.text_hashes, orphans)

    def _load_spans(self) -> None:
        fields = "post_id", "polarity", "start", "confidence", "term", "label"
        *numbers, confidences, terms, labels = self._select("findings", *fields)
        columns = np.array(numbers, np.intp)
        self.finding_posts, self.finding_polarities, self.finding_starts = columns
        self.finding_confidences = np.array(confidences, float)
        self.finding_terms = Vocabulary.from_spellings(terms, get_term_key)
        self.finding_labels = Vocabulary.from_spellings(labels, str)
        *numbers, names = self._select("entities", "post_id", "polarity", "name")
        entity_posts, entity_polarities = np.array(numbers, np.intp)
        entities = Vocabulary.from_spellings(names, get_entity_key)
        self.entities = Mentions.from_spans(entities, entity_posts, entity_polarities)
        # A neutral entity is only a mention, not an evaluation.
        is_evaluated = entity_polarities != POLARITIES.index("neutral")
        self.overall = _compute_overall(
            np.concatenate([self.finding_posts, entity_posts[is_evaluated]]),
            np.concatenate([self.finding_polarities, entity_polarities[is_evaluated]]),
            self.post_count,
        )

    def _load_column(self, name: str) -> Column:
        if name not in self.column_ids:
            raise build_column_error(name, self.column_ids, "by")
        sql = "SELECT post_id, value FROM cells WHERE column_id = ?"
        cells = list(self.results.iter_rows(sql, self.column_ids[name]))
        return encode_column(name, cells, self.post_count)

    @cached_property
    def distinct_values(self) -> dict[str, list[str]]:
        """Up to 50 distinct values of each column."""
        sql = "SELECT DISTINCT value FROM cells WHERE column_id = ? LIMIT 50"
        return {
            name: [value for (value,) in self.results.iter_rows(sql, column_id)]
            for name, column_id in self.column_ids.items()
        }

    def list_errors(self, max_count: int) -> list[str]:
        post_ids = np.flatnonzero(self.statuses == "failed")[:max_count]
        return [str(post.error) for post in self.results.iter_posts(post_ids)]

    def build_mentions(self, vocabulary: Vocabulary) -> Mentions:
        """`vocabulary.codes` has a row for each finding."""
        return Mentions.from_spans(vocabulary, self.finding_posts, self.finding_polarities)

    def map_embeddings(self) -> Embeddings:
        return self.results.map_embeddings(len(self.finding_posts))

    def match_overall(self, polarity: Overall) -> Mask:
        return self.overall == OVERALL_POLARITIES.index(polarity)


def build_column_error(name: str, known_names: Iterable[str], option_name: str) -> UserError:
    listed = ", ".join(list(known_names)[:40]) or "none besides the text"
    return UserError(
        f"The posts have no column {name!r}; their columns are: {listed}. Change {{option}}.",
        "unknown_column",
        Option(option_name),
    )


def mask_first(keys: NDArray[np.int64], mask: Mask) -> Mask:
    """The rows of `mask` that are the first with their key."""
    indexes = np.flatnonzero(mask)
    is_first = np.zeros(len(mask), bool)
    is_first[indexes[np.unique(keys[indexes], return_index=True)[1]]] = True
    return is_first


def _compute_overall(post_ids: Indexes, polarities: Indexes, post_count: int) -> Indexes:
    """Indexes into OVERALL_POLARITIES: the sign of positive minus negative spans, or "none"."""
    balances = np.bincount(post_ids, polarities - POLARITIES.index("neutral"), post_count)
    has_span = np.bincount(post_ids, minlength=post_count) > 0
    signed = np.sign(balances).astype(np.intp) + OVERALL_POLARITIES.index("mixed")
    return np.where(has_span, signed, OVERALL_POLARITIES.index("none"))
