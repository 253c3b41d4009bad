"""Model inputs: a post as windows of words and tokens, with its labels as word ranges. No torch."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from aspectlens.annotations.schema import (
    POLARITIES,
    Aspect,
    AspectType,
    Box,
    Domain,
    ImplicitAspect,
    Polarity,
    Post,
    Span,
)
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.tokenization import Word, WordTokenizer, split_words

WINDOW_TOKEN_COUNT = 128
CONTEXT_TOKEN_COUNT = 24  # Encoded on each side of a window's core range.

OUTSIDE, BEGIN, INSIDE = range(3)  # The BIO tags of words.

Distribution = tuple[float, ...]  # In the order of POLARITIES.


@dataclass
class Target:
    """A labelled span: words `first` to `last`, inclusive. None means not labelled."""

    first: int
    last: int
    polarity: Distribution | None = None
    boxes: Sequence[Box] = ()
    pictured: bool | None = None
    aspect_type: AspectType | None = None
    category: str | None = None
    opinions: list["Target"] | None = None


@dataclass
class Example:
    """A post, or one window of a long post."""

    post: Post
    words: list[Word]
    input_ids: list[int]  # With the encoder's special tokens.
    word_ids: list[int]  # The word of each token; -1 for a special token.
    core_range: range  # The words that this window predicts; the others are context.
    targets: list[Target]
    image: ImageFile | None = None
    implicit_targets: list[Target] | None = None
    cache: dict[str, Any] = field(default_factory=dict)  # For a model's frozen features.

    @property
    def word_texts(self) -> list[str]:
        return [self.post.text[word.start : word.end] for word in self.words]

    @property
    def image_sentiment(self) -> Distribution | None:
        """The image's own polarity, if the post is labelled with one."""
        label = self.image and self.post.picture_mood
        return tuple(label.get(polarity, 0.0) for polarity in POLARITIES) if label else None

    def is_handle(self, word_index: int) -> bool:
        start = self.words[word_index].start
        return self.post.text[start - 1 : start] == "@"

    def build_pooling_matrix(self) -> np.ndarray:
        """(words, tokens): multiplying token states by it averages each word's tokens."""
        in_word = np.arange(len(self.words))[:, None] == np.array(self.word_ids)
        return in_word / in_word.sum(1, keepdims=True, dtype=np.float32)

    def build_case_ids(self) -> np.ndarray:
        """(tokens,): 1 in a word with an upper-case letter, which an uncased tokenizer drops."""
        has_upper = [word.form != word.form.lower() for word in self.words]
        return np.array([*has_upper, False], np.int64)[self.word_ids]


def build_examples(
    post: Post,
    tokenizer: WordTokenizer,
    image: ImageFile | None = None,
    domain: Domain | None = None,
    *,
    with_context_targets: bool = False,
) -> list[Example]:
    """The post as overlapping windows. An aspect is a target of the window whose core it starts in.

    Training sets `with_context_targets`; otherwise aspects in the context would be negatives.
    """
    words = split_words(post.text)
    if not words:
        return []
    word_tokens = [tokenizer.encode_word(word.form) for word in words]
    prefix = [tokenizer.bos_token_id, *(tokenizer.encode_word(domain) if domain else ())]
    aspects = _SpanIndex(post.aspects or [], words)
    implicit_aspects = _SpanIndex(post.implicit_aspects or [], words)
    examples = []
    for window, core in _split_windows([len(tokens) for tokens in word_tokens]):
        input_ids, word_ids = [*prefix], [-1] * len(prefix)
        for word_id, tokens in enumerate(word_tokens[window.start : window.stop]):
            input_ids += tokens
            word_ids += [word_id] * len(tokens)
        target_range = window if with_context_targets else core
        example = Example(
            post,
            words[window.start : window.stop],
            [*input_ids, tokenizer.eos_token_id],
            [*word_ids, -1],
            range(core.start - window.start, core.stop - window.start),
            aspects.build_targets(target_range, window),
            image,
        )
        if post.implicit_aspects is not None:
            example.implicit_targets = implicit_aspects.build_targets(target_range, window)
        examples.append(example)
    return examples


class _SpanIndex:
    """Maps a post's spans, sorted by `start`, from characters to words."""

    def __init__(self, spans: Sequence[Span], words: Sequence[Word]) -> None:
        self._spans = spans
        self._starts = [word.start for word in words] if spans else []
        self._ends = [word.end for word in words] if spans else []
        self._firsts = [self._find_words(span)[0] for span in spans]

    def build_targets(self, target_range: range, window: range) -> list[Target]:
        """The spans that start in `target_range`, with word indices relative to `window`."""
        low = bisect_left(self._firsts, target_range.start)
        high = bisect_left(self._firsts, target_range.stop)
        return [self._build_target(span, window) for span in self._spans[low:high]]

    def _find_words(self, span: Span) -> tuple[int, int]:
        """The words that `span` touches; for a span on a link or a space, the next word."""
        first = min(bisect_right(self._ends, span.start), len(self._starts) - 1)
        return first, max(first, bisect_left(self._starts, span.end) - 1)

    def _build_target(self, span: Span, window: range) -> Target:
        first, last = self._find_words(span)
        target = Target(first - window.start, min(last, window[-1]) - window.start)
        probabilities = span.probabilities if isinstance(span, Aspect) else None
        target.polarity = _build_distribution(span.polarity, probabilities)
        if isinstance(span, Aspect | ImplicitAspect):
            target.category = span.category
        if isinstance(span, Aspect):
            target.boxes, target.aspect_type = span.all_boxes, span.aspect_type
            target.pictured = True if span.box else span.pictured
            if span.opinions is not None:
                target.opinions = [
                    self._build_target(opinion, window)
                    for opinion in span.opinions
                    if self._find_words(opinion)[0] in window
                ]
        return target


def _build_distribution(
    polarity: Polarity | None, probabilities: dict[Polarity, float] | None
) -> Distribution | None:
    if not polarity:
        return None
    # A teacher's probabilities carry more than its label, unless a person changed the label.
    if probabilities and probabilities.get(polarity, 0) == max(probabilities.values()) > 0:
        total = sum(probabilities.values())
        return tuple(probabilities.get(name, 0) / total for name in POLARITIES)
    return tuple(float(name == polarity) for name in POLARITIES)


def _split_windows(token_counts: list[int]) -> Iterator[tuple[range, range]]:
    """Ranges of words: each window, and its core."""
    offsets = [0, *accumulate(token_counts)]
    start = 0
    while start < len(token_counts):
        left = bisect_left(offsets, offsets[start] - CONTEXT_TOKEN_COUNT)
        right = bisect_right(offsets, offsets[left] + WINDOW_TOKEN_COUNT) - 1
        stop = right
        if right < len(token_counts):
            stop = bisect_right(offsets, offsets[right] - CONTEXT_TOKEN_COUNT) - 1
        yield range(left, right), range(start, stop)
        start = stop
