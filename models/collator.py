"""Examples as padded tensors. B examples, T tokens, W words, A targets, H hidden size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from aspectlens.models.features import BEGIN, INSIDE, Example


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """A copy that does not wait for the kernels already queued on a GPU."""
    return torch.from_numpy(values).to(device, non_blocking=device.type == "cuda")


def pad_arrays(rows: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Stack arrays of different lengths, padded with zeros."""
    padded = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for padded_row, row in zip(padded, rows, strict=True):
        padded_row[: len(row)] = row
    return to_device(padded, device)


@dataclass
class Spans:
    """The spans of a whole batch, flattened."""

    example_index: Tensor  # (A,)
    first: Tensor  # (A,)
    last: Tensor  # (A,)

    @classmethod
    def from_ranges(cls, spans: Sequence[Sequence[tuple[int, int]]], device: torch.device) -> Self:
        rows = [(index, *span) for index, ranges in enumerate(spans) for span in ranges]
        return cls(*to_device(np.array(rows, dtype=np.int64), device).reshape(-1, 3).unbind(1))

    def select_examples(self, values: Tensor) -> Tensor:
        """(B, ...) to (A, ...): the row of each span's example."""
        return values.index_select(0, self.example_index)

    def compute_distances(self, word_count: int) -> Tensor:
        """(A, W): negative before the span, 0 inside it, positive after."""
        position = torch.arange(word_count, device=self.first.device)
        before = (position - self.first[:, None]).clamp(max=0)
        return before + (position - self.last[:, None]).clamp(min=0)

    def pool_mean(self, hidden_states: Tensor) -> Tensor:
        """(B, W, H) to (A, H)."""
        inside = (self.compute_distances(hidden_states.shape[1]) == 0).to(hidden_states.dtype)
        total = (inside[:, None] @ self.select_examples(hidden_states))[:, 0]
        return total / inside.sum(1, keepdim=True)


@dataclass
class Batch:
    examples: Sequence[Example]
    input_ids: Tensor  # (B, T)
    attention_mask: Tensor  # (B, T)
    pooling: Tensor  # (B, W, T) averages tokens into words
    word_mask: Tensor  # (B, W)
    tags: Tensor  # (B, W) outside, begin, inside
    complete: Tensor  # (B,) only these examples give a span loss
    spans: Spans  # the examples' targets
    polarity: Tensor  # (A, 3) probabilities; all 0 where the polarity is unknown

    @classmethod
    def collate(cls, examples: Sequence[Example], device: torch.device) -> Self:
        token_counts = np.array([len(example.input_ids) for example in examples])
        word_counts = np.array([len(example.words) for example in examples])
        batch_size, max_tokens, max_words = len(examples), token_counts.max(), word_counts.max()
        input_ids = np.zeros((batch_size, max_tokens), dtype=np.int64)
        word_ids = np.full((batch_size, max_tokens), -1, dtype=np.int64)
        tags = np.zeros((batch_size, max_words), dtype=np.int64)
        for row, example in enumerate(examples):
            input_ids[row, : token_counts[row]] = example.input_ids
            word_ids[row, : token_counts[row]] = example.word_ids
            for target in example.targets:
                tags[row, target.first : target.last + 1] = INSIDE
                tags[row, target.first] = BEGIN
        word_indices = torch.arange(int(max_words), device=device)
        in_word = to_device(word_ids, device)[:, None] == word_indices[:, None]
        polarity = [t.polarity or (0, 0, 0) for example in examples for t in example.targets]
        ranges = [[(t.first, t.last) for t in example.targets] for example in examples]
        return cls(
            examples,
            to_device(input_ids, device),
            to_device(np.arange(max_tokens) < token_counts[:, None], device),
            in_word / in_word.sum(-1, keepdim=True).clamp(min=1),
            to_device(np.arange(max_words) < word_counts[:, None], device),
            to_device(tags, device),
            to_device(np.array([example.post.complete for example in examples]), device),
            Spans.from_ranges(ranges, device),
            to_device(np.array(polarity, dtype=np.float32).reshape(-1, 3), device),
        )

    def compute_polarity_loss(self, logits: Tensor) -> Tensor:
        """The mean cross-entropy of (A, 3) logits over the targets whose polarity is known."""
        total = -(self.polarity * logits.float().log_softmax(-1)).sum()
        return total / self.polarity.sum().clamp(min=1)
