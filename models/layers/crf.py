"""pytorch-crf with tag constraints. Marginals come from `CrfDecoder`."""

import torch
import torchcrf
from torch import Tensor

from aspectlens.models.features import INSIDE, OUTSIDE

_FORBIDDEN = -10_000.0


class CRF(torchcrf.CRF):
    """Always in float32. With `bio`, no I comes first or after O."""

    def __init__(self, tags: int = 3, *, bio: bool = True) -> None:
        super().__init__(tags, batch_first=True)
        self.bio = bio
        self._apply_constraints()

    def compute_loss(
        self, emissions: Tensor, tags: Tensor, word_mask: Tensor, example_mask: Tensor
    ) -> Tensor:
        """Mean negative log-likelihood of the examples in `example_mask` (B,)."""
        allowed = tags[..., None] == torch.arange(self.num_tags, device=tags.device)
        return (
            self.compute_nll(emissions, allowed, word_mask) * example_mask
        ).sum() / example_mask.sum().clamp(min=1)

    def compute_nll(self, emissions: Tensor, allowed: Tensor, word_mask: Tensor) -> Tensor:
        """(B,): minus the log probability that each word has an `allowed` (B, W, K) tag."""
        self._apply_constraints()
        emissions = emissions.float()
        both = torch.cat([emissions, emissions.masked_fill(~allowed, _FORBIDDEN)])
        all_paths, allowed_paths = self._compute_log_partition(both, word_mask.repeat(2, 1)).chunk(
            2
        )
        return all_paths - allowed_paths

    def _compute_log_partition(self, emissions: Tensor, word_mask: Tensor) -> Tensor:
        """The log of the sum over all paths.

        Adjacent transition matrices are multiplied pairwise, in log2(W) rounds. The library's loop
        launches more GPU kernels than the whole encoder does.
        """
        batch_size, word_count, tags = emissions.shape
        identity = (1 - torch.eye(tags, device=emissions.device)) * _FORBIDDEN
        first = (self.start_transitions + emissions[:, :1, None]).expand(-1, -1, tags, -1)
        later = (self.transitions + emissions[:, 1:, None]).where(
            word_mask[:, 1:, None, None], identity
        )
        padding = identity.expand(
            batch_size, 2 ** (word_count - 1).bit_length() - word_count, -1, -1
        )
        steps = torch.cat([first, later, padding], 1)  # (B, a power of two, from, to)
        while steps.shape[1] > 1:
            left, right = steps.unflatten(1, (-1, 2)).unbind(2)
            steps = (left[..., None] + right[:, :, None]).logsumexp(3)
        return (steps[:, 0, 0] + self.end_transitions).logsumexp(1)

    def get_transition_table(self) -> Tensor:
        """The (K + 2, K) table that `CrfDecoder` takes."""
        ends = torch.stack([self.start_transitions, self.end_transitions])
        return torch.cat([self.transitions, ends])

    def _apply_constraints(self) -> None:
        """Reset the two forbidden transitions, which weight decay would otherwise shrink."""
        if self.bio:
            self.transitions.data[OUTSIDE, INSIDE] = _FORBIDDEN
            self.start_transitions.data[INSIDE] = _FORBIDDEN
