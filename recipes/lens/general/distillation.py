"""Train `lens-small` on a CPU, from labels and from the cached states of the teacher.

Matching the teacher's state at every word gives far more signal for each text than its few spans.
"""

import random
from collections.abc import Iterator, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from aspectlens.annotations.schema import Post
from aspectlens.models.checkpoint import save_checkpoint
from aspectlens.models.collator import Batch
from aspectlens.models.config import CheckpointConfig
from aspectlens.models.features import Example, build_examples
from aspectlens.models.lens.config import LensConfig
from aspectlens.models.lens.modeling import Lens
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.model_store import SMALL_MODEL
from aspectlens.services.training.settings import TrainSettings
from recipes.lens.context import RecipeContext
from recipes.lens.general.self_training import (
    REFITTED_NAME,
    STUDENT_MIXTURE,
    TEACHER_NAME,
    run_trainer,
)
from recipes.lens.general.state_cache import StateCache
from recipes.lens.general.students import HEAD_OPTIONS, STUDENTS
from recipes.lens.general.teachers import sample_mixture

SETTINGS = TrainSettings(4, 16, 1e-3, 8e-4, early_stopping_epochs=4, epoch_size=12_000)
STATE_LOSS_WEIGHT = 10
LOWER_CASE_RATIO = 0.12
INITIALIZATION_EXAMPLE_COUNT = 400
RIDGE_PENALTY = 1.0


class StateMatchingLens(Lens):
    """A Lens whose states are also projected onto those of `teacher`."""

    def __init__(self, backbone: str, config: LensConfig, teacher: Lens) -> None:
        super().__init__(backbone, config)
        self._get_teacher_states = teacher.encoder.external_encoder
        self._teacher_size = teacher.encoder.hidden_size
        self.projection = nn.Linear(self.encoder.hidden_size, self._teacher_size, bias=False)
        # An error counts as much as it changes the inputs of the teacher's heads.
        weights = torch.cat([weight for _, weight in _iter_input_weights(teacher)]).detach()
        self._metric = torch.linalg.qr(weights, mode="r").R.T

    def train(self, mode: bool = True) -> Self:
        """So short a run underfits, and the encoder's dropout would only slow it."""
        super().train(mode).encoder.eval()
        return self

    @torch.no_grad()
    def initialize_heads(self, teacher: Lens, examples: Sequence[Example]) -> None:
        """Fit the projection by least squares, and compose the teacher's heads with it."""
        batches = [Batch.collate([example], self.device) for example in examples]
        inputs = torch.cat([self.encode(batch)[0] for batch in batches]).double()
        targets = self._load_teacher_states(examples)
        gram = inputs.T @ inputs + RIDGE_PENALTY * torch.eye(inputs.shape[1])
        self.projection.weight.copy_(torch.linalg.solve(gram, inputs.T @ targets.double()).T)
        self._metric /= (targets @ self._metric).var(0).sum().sqrt()
        parameters, input_weights = (
            dict(self.named_parameters()),
            dict(_iter_input_weights(teacher)),
        )
        for name, weight in teacher.named_parameters():
            if name in input_weights:
                composed = input_weights[name] @ self.projection.weight
                parameters[name].copy_(composed.view_as(parameters[name]))
            elif name in parameters and not name.startswith("encoder."):
                parameters[name].copy_(weight)

    def compute_loss(self, batch: Batch, hidden_states: Tensor) -> Tensor:
        projected = self.projection(hidden_states[batch.word_mask])
        errors = (projected - self._load_teacher_states(batch.examples)) @ self._metric
        state_loss = errors.square().sum(1).mean()
        return super().compute_loss(batch, hidden_states) + STATE_LOSS_WEIGHT * state_loss

    def _load_teacher_states(self, examples: Sequence[Example]) -> Tensor:
        """(words of all `examples`, the teacher's hidden size)."""
        assert self._get_teacher_states
        return torch.cat(
            [
                torch.from_numpy(window.build_pooling_matrix())
                @ torch.from_numpy(self._get_teacher_states(tuple(window.input_ids))).float()
                for window in (example.cache[TEACHER_NAME] for example in examples)
            ]
        )


def distil_small_model(context: RecipeContext) -> None:
    torch.manual_seed(0)
    rng = random.Random(0)
    teacher = StateCache(context.work / TEACHER_NAME).load_lens(context.work / REFITTED_NAME)
    options = HEAD_OPTIONS | STUDENTS[SMALL_MODEL].config_overrides
    config = CheckpointConfig(system="lens", backbone=options.pop("backbone"), switches=options)
    student = StateMatchingLens(config.backbone, LensConfig(**options), teacher).eval()
    sets = {name: context.read_posts(name) for name in STUDENT_MIXTURE}
    examples = [
        example
        for post in sample_mixture(sets, STUDENT_MIXTURE, rng)
        for example in _pair_windows(post, teacher.backbone, student.backbone, rng)
    ]
    student.initialize_heads(teacher, rng.choices(examples, k=INITIALIZATION_EXAMPLE_COUNT))
    run_trainer(context, SMALL_MODEL, student, examples, SETTINGS)
    del student.projection
    config.training = {"parent": None, "posts": len(examples), "settings": SETTINGS.to_record()}
    save_checkpoint(student, config, context.work / f"{SMALL_MODEL}-text")


def _pair_windows(
    post: Post, teacher_backbone: str, student_backbone: str, rng: random.Random
) -> Iterator[Example]:
    """The teacher's windows in the student's tokens, so that both have the same words."""
    tokenizer = load_tokenizer(student_backbone)
    for window in build_examples(post, load_tokenizer(teacher_backbone), with_context_targets=True):
        words = window.words
        if rng.random() < LOWER_CASE_RATIO:
            words = [word._replace(form=word.form.lower()) for word in words]
        tokens = [
            (token_id, index)
            for index, word in enumerate(words)
            for token_id in tokenizer.encode_word(word.form)
        ]
        yield Example(
            post,
            words,
            [tokenizer.bos_token_id, *(token_id for token_id, _ in tokens), tokenizer.eos_token_id],
            [-1, *(index for _, index in tokens), -1],
            window.core_range,
            window.targets,
            implicit_targets=window.implicit_targets,
            cache={TEACHER_NAME: window},
        )


def _iter_input_weights(teacher: Lens) -> Iterator[tuple[str, Tensor]]:
    """The head weights that read hidden states, by name, with one state's size in each row."""
    size = teacher.encoder.hidden_size
    for name, weight in teacher.named_parameters():
        is_text_head = not name.startswith(("encoder.", "regions."))
        if is_text_head and weight.ndim == 2 and weight.shape[1] % size == 0:
            yield name, weight.view(-1, size)
