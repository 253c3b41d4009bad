"""Att-Inter-MT: two taggers, of aspects and of polarity, that attend to each other's features.

B examples, W words. Module attributes are stored tensor names.
"""

import numpy as np
import torch
from torch import Tensor, nn

from aspectlens.annotations.schema import POLARITIES, Explanation
from aspectlens.models.base import AspectModel, LearningRates, to_numpy
from aspectlens.models.collator import Batch, pad_arrays
from aspectlens.models.explanations import build_table_explanation, build_word_explanation
from aspectlens.models.features import Example
from aspectlens.models.layers.attention import MultiHeadAttention, ResidualNorm
from aspectlens.models.layers.crf import CRF
from aspectlens.models.layers.crf_decoder import BEGIN, OUTSIDE, CrfDecoder
from aspectlens.models.layers.sequence import BiLSTM, SequenceConvolution, build_projection
from aspectlens.models.layers.word_encoder import PaperConfig, WordEncoder
from aspectlens.models.outputs import PredictOptions, SpanPrediction, WindowPrediction

HIDDEN_SIZE = 256
LSTM_SIZE = 200
CHANNEL_COUNT = 100
KERNEL_SIZES = (2, 3, 4, 5)
DROPOUT = 0.5
POLARITY_TAG_COUNT = 1 + len(POLARITIES)  # OUTSIDE comes first.


class AttInterMTConfig(PaperConfig):
    interaction: bool = True


class TaskLayers(nn.Module):
    """The layers of one task."""

    def __init__(self, crf: CRF, interaction: bool) -> None:
        super().__init__()
        self.lstms = nn.ModuleList([BiLSTM(HIDDEN_SIZE, LSTM_SIZE), BiLSTM(LSTM_SIZE, LSTM_SIZE)])
        joined_size = LSTM_SIZE + CHANNEL_COUNT * len(KERNEL_SIZES)
        self.join = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(joined_size, HIDDEN_SIZE))
        self.filter, self.after_filter = MultiHeadAttention(HIDDEN_SIZE), ResidualNorm(HIDDEN_SIZE)
        if interaction:
            self.ask, self.after_asking = MultiHeadAttention(HIDDEN_SIZE), ResidualNorm(HIDDEN_SIZE)
        self.emit = nn.Linear(HIDDEN_SIZE, crf.num_tags)
        self.crf = crf

    def encode(self, words: Tensor, shared: Tensor, word_mask: Tensor) -> Tensor:
        """The task's BiLSTM states joined with `shared`, and filtered by self-attention."""
        for lstm in self.lstms:
            words = lstm(words, word_mask)
        joined = self.join(torch.cat([words, shared], -1))
        return self.after_filter(joined, self.filter(joined, joined, word_mask)[0])

    def attend_across_tasks(
        self, features: Tensor, queries: Tensor, word_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`queries` are the other task's features."""
        attended, weights = self.ask(queries, features, word_mask)
        return self.after_asking(features, attended), weights


class AttInterMT(AspectModel):
    config_class = AttInterMTConfig
    learning_rates = LearningRates(encoder=5e-4)
    config: AttInterMTConfig

    def __init__(self, backbone: str, config: AttInterMTConfig) -> None:
        super().__init__(backbone, config)
        self.encoder = WordEncoder(backbone, config)
        self.project = build_projection(self.encoder.hidden_size, HIDDEN_SIZE)
        self.convolutions = nn.ModuleList(
            SequenceConvolution(CHANNEL_COUNT if depth else HIDDEN_SIZE, CHANNEL_COUNT, kernel_size)
            for depth, kernel_size in enumerate(KERNEL_SIZES)
        )
        self.aspect = TaskLayers(CRF(), config.interaction)
        self.polarity = TaskLayers(CRF(POLARITY_TAG_COUNT, bio=False), config.interaction)

    def compute_emissions(self, batch: Batch) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Scores of aspect tags (B, W, 3) and polarity tags (B, W, 4), and cross-task weights."""
        word_mask = batch.word_mask
        layers = [self.project(self.encoder.encode_words(batch))]
        for convolution in self.convolutions:
            layers.append(convolution(layers[-1] * word_mask[..., None]).relu())
        shared = torch.cat(layers[1:], -1)
        aspect = self.aspect.encode(layers[0], shared, word_mask)
        polarity = self.polarity.encode(layers[0], shared, word_mask)
        attention_maps = []
        if self.config.interaction:
            (aspect, aspect_map), (polarity, polarity_map) = (
                self.aspect.attend_across_tasks(aspect, polarity, word_mask),
                self.polarity.attend_across_tasks(polarity, aspect, word_mask),
            )
            attention_maps = [aspect_map, polarity_map]
        return self.aspect.emit(aspect), self.polarity.emit(polarity), attention_maps

    def forward(self, batch: Batch) -> Tensor:
        allowed = pad_arrays([_build_allowed_polarity_tags(x) for x in batch.examples], self.device)
        aspect, polarity, _ = self.compute_emissions(batch)
        span_loss = self.aspect.crf.compute_loss(
            aspect, batch.tags, batch.word_mask, batch.complete
        )
        return span_loss + self.polarity.crf.compute_nll(polarity, allowed, batch.word_mask).mean()

    def predict_batch(self, batch: Batch, options: PredictOptions) -> list[WindowPrediction]:
        *emissions, attention_maps = self.compute_emissions(batch)
        scores = [to_numpy(task_emissions) for task_emissions in emissions]
        transitions = [
            to_numpy(task.crf.get_transition_table()) for task in (self.aspect, self.polarity)
        ]
        predictions = []
        for row, example in enumerate(batch.examples):
            word_count = len(example.words)
            aspect, polarity = (
                CrfDecoder(scores[task][row, :word_count], transitions[task]) for task in (0, 1)
            )
            given = [(target.first, target.last, 1.0) for target in example.targets]
            # The two CRFs may disagree. The first gives spans; the second's marginals, polarity.
            marginals = polarity.compute_marginals()[:, OUTSIDE + 1 :] + 1e-300
            prediction = WindowPrediction(
                [
                    SpanPrediction(
                        first, last, np.log(marginals[first : last + 1].sum(0)), probability
                    )
                    for first, last, probability in (
                        given if options.given else aspect.decode_spans()
                    )
                ]
            )
            if options.explain:
                prediction.explanations.append(_explain_tags(example, aspect, polarity))
                if attention_maps:
                    _explain_interaction(
                        prediction, example, [to_numpy(weights[row]) for weights in attention_maps]
                    )
            predictions.append(prediction)
        return predictions


def _build_allowed_polarity_tags(example: Example) -> np.ndarray:
    """(W, POLARITY_TAG_COUNT). Where a label is unknown, every possible tag is allowed."""
    allowed = np.full((len(example.words), POLARITY_TAG_COUNT), not example.post.complete)
    allowed[:, OUTSIDE] = True
    for target in example.targets:
        probabilities = np.array(target.polarity or (1, 1, 1))
        allowed[target.first : target.last + 1] = [False, *(probabilities == probabilities.max())]
    return allowed


def _explain_tags(example: Example, aspect: CrfDecoder, polarity: CrfDecoder) -> Explanation:
    tags = zip(example.word_texts, aspect.decode_tags(), polarity.decode_tags(), strict=True)
    disputed = [word for word, first, second in tags if (first == OUTSIDE) != (second == OUTSIDE)]
    return build_table_explanation(
        "matrix",
        "Both tag rows",
        np.hstack(
            [aspect.compute_marginals()[:, BEGIN:], polarity.compute_marginals()[:, OUTSIDE + 1 :]]
        ).T,
        ["begin", "inside", *POLARITIES],
        example.word_texts,
        f"The rows disagree on: {', '.join(disputed)}." if disputed else "The rows agree.",
    )


def _explain_interaction(
    prediction: WindowPrediction, example: Example, attention_maps: list[np.ndarray]
) -> None:
    names = ("Polarity task asks the aspect task", "Aspect task asks the polarity task")
    for span in prediction.spans:
        rows = [weights[span.first : span.last + 1].mean(0) for weights in attention_maps]
        span.explanations.append(
            build_word_explanation(
                "Cross-task attention", example.word_texts, dict(zip(names, rows, strict=True))
            )
        )
