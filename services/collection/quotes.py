"""Choose quotes that are typical of a category and differ from each other."""

import numpy as np
from pydantic import BaseModel

from aspectlens.annotations.schema import POLARITIES, Polarity
from aspectlens.services.categories.encoder import normalize
from aspectlens.services.collection.content import Share
from aspectlens.services.collection.dataset import Dataset, Indexes
from aspectlens.services.collection.query import Scope, Selection
from aspectlens.services.collection.rankings import rank_categories
from aspectlens.services.collection.topics import sample_evenly

QUOTED_CATEGORIES: dict[Polarity, int] = {"negative": 4, "positive": 2}
QUOTES_PER_CATEGORY = 3
MAX_CANDIDATES = 400
REDUNDANCY_WEIGHT = 0.6
CONFIDENCE_WEIGHT = 0.4
SAME_OVERALL_BONUS = 0.2  # For a post whose overall polarity is that of the quoted finding.
READABLE_LENGTH_BONUS = IMAGE_BONUS = 0.1
MIN_READABLE_LENGTH = 40
MAX_EXCERPT_LENGTH = 280


class Quote(BaseModel):
    post_id: int
    finding_start: int


class QuoteGroup(BaseModel):
    title: str
    share: Share
    quotes: list[Quote]


def choose_quote_groups(scope: Scope) -> list[QuoteGroup]:
    dataset, groups = scope.dataset, []
    is_available = scope.mask.copy()
    for polarity, category_count in QUOTED_CATEGORIES.items():
        for index, post_count in rank_categories(scope, polarity)[:category_count]:
            candidates = np.flatnonzero(
                (scope.topics.finding_categories == index)
                & (dataset.finding_polarities == POLARITIES.index(polarity))
                & is_available[dataset.finding_posts]
            )
            chosen = _choose_findings(dataset, sample_evenly(candidates, MAX_CANDIDATES))
            post_ids = dataset.finding_posts[chosen]
            is_available &= ~np.isin(dataset.text_hashes, dataset.text_hashes[post_ids])
            name = scope.categories.keys[index]
            selection = Selection(kind="category", key=name, polarity=polarity)
            quotes = [
                Quote(post_id=post_id, finding_start=start)
                for post_id, start in zip(post_ids, dataset.finding_starts[chosen], strict=True)
            ]
            share = Share.from_counts(post_count, scope.post_count, selection)
            groups += [QuoteGroup(title=name, share=share, quotes=quotes)] if quotes else []
    return groups


def _choose_findings(dataset: Dataset, candidates: Indexes) -> list[int]:
    """Maximal marginal relevance: near the centroid, and far from the findings already chosen."""
    vectors = dataset.map_embeddings()[candidates].astype(np.float32)
    post_ids = dataset.finding_posts[candidates]
    relevance = (
        vectors @ normalize(vectors.sum(0))
        + CONFIDENCE_WEIGHT * dataset.finding_confidences[candidates]
        + READABLE_LENGTH_BONUS * (dataset.text_lengths[post_ids] >= MIN_READABLE_LENGTH)
        + SAME_OVERALL_BONUS * (dataset.overall[post_ids] == dataset.finding_polarities[candidates])
        + IMAGE_BONUS * dataset.has_image[post_ids]
    )
    redundancy = np.zeros(len(candidates))
    chosen: list[int] = []
    while len(chosen) < QUOTES_PER_CATEGORY and np.isfinite(relevance).any():
        best = np.argmax(relevance - REDUNDANCY_WEIGHT * redundancy)
        chosen.append(int(candidates[best]))
        redundancy = np.maximum(redundancy, vectors @ vectors[best])
        relevance[dataset.text_hashes[post_ids] == dataset.text_hashes[post_ids[best]]] = -np.inf
    return chosen


def find_excerpt(text: str, finding_start: int) -> tuple[int, int]:
    """Offsets of at most MAX_EXCERPT_LENGTH characters around a finding, cut between words."""
    start = max(0, min(finding_start - MAX_EXCERPT_LENGTH // 3, len(text) - MAX_EXCERPT_LENGTH))
    end = min(len(text), start + MAX_EXCERPT_LENGTH)
    if start > 0:
        start = max(start, text.find(" ", start, finding_start) + 1)
    if end < len(text) and (space := text.rfind(" ", finding_start, end)) > 0:
        end = space
    return start, end
