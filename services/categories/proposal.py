"""Propose categories by clustering a collection's most frequent terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aspectlens.services.categories.encoder import Vectors, embed_phrase, normalize
from aspectlens.services.categories.taxonomy import Category, Taxonomy

MAX_CLUSTERED_TERMS = 300
MAX_PROPOSED = 14
# Mean cosine distances between two clusters' terms. The first that reaches MIN_COVERAGE is used.
CLUSTER_DISTANCES = (0.6, 0.64, 0.68)
MIN_COVERAGE = 0.75
DESCRIPTION_TERMS = 6
MAX_NAME_TERM_LENGTH = 40
SECOND_NAME_RATIO = 0.2
# A proposal covers only the frequent topics, so it needs a closer match than a user's list.
PROPOSED_MIN_SIMILARITY = 0.35


class Term(NamedTuple):
    key: str
    label: str
    post_count: int
    context_vector: Vectors  # The mean embedding of its findings.


def propose_taxonomy(terms: Sequence[Term]) -> Taxonomy:
    """Cluster `terms`, which are sorted by descending `post_count`."""
    categories = {}
    for cluster in _cluster_terms(terms):
        name = _build_name(cluster)
        categories[name.casefold()] = Category(
            name=name,
            descriptions=[", ".join(term.label for term in cluster[:DESCRIPTION_TERMS])],
            min_similarity=PROPOSED_MIN_SIMILARITY,
            term_keys=[term.key for term in cluster],
        )
    return Taxonomy(origin="proposed", categories=list(categories.values()))


def _cluster_terms(terms: Sequence[Term]) -> list[list[Term]]:
    """The MAX_PROPOSED clusters with the most posts."""
    from scipy.cluster.hierarchy import fcluster, linkage  # Slow to import.

    if len(terms) < 2:
        return [[term] for term in terms]
    vectors = [embed_phrase(term.label.lower()) + normalize(term.context_vector) for term in terms]
    tree = linkage(np.array(vectors), "average", "cosine")
    for distance in CLUSTER_DISTANCES:
        clusters: dict[int, list[Term]] = {}
        for term, cluster_id in zip(terms, fcluster(tree, distance, "distance"), strict=True):
            clusters.setdefault(cluster_id, []).append(term)
        largest = sorted(clusters.values(), key=_count_posts, reverse=True)[:MAX_PROPOSED]
        if sum(map(_count_posts, largest)) >= MIN_COVERAGE * _count_posts(terms):
            break
    return largest


def _count_posts(terms: Sequence[Term]) -> int:
    return sum(term.post_count for term in terms)


def _build_name(cluster: Sequence[Term]) -> str:
    """The most frequent term, and the next that is frequent and is not a variant of it."""
    first, labels = cluster[0], [cluster[0].label]
    for term in cluster[1:]:
        is_variant = first.key in term.key or term.key in first.key
        if not is_variant and term.post_count >= SECOND_NAME_RATIO * first.post_count:
            labels.append(term.label)
            break
    name = " / ".join(label[:MAX_NAME_TERM_LENGTH] for label in labels)
    return " ".join(name.replace(":", " ").split()) or "?"
