"""Embed a post's findings: its terms and implicit aspects, each with a few words of context."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aspectlens.annotations.schema import Aspect, ImplicitAspect, Post
from aspectlens.services.categories.encoder import (
    EMBEDDING_SIZE,
    Vectors,
    embed_phrase,
    embed_with_spans,
    load_encoder,
    normalize,
)
from aspectlens.services.inference.loader import get_core_count

CONTEXT_WORDS = 3
TERM_WEIGHT = 0.7
SPAN_WEIGHT = 0.5
MAX_WORD_LENGTH = 60

Finding = Aspect | ImplicitAspect
Embeddings = NDArray[np.float16]

_WORD = re.compile(r"\S+")


class Context(NamedTuple):
    """The encoder's input for one finding. `spans` locate the finding's own words in `text`."""

    text: str
    spans: tuple[tuple[int, int], ...]
    term: str


def list_findings(post: Post) -> list[Finding]:
    """The spans of `post` that take a category: all but its entities."""
    terms = [aspect for aspect in post.aspects or () if aspect.aspect_type != "entity"]
    return [*terms, *(post.implicit_aspects or ())]


def embed_findings(posts: Sequence[Post]) -> Embeddings:
    """One unit-length row for each of `list_findings(post)`, over all `posts` in order."""
    contexts = [context for post in posts for context in _build_contexts(post)]
    if not contexts:
        return np.empty((0, EMBEDDING_SIZE), np.float16)
    load_encoder()  # Once, before the threads would each load it.
    with ThreadPoolExecutor(get_core_count()) as pool:
        return np.array(list(pool.map(_embed_context, contexts)), np.float16)


def _build_contexts(post: Post) -> Iterator[Context]:
    words = list(_WORD.finditer(post.text))
    starts, ends = [word.start() for word in words], [word.end() for word in words]
    for finding in list_findings(post):
        opinions = finding.opinions or [] if isinstance(finding, Aspect) else []
        span_indexes = {
            index
            for span in (finding, *opinions)
            for index in range(bisect_right(ends, span.start), bisect_left(starts, span.end))
        }
        window_indexes = {
            neighbour
            for index in span_indexes
            for neighbour in range(index - CONTEXT_WORDS, index + CONTEXT_WORDS + 1)
            if 0 <= neighbour < len(words)
        }
        text, spans = "", []
        for index in sorted(window_indexes):
            word = words[index][0][:MAX_WORD_LENGTH].lower()
            if index in span_indexes:
                spans.append((len(text), len(text) + len(word)))
            elif word.startswith(("@", "http")):
                continue
            text += f"{word} "
        term = finding.text[:MAX_WORD_LENGTH].lower() if isinstance(finding, Aspect) else ""
        yield Context(text, tuple(spans), term)


@lru_cache(maxsize=4096)
def _embed_context(context: Context) -> Vectors:
    window_vector, span_vector = embed_with_spans(context.text, context.spans)
    vector = window_vector + SPAN_WEIGHT * span_vector
    if context.term:
        vector += TERM_WEIGHT * embed_phrase(context.term)
    return normalize(vector)
