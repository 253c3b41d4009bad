"""The base class of the systems that classify given spans, with one example for each target."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from torch import Tensor

from aspectlens.models.base import AspectModel, to_numpy
from aspectlens.models.collator import Batch
from aspectlens.models.features import Example, Target
from aspectlens.models.outputs import PredictOptions, SpanPrediction, WindowPrediction
from aspectlens.models.tokenization import load_tokenizer


class TargetClassifier(AspectModel):
    """Subclasses define `compute_loss` and `classify_polarity`, on single-target examples."""

    def compute_loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def classify_polarity(self, batch: Batch, options: PredictOptions) -> list[SpanPrediction]:
        raise NotImplementedError

    def build_target_example(self, example: Example, target: Target) -> Example:
        return replace(example, targets=[target])

    def forward(self, batch: Batch) -> Tensor:
        if examples := self._split_by_target(batch.examples):
            return self.compute_loss(Batch.collate(examples, self.device))
        # The batch has no targets, but every process of a distributed run must give a gradient.
        return 0 * next(iter(self.get_trainable_parameters().values())).sum()

    def predict_batch(self, batch: Batch, options: PredictOptions) -> list[WindowPrediction]:
        return [WindowPrediction([span]) for span in self.classify_polarity(batch, options)]

    def predict(
        self, examples: Sequence[Example], options: PredictOptions
    ) -> list[WindowPrediction]:
        predictions = super().predict(self._split_by_target(examples), options)
        spans = (prediction.spans[0] for prediction in predictions)
        return [WindowPrediction(list(islice(spans, len(example.targets)))) for example in examples]

    def build_target_ids(self, example: Example) -> list[int]:
        """The token ids of the example's target as a separate sequence."""
        return self.add_special_tokens(example.input_ids[get_target_token_slice(example)])

    def add_special_tokens(self, token_ids: Sequence[int]) -> list[int]:
        tokenizer = load_tokenizer(self.backbone)
        return [tokenizer.bos_token_id, *token_ids, tokenizer.eos_token_id]

    def _split_by_target(self, examples: Sequence[Example]) -> list[Example]:
        return [self.build_target_example(x, target) for x in examples for target in x.targets]


def build_span_predictions(batch: Batch, logits: Tensor) -> list[SpanPrediction]:
    targets = (example.targets[0] for example in batch.examples)
    return [
        SpanPrediction(target.first, target.last, target_logits)
        for target, target_logits in zip(targets, to_numpy(logits), strict=True)
    ]


def get_target_spans(examples: Sequence[Example]) -> list[list[tuple[int, int]]]:
    return [[(target.first, target.last) for target in example.targets] for example in examples]


def get_target_token_slice(example: Example) -> slice:
    """The tokens of the example's one target."""
    (target,), word_ids = example.targets, example.word_ids
    stop = word_ids.index(target.last) + word_ids.count(target.last)
    return slice(word_ids.index(target.first), stop)
