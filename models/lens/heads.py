"""Lens's text heads.

B examples, W words, A aspects, L span lengths, K classes, H the encoder's hidden size.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from aspectlens.models.base import masked_softmax
from aspectlens.models.collator import Spans, to_device
from aspectlens.models.lens.decoding import MAX_SPAN_LENGTH

MLP_SIZE = 256
KEY_SIZE = 128
ATTENTION_HEAD_COUNT = 4
MAX_POLARITY_DISTANCE = 16  # Words further from the aspect share one position parameter.
MAX_OPINION_DISTANCE = 32

SpanLabel = tuple[int, int, Sequence[int]]  # First word, last word, and the allowed classes.


def build_mlp(input_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Dropout(0.1),
        nn.Linear(input_size, MLP_SIZE),
        nn.GELU(),
        nn.Linear(MLP_SIZE, output_size),
    )


class PolarityHead(nn.Module):
    """An aspect's polarity, from its own words and the words that it attends to."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.query = nn.Linear(hidden_size, KEY_SIZE)
        self.key = nn.Linear(hidden_size, KEY_SIZE, bias=False)
        distances = torch.arange(-MAX_POLARITY_DISTANCE, MAX_POLARITY_DISTANCE + 1)
        self.nearness = nn.Parameter(-0.1 * distances.abs())  # The position bias; a stored name.
        self.classify = build_mlp(2 * hidden_size, 3)

    def forward(
        self, hidden_states: Tensor, word_mask: Tensor, spans: Spans
    ) -> tuple[Tensor, Tensor]:
        """Logits (A, 3) and word weights (A, W)."""
        aspect = spans.pool_mean(hidden_states)
        keys = spans.select_examples(self.key(hidden_states))
        scores = (keys @ self.query(aspect)[..., None])[..., 0] / KEY_SIZE**0.5
        positions = _index_distances(spans, hidden_states, MAX_POLARITY_DISTANCE)
        position_bias = nn.functional.embedding(positions, self.nearness[:, None])[..., 0]
        weights = masked_softmax(scores + position_bias, spans.select_examples(word_mask))
        context = (weights[:, None] @ spans.select_examples(hidden_states))[:, 0]
        return self.classify(torch.cat([aspect, context], -1)), weights


class SpanScorer(nn.Module):
    """Classifies every span of up to L words. Class 0 is "no span"."""

    def __init__(self, hidden_size: int, scorer_size: int, class_count: int) -> None:
        super().__init__()
        self.scorer_size = scorer_size
        self.dropout = nn.Dropout(0.1)
        self.start = nn.Linear(hidden_size, scorer_size)
        self.end = nn.Linear(hidden_size, scorer_size, bias=False)
        self.lengths = nn.Parameter(torch.zeros(MAX_SPAN_LENGTH, scorer_size))
        self.classify = nn.Linear(scorer_size, 1 + class_count)
        with torch.no_grad():
            self.classify.bias[0] = 6.0  # The prior: a few of W * L candidates are spans.

    def forward(self, hidden_states: Tensor) -> Tensor:
        """(N, W, H) to logits (N, W, L, 1 + K), indexed by first word and length minus one."""
        hidden_states = self.dropout(hidden_states)
        row_count, word_count = hidden_states.shape[0], hidden_states.shape[1]
        first = torch.arange(word_count, device=hidden_states.device)
        last = first[:, None] + torch.arange(MAX_SPAN_LENGTH, device=first.device)
        ends = self.end(hidden_states).index_select(1, last.clamp(max=word_count - 1).flatten())
        ends = ends.reshape(row_count, word_count, MAX_SPAN_LENGTH, self.scorer_size)
        starts = self.start(hidden_states)[:, :, None]
        return self.classify((starts + ends + self.lengths.to(ends.dtype)).relu())


def compute_span_loss(
    logits: Tensor, labels: Sequence[Sequence[SpanLabel] | None], word_counts: Sequence[int]
) -> Tensor:
    """The summed negative log-probability of the allowed classes. A None row gives no loss."""
    allowed = np.ones(logits.shape, dtype=bool)
    last = np.arange(logits.shape[1])[:, None] + np.arange(MAX_SPAN_LENGTH)
    is_labelled = np.array([row is not None for row in labels], dtype=bool)
    lengths = np.array(word_counts, dtype=np.int64) * is_labelled
    allowed[..., 1:] = (last >= lengths[:, None, None])[..., None]
    for index, row in enumerate(labels):
        for first_word, last_word, classes in row or ():
            if last_word - first_word < MAX_SPAN_LENGTH:
                candidate = allowed[index, first_word, last_word - first_word]
                candidate[:] = False
                candidate[list(classes)] = True
    logits = logits.float()
    allowed_logits = logits.masked_fill(~to_device(allowed, logits.device), -1e4)
    return (logits.logsumexp(-1) - allowed_logits.logsumexp(-1)).sum()


class OpinionHead(nn.Module):
    """An aspect's opinion spans: one transformer layer over words conditioned on the aspect."""

    def __init__(self, hidden_size: int, size: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.1)
        self.word = nn.Linear(hidden_size, size)
        self.aspect = nn.Linear(hidden_size, size)
        self.positions = nn.Embedding(2 * MAX_OPINION_DISTANCE + 1, size)
        nn.init.normal_(self.positions.weight, std=0.3)
        self.attention_norm = nn.LayerNorm(size)
        self.query_key_value = nn.Linear(size, 3 * size)
        self.attention_output = nn.Linear(size, size)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size)
        )
        self.output_norm = nn.LayerNorm(size)
        self.scorer = SpanScorer(size, size // 2, 3)
        self.head_size = size // ATTENTION_HEAD_COUNT

    def forward(self, hidden_states: Tensor, word_mask: Tensor, spans: Spans) -> Tensor:
        """Logits (A, W, L, 4): no opinion, then the polarities."""
        hidden_states = self.dropout(hidden_states)
        states = (
            spans.select_examples(self.word(hidden_states))
            + self.aspect(spans.pool_mean(hidden_states))[:, None]
            + self.positions(_index_distances(spans, hidden_states, MAX_OPINION_DISTANCE))
        )  # (A, W, size)
        projected = self.query_key_value(self.attention_norm(states))
        count = ATTENTION_HEAD_COUNT
        shape = (states.shape[0], states.shape[1], 3 * count, self.head_size)
        query, key, value = projected.reshape(shape).transpose(1, 2).split(count, 1)
        scores = query @ key.transpose(2, 3) / self.head_size**0.5  # (A, heads, W, W)
        weights = masked_softmax(scores, spans.select_examples(word_mask)[:, None, None])
        states = states + self.attention_output((weights @ value).transpose(1, 2).flatten(2))
        states = states + self.dropout(self.feed_forward(states))
        return self.scorer(self.output_norm(states))


class ComplaintHead(nn.Module):
    """Whether a window has any negative finding. Whole-post labels can train it."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.1)
        self.word = nn.Linear(hidden_size, 2)  # Each word's attention score and its logit.

    def forward(self, hidden_states: Tensor, word_mask: Tensor) -> Tensor:
        """(B, W, H) to logits (B,)."""
        scores, logits = self.word(self.dropout(hidden_states)).float().unbind(-1)
        return (masked_softmax(scores, word_mask) * logits).sum(-1)


class CategoryHead(nn.Module):
    """Category logits for each word. A span's logits are the mean over its words."""

    def __init__(self, hidden_size: int, category_count: int) -> None:
        super().__init__()
        self.classify = build_mlp(2 * hidden_size, 1 + category_count)

    def forward(self, hidden_states: Tensor, word_mask: Tensor) -> Tensor:
        """(B, W, H) to (B, W, 1 + categories). Class 0 is "no category"."""
        mask = word_mask[..., None].to(hidden_states.dtype)
        sentence = (hidden_states * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True)
        return self.classify(torch.cat([hidden_states, sentence.expand_as(hidden_states)], -1))


def _index_distances(spans: Spans, hidden_states: Tensor, limit: int) -> Tensor:
    """(A, W): each word's signed distance to the span, as an index from 0 to 2 * `limit`."""
    return spans.compute_distances(hidden_states.shape[1]).clamp(-limit, limit) + limit
