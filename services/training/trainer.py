"""The optimisation loop: warm-up and decay, weight averaging, early stopping and resuming."""

import math
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from aspectlens.annotations.errors import UserError
from aspectlens.models.base import AspectModel, get_training_autocast
from aspectlens.models.collator import Batch
from aspectlens.models.features import Example
from aspectlens.services.training.dev_set import DevSet
from aspectlens.services.training.settings import TrainProgress, TrainSettings
from aspectlens.services.training.state import Parameters, RunState

WARM_UP_RATIO = 0.08
AVERAGING_RATIO = 0.1  # The moving average of the weights spans about this ratio of the steps.
BATCHES_PER_BUCKET = 40  # Examples are sorted by length within buckets of this many batches.
NEW_HEAD_RATE_FACTOR = 4  # For a randomly initialised head on a fine-tuned model.


class Trainer:
    """`settings` must have its epochs, batch size and learning rates set."""

    def __init__(
        self,
        model: AspectModel,
        examples: Sequence[Example],
        settings: TrainSettings,
        accelerator: Accelerator,
        rehearsal_examples: Sequence[Example] = (),
        new_parameter_names: Collection[str] = (),
    ) -> None:
        self.model, self.examples, self.settings = model, examples, settings
        self.accelerator, self.rehearsal_examples = accelerator, rehearsal_examples
        self.epochs, self.batch_size = settings.epochs or 1, settings.batch_size or 1
        self.epoch_size = min(settings.epoch_size or len(examples), len(examples))
        self.rehearsal_count = self._compute_rehearsal_count()
        self.steps_per_epoch = math.ceil((self.epoch_size + self.rehearsal_count) / self.batch_size)
        self.total_steps = self.epochs * self.steps_per_epoch
        self.parameters = model.get_trainable_parameters()
        groups = self._group_parameters(new_parameter_names)
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        self.distributed_model = accelerator.prepare_model(model)

    def run(
        self,
        dev_set: DevSet | None,
        state: RunState,
        state_path: Path | None,
        on_progress: Callable[[TrainProgress], None],
    ) -> None:
        """Train, and leave the model with the averaged weights of its best epoch."""
        state.average_weights, state.best_weights = (_clone(self.parameters) for _ in range(2))
        if state_path:
            state.restore(state_path, self.parameters, self.optimizer)
        start_time, first_step = time.monotonic(), state.epoch * self.steps_per_epoch

        def report_progress(step: int, loss: float, dev_score: float | None = None) -> None:
            step_seconds = (time.monotonic() - start_time) / (step - first_step)
            remaining_seconds = step_seconds * (self.total_steps - step)
            epoch = math.ceil(step / self.steps_per_epoch)
            on_progress(
                TrainProgress(step, self.total_steps, epoch, loss, remaining_seconds, dev_score)
            )

        while state.epoch < self.epochs and not self._should_stop_early(state):
            self.distributed_model.train()
            step, loss = state.epoch * self.steps_per_epoch, 0.0
            for examples in self._iter_batches(state.epoch):
                step += 1
                loss = self._run_step(examples, step, state)
                report_progress(step, loss)
            state.epoch += 1
            self.model.eval()
            if dev_set:
                with _use_weights(self.parameters, state.average_weights):
                    score = torch.tensor(dev_set.score(self.model), device=self.model.device)
                # All processes use the same score, so that they stop together.
                state.dev_scores.append(round(self.accelerator.reduce(score, "mean").item(), 2))
                report_progress(step, loss, state.dev_scores[-1])
            if not dev_set or state.dev_scores[-1] >= max(state.dev_scores):
                state.best_epoch = state.epoch
                _copy_weights(state.average_weights, state.best_weights)
            if state_path and self.accelerator.is_main_process:
                state.save(state_path, self.parameters, self.optimizer)
        _copy_weights(state.best_weights, self.parameters)
        self.model.eval()

    def _compute_rehearsal_count(self) -> int:
        if not self.rehearsal_examples:
            return 0
        train_length, rehearsal_length = (
            mean(len(example.input_ids) for example in examples)
            for examples in (self.examples, self.rehearsal_examples)
        )
        count = self.settings.rehearsal_ratio * self.epoch_size * train_length / rehearsal_length
        return min(round(count), len(self.rehearsal_examples))

    def _group_parameters(self, new_parameter_names: Collection[str]) -> list[dict[str, Any]]:
        head_rate = self.settings.head_learning_rate or 0.0
        rates = (self.settings.encoder_learning_rate, head_rate, NEW_HEAD_RATE_FACTOR * head_rate)
        groups: list[dict[str, Any]] = [{"params": [], "peak_lr": rate} for rate in rates]
        encoder, heads, new_heads = groups
        for name, parameter in self.parameters.items():
            head_group = new_heads if name in new_parameter_names else heads
            (encoder if name.startswith("encoder.") else head_group)["params"].append(parameter)
        return groups

    def _should_stop_early(self, state: RunState) -> bool:
        return state.epoch - state.best_epoch >= self.settings.early_stopping_epochs

    def _iter_batches(self, epoch: int) -> Iterator[list[Example]]:
        """This process's shard of each batch. Similar lengths share a batch, to reduce padding."""
        seed = self.settings.seed * 10_007 + epoch
        torch.manual_seed(seed * 101 + self.accelerator.process_index)
        rng = random.Random(seed)
        sample = rng.sample(self.examples, self.epoch_size)
        sample += rng.sample(self.rehearsal_examples, self.rehearsal_count)
        batches = []
        for start in range(0, len(sample), bucket_size := self.batch_size * BATCHES_PER_BUCKET):
            bucket = sorted(
                sample[start : start + bucket_size],
                # A batch without images skips the image layers.
                key=lambda x: (bool(x.image), len(x.input_ids) * rng.uniform(0.85, 1.15)),
            )
            offsets = range(0, len(bucket), self.batch_size)
            batches += [bucket[offset : offset + self.batch_size] for offset in offsets]
        rng.shuffle(batches)
        for batch in batches:
            yield batch[self.accelerator.process_index :: self.accelerator.num_processes] or batch

    def _run_step(self, examples: list[Example], step: int, state: RunState) -> float:
        warm_up_steps = max(WARM_UP_RATIO * self.total_steps, 1)
        decay = (self.total_steps - step + 1) / (self.total_steps - warm_up_steps + 1)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * min(step / warm_up_steps, decay)
        with get_training_autocast(self.model.device):
            loss = self.distributed_model(Batch.collate(examples, self.model.device))
        if loss.requires_grad:  # With `parameter_prefix`, a batch may reach no trained parameter.
            loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters.values(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        with torch.no_grad():
            weight = 1 / max(min(step / 2, AVERAGING_RATIO * self.total_steps), 1)
            averages = list(state.average_weights.values())
            torch._foreach_lerp_(averages, [*self.parameters.values()], weight)
        if not math.isfinite(loss_value := loss.item()):
            message = f"Training diverged: the loss is {loss_value}. Lower the learning rate."
            raise UserError(message, "training_diverged")
        return loss_value


def _clone(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in weights.items()}


@torch.no_grad()
def _copy_weights(source: Mapping[str, Tensor], destination: Mapping[str, Tensor]) -> None:
    for name, tensor in destination.items():
        tensor.copy_(source[name])


@contextmanager
def _use_weights(parameters: Parameters, weights: Mapping[str, Tensor]) -> Iterator[None]:
    original = _clone(parameters)
    _copy_weights(weights, parameters)
    yield
    _copy_weights(original, parameters)
