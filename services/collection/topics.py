"""Apply a taxonomy to a dataset's findings, and propose one."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from aspectlens.services.categories.assignment import (
    NO_CATEGORY,
    embed_descriptions,
    match_descriptions,
)
from aspectlens.services.categories.proposal import MAX_CLUSTERED_TERMS, Term, propose_taxonomy
from aspectlens.services.categories.taxonomy import UNCATEGORISED, Taxonomy
from aspectlens.services.collection.dataset import NO_TOPIC, Dataset, Indexes, Mentions, Vocabulary

TopicKind = Literal["category", "term", "entity"]

UNCATEGORISED_LABEL = "No category"
CONTEXT_SAMPLE_SIZE = 50
MIN_FREQUENT_TERMS = 30
TERMS_PER_CATEGORY = 12


@dataclass(frozen=True)
class Topics:
    """The last of the categories is UNCATEGORISED. Hidden ones have no mentions."""

    taxonomy: Taxonomy
    finding_categories: Indexes
    mentions: dict[TopicKind, Mentions]


def apply_taxonomy(dataset: Dataset, taxonomy: Taxonomy) -> Topics:
    return _apply_serialized_taxonomy(dataset, taxonomy.model_dump_json())


@lru_cache(maxsize=4)
def _apply_serialized_taxonomy(dataset: Dataset, serialized: str) -> Topics:
    taxonomy = Taxonomy.model_validate_json(serialized)
    categories, terms = taxonomy.categories, dataset.finding_terms
    uncategorised = len(categories)
    rules = sorted(
        (description, category.min_similarity, index)
        for index, category in enumerate(categories)
        for description in category.descriptions
    )
    matches = _match_findings(dataset, tuple(rule[:2] for rule in rules))
    # NO_CATEGORY is -1, which indexes the appended value.
    assigned = np.array([index for *_, index in rules] + [uncategorised])[matches]
    by_label = {label: index for index, item in enumerate(categories) for label in item.labels}
    by_term = {key: index for index, item in enumerate(categories) for key in item.term_keys}
    by_term |= dict.fromkeys(taxonomy.uncategorised_term_keys, uncategorised)
    assigned = _override(_override(assigned, dataset.finding_labels, by_label), terms, by_term)

    is_hidden = np.array([category.hidden for category in categories] + [False])[assigned]
    names = [category.name for category in categories]
    visible_categories = Vocabulary(
        [*names, UNCATEGORISED],
        [*names, UNCATEGORISED_LABEL],
        np.where(is_hidden, NO_TOPIC, assigned),
    )
    visible_terms = replace(terms, codes=np.where(is_hidden, NO_TOPIC, terms.codes))
    mentions: dict[TopicKind, Mentions] = {
        "category": dataset.build_mentions(visible_categories),
        "term": dataset.build_mentions(visible_terms),
        "entity": dataset.entities,
    }
    return Topics(taxonomy, assigned, mentions)


@lru_cache(maxsize=4)
def _match_findings(dataset: Dataset, rules: tuple[tuple[str, float], ...]) -> Indexes:
    """Cached apart, so that renaming, merging, hiding and moving read no embedding."""
    vectors = embed_descriptions([description for description, _ in rules])
    thresholds = np.array([threshold for _, threshold in rules], np.float32)
    return match_descriptions(dataset.map_embeddings(), vectors, thresholds)


def _override(assigned: Indexes, vocabulary: Vocabulary, categories: dict[str, int]) -> Indexes:
    by_code = [categories.get(key, NO_CATEGORY) for key in vocabulary.keys]
    overrides = np.array([*by_code, NO_CATEGORY])[vocabulary.codes]
    return np.where(overrides == NO_CATEGORY, assigned, overrides)


def build_default_taxonomy(dataset: Dataset) -> Taxonomy:
    """The categories that the model predicted, if any; otherwise a proposal."""
    if dataset.finding_labels.keys:
        return Taxonomy.from_labels(dataset.finding_labels.keys)
    return build_proposed_taxonomy(dataset)


def build_proposed_taxonomy(dataset: Dataset) -> Taxonomy:
    vocabulary, embeddings = dataset.finding_terms, dataset.map_embeddings()
    counts = dataset.build_mentions(vocabulary).count_posts(dataset.is_unique, None)
    min_count = 2 if np.count_nonzero(counts >= 2) >= MIN_FREQUENT_TERMS else 1
    terms = []
    for code in np.argsort(-counts, kind="stable")[:MAX_CLUSTERED_TERMS]:
        if counts[code] >= min_count:
            rows = sample_evenly(np.flatnonzero(vocabulary.codes == code), CONTEXT_SAMPLE_SIZE)
            vector = embeddings[rows].astype(np.float32).mean(0)
            terms.append(Term(vocabulary.keys[code], vocabulary.labels[code], counts[code], vector))
    return propose_taxonomy(terms)


def sample_evenly(indexes: Indexes, max_count: int) -> Indexes:
    return indexes[:: max(1, -(-len(indexes) // max_count))]


def list_category_terms(dataset: Dataset, topics: Topics) -> list[list[tuple[str, str]]]:
    """For each category, UNCATEGORISED last, the key and label of its most frequent terms."""
    vocabulary, terms = dataset.finding_terms, []
    for index in range(len(topics.taxonomy.categories) + 1):
        codes = vocabulary.codes[topics.finding_categories == index]
        distinct, counts = np.unique(codes[codes != NO_TOPIC], return_counts=True)
        frequent = distinct[np.argsort(-counts, kind="stable")[:TERMS_PER_CATEGORY]]
        terms.append([(vocabulary.keys[code], vocabulary.labels[code]) for code in frequent])
    return terms
