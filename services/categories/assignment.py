"""Give each finding the category whose description is most similar, or none."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from aspectlens.annotations.schema import CategoryDefinition, Post
from aspectlens.services.categories.definitions import format_category
from aspectlens.services.categories.encoder import EMBEDDING_SIZE, Vectors, embed_phrase, normalize
from aspectlens.services.categories.findings import Embeddings, embed_findings, list_findings

NO_CATEGORY = -1
MIN_SIMILARITY = 0.18  # Below this cosine similarity, no category fits.
POSTS_PER_CHUNK = 64
ROWS_PER_CHUNK = 16_384


def assign_categories(
    posts: Iterable[Post], categories: Sequence[CategoryDefinition]
) -> Iterator[Post]:
    """Yield a copy of each post with `category` set on its terms and implicit aspects."""
    category_vectors = embed_descriptions([format_category(category) for category in categories])
    stream = iter(posts)
    while chunk := [_copy_spans(post) for post in islice(stream, POSTS_PER_CHUNK)]:
        findings = [finding for post in chunk for finding in list_findings(post)]
        indexes = match_descriptions(embed_findings(chunk), category_vectors, MIN_SIMILARITY)
        for finding, index in zip(findings, indexes, strict=True):
            finding.category = None if index == NO_CATEGORY else categories[index].name
        yield from chunk


def embed_descriptions(descriptions: Sequence[str]) -> Vectors:
    """A row for each description: the whole text, plus the mean of the phrases that it lists."""
    vectors = np.zeros((len(descriptions), EMBEDDING_SIZE), np.float32)
    for index, description in enumerate(descriptions):
        text = re.sub("[_#]", " ", description).lower()  # Names such as FOOD#STYLE_OPTIONS.
        phrases = [phrase.strip() for phrase in re.split("[:,;]", text) if phrase.strip()]
        phrase_vectors = np.array([embed_phrase(phrase) for phrase in phrases or [text]])
        vectors[index] = embed_phrase(text) + normalize(phrase_vectors.sum(0))
    return normalize(vectors)


def match_descriptions(
    embeddings: Embeddings, description_vectors: Vectors, min_similarity: float | Vectors
) -> NDArray[np.intp]:
    """For each embedding, the index of the most similar description, or NO_CATEGORY."""
    indexes = np.full(len(embeddings), NO_CATEGORY)
    if not len(description_vectors):
        return indexes
    for start in range(0, len(embeddings), ROWS_PER_CHUNK):
        rows = slice(start, start + ROWS_PER_CHUNK)
        similarities = embeddings[rows].astype(np.float32) @ description_vectors.T
        similarities[similarities < min_similarity] = 0
        indexes[rows] = np.where(similarities.any(1), similarities.argmax(1), NO_CATEGORY)
    return indexes


def _copy_spans(post: Post) -> Post:
    update = {
        field: [span.model_copy() for span in spans]
        for field in ("aspects", "implicit_aspects")
        if (spans := getattr(post, field))
    }
    return post.model_copy(update=update)
