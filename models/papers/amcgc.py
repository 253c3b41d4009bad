"""AMCGC: a word graph and a region graph, each containing the aspect, attend to each other.

B targets, W words, K visual tokens, N nodes of either graph, H hidden size.
Module attributes are stored tensor names.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from aspectlens.models.base import LearningRates, masked_softmax, to_numpy
from aspectlens.models.collator import Batch
from aspectlens.models.explanations import build_word_explanation
from aspectlens.models.features import Example
from aspectlens.models.layers.gates import GatedMix
from aspectlens.models.layers.sequence import (
    GCN,
    BiLSTM,
    build_projection,
    masked_mean,
    normalize_states,
)
from aspectlens.models.layers.visual_tokens import VisualConfig, VisualTokenEncoder, VisualTokens
from aspectlens.models.layers.word_encoder import WordEncoder, strip_special_tokens
from aspectlens.models.outputs import PredictOptions, SpanPrediction
from aspectlens.models.papers.classifier import (
    TargetClassifier,
    build_span_predictions,
    get_target_spans,
)

HIDDEN_SIZE = 200
DISTANCE_EMBEDDING_SIZE = 30
MAX_DISTANCE = 60
DROPOUT = 0.3


class AMCGCConfig(VisualConfig):
    cross_loss: bool = True
    ortho: bool = True
    text_ortho: float = Field(0.2, ge=0)
    picture_ortho: float = Field(0.15, ge=0)
    picture_guided: bool = True
    text_guided: bool = True
    aspect_node: Literal["mean", "words"] = "mean"
    readout: Literal["aspect", "all"] = "aspect"
    branch: Literal["both", "text", "picture"] = "both"

    @model_validator(mode="after")
    def _check_branch(self) -> Self:
        if self.branch == "picture" and self.visual == "none":
            raise ValueError("branch=picture needs visual=grid or visual=words")
        return self


@dataclass
class Graph:
    nodes: Tensor  # (B, N, H)
    scores: Tensor  # (B, N, N) before softmax
    adjacency: Tensor  # (B, N, N), each row summing to 1
    node_mask: Tensor  # (B, N)
    aspect_mask: Tensor  # (B, N)

    def compute_orthogonality_loss(self) -> Tensor:
        """The batch mean of the Frobenius norm of A A' - I, over unmasked nodes."""
        identity = torch.eye(self.adjacency.shape[1], device=self.adjacency.device)
        pair_mask = self.node_mask[:, None] & self.node_mask[:, :, None]
        errors = ((self.adjacency @ self.adjacency.mT).float() - identity) * pair_mask
        return (errors.square().sum((1, 2)) + 1e-8).sqrt().mean()


class GraphEncoder(nn.Module):
    """One modality's BiLSTM, self-attention graph and two graph convolutions."""

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.lstm = BiLSTM(input_size, HIDDEN_SIZE)
        self.query = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.key = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE, bias=False)
        self.convolutions = nn.ModuleList([GCN(HIDDEN_SIZE), GCN(HIDDEN_SIZE)])

    def forward(
        self, inputs: Tensor, node_mask: Tensor, aspect_mask: Tensor, bias: Tensor | float = 0.0
    ) -> Graph:
        """The graph after its first convolution. `bias` is added to the edge scores."""
        nodes = self.lstm(inputs, node_mask)
        scores = (self.query(nodes) @ self.key(nodes).mT).float() / HIDDEN_SIZE**0.5 + bias
        adjacency = masked_softmax(scores, node_mask[:, None])
        return self.convolve(Graph(nodes, scores, adjacency, node_mask, aspect_mask), 0)

    def convolve(self, graph: Graph, layer_index: int) -> Graph:
        # Without the residual, the initially uniform edges give every aspect the same vector.
        nodes = graph.nodes + self.convolutions[layer_index](graph.adjacency, graph.nodes)
        return replace(graph, nodes=normalize_states(nodes))


class GatedCrossAttention(nn.Module):
    """Each node attends to the other graph, and a gate mixes the result into the node."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.other = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.score = nn.Parameter(torch.full((HIDDEN_SIZE,), HIDDEN_SIZE**-0.5))
        self.mix = GatedMix(HIDDEN_SIZE, elementwise=True)

    def forward(self, graph: Graph, other: Graph) -> Graph:
        scores = (self.own(graph.nodes).tanh() * self.score) @ self.other(other.nodes).tanh().mT
        attended = masked_softmax(scores, other.node_mask[:, None]) @ other.nodes
        return replace(graph, nodes=self.mix(attended, graph.nodes)[0])


@dataclass
class TextFeatures:
    """The features that do not depend on the image."""

    sentence: Graph | None
    aspect: Tensor | None  # (B, aspect nodes, the encoder's hidden size)
    aspect_mask: Tensor | None


@dataclass
class AMCGCOutput:
    logits: Tensor  # (B, 3)
    text_graph: Graph | None
    image_graph: Graph | None
    readouts: list[Tensor]  # (B, H) of each graph
    visual_weights: Tensor | None  # (B, K + 1) the aspect's edges to visual tokens, summing to 1


class AMCGC(TargetClassifier):
    config_class = AMCGCConfig
    learning_rates = LearningRates(encoder=5e-4)
    config: AMCGCConfig

    def __init__(self, backbone: str, config: AMCGCConfig) -> None:
        super().__init__(backbone, config)
        self.encoder = WordEncoder(backbone, config)
        self.has_text_graph = config.branch != "picture"
        has_image_graph = config.branch != "text" and config.visual != "none"
        self.visual = VisualTokenEncoder(backbone, config) if has_image_graph else None
        if self.has_text_graph:
            self.project_words = build_projection(self.encoder.hidden_size, HIDDEN_SIZE, DROPOUT)
            self.distances = nn.Embedding(MAX_DISTANCE + 1, DISTANCE_EMBEDDING_SIZE)
            self.text = GraphEncoder(HIDDEN_SIZE + DISTANCE_EMBEDDING_SIZE)
        if self.visual:
            self.project_slots = build_projection(self.visual.hidden_size, HIDDEN_SIZE)
            self.project_aspect = build_projection(self.encoder.hidden_size, HIDDEN_SIZE, DROPOUT)
            self.positions = nn.Parameter(
                0.1 * torch.randn(self.visual.max_tokens + 1, HIDDEN_SIZE)
            )
            self.picture = GraphEncoder(HIDDEN_SIZE)
        has_both = self.has_text_graph and has_image_graph
        self.picture_guided = GatedCrossAttention() if has_both and config.picture_guided else None
        self.text_guided = GatedCrossAttention() if has_both and config.text_guided else None
        readout_size = HIDDEN_SIZE * (1 + has_both)
        self.classify = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(readout_size, 3))

    def prepare(self, examples: Sequence[Example]) -> None:
        if self.visual:
            self.visual.prepare(examples, get_target_spans(examples))

    def encode_text(self, batch: Batch) -> TextFeatures:
        sentence = aspect = aspect_mask = None
        if self.has_text_graph:
            words = self.project_words(self.encoder.encode_words(batch))
            distances = batch.spans.compute_distances(words.shape[1]).abs().clamp(max=MAX_DISTANCE)
            inputs = torch.cat([words, self.distances(distances)], -1)
            sentence = self.text(inputs, batch.word_mask, distances == 0)
        if self.visual:
            sequences = [self.build_target_ids(example) for example in batch.examples]
            aspect, aspect_mask = strip_special_tokens(*self.encoder.encode_sequences(sequences))
            if self.config.aspect_node == "mean":
                aspect, aspect_mask = masked_mean(aspect, aspect_mask)[:, None], aspect_mask[:, :1]
        return TextFeatures(sentence, aspect, aspect_mask)

    def encode_image(self, batch: Batch) -> VisualTokens | None:
        return (
            self.visual(batch.examples, get_target_spans(batch.examples)) if self.visual else None
        )

    def fuse_graphs(self, text: TextFeatures, image: VisualTokens | None) -> AMCGCOutput:
        text_graph, image_graph, visual_weights = text.sentence, None, None
        if image and text.aspect is not None and text.aspect_mask is not None:
            image_graph = self._build_image_graph(image, text.aspect, text.aspect_mask)
            count = image.mask.shape[1]
            edges = masked_softmax(image_graph.scores[:, count:, :count], image.mask[:, None])
            visual_weights = masked_mean(edges, text.aspect_mask)
            if self.picture_guided:
                image_graph = self.picture_guided(image_graph, text_graph)
            image_graph = self.picture.convolve(image_graph, 1)
        if text_graph:
            if self.text_guided:
                text_graph = self.text_guided(text_graph, image_graph)
            text_graph = self.text.convolve(text_graph, 1)
        at_aspect = self.config.readout == "aspect"
        readouts = [
            masked_mean(graph.nodes, graph.aspect_mask if at_aspect else graph.node_mask)
            for graph in (text_graph, image_graph)
            if graph
        ]
        logits = self.classify(torch.cat(readouts, -1))
        return AMCGCOutput(logits, text_graph, image_graph, readouts, visual_weights)

    def compute_loss(self, batch: Batch) -> Tensor:
        output = self.fuse_graphs(self.encode_text(batch), self.encode_image(batch))
        loss, config = batch.compute_polarity_loss(output.logits), self.config
        if config.ortho and output.text_graph:
            loss = loss + config.text_ortho * output.text_graph.compute_orthogonality_loss()
        if config.ortho and output.image_graph:
            loss = loss + config.picture_ortho * output.image_graph.compute_orthogonality_loss()
        if config.cross_loss and len(output.readouts) == 2:
            loss = loss + nn.functional.mse_loss(output.readouts[0], output.readouts[1])
        if self.visual and output.visual_weights is not None:
            loss = loss + self.visual.compute_region_loss(output.visual_weights, batch)
        return loss

    def classify_polarity(self, batch: Batch, options: PredictOptions) -> list[SpanPrediction]:
        text, image = self.encode_text(batch), self.encode_image(batch)
        output = self.fuse_graphs(text, image)
        predictions = build_span_predictions(batch, output.logits)
        if options.explain and output.text_graph:
            for example, span, adjacency in zip(
                batch.examples, predictions, to_numpy(output.text_graph.adjacency), strict=True
            ):
                rows = {"": adjacency[span.first : span.last + 1].mean(0)}
                span.explanations.append(
                    build_word_explanation("Word attention", example.word_texts, rows)
                )
        is_requested = options.attention or options.explain
        if is_requested and self.visual and image and output.visual_weights is not None:
            text_only = to_numpy(self.fuse_graphs(text, image.drop_image()).logits)
            weights = {"Region attention": to_numpy(output.visual_weights)}
            self.visual.add_image_outputs(batch.examples, predictions, text_only, weights, options)
        return predictions

    def _build_image_graph(self, image: VisualTokens, aspect: Tensor, aspect_mask: Tensor) -> Graph:
        """The nodes are the visual tokens, followed by the aspect's."""
        count, aspect_count = image.mask.shape[1], aspect.shape[1]
        positions = torch.cat([self.positions[: count - 1], self.positions[-1:]])
        nodes = [self.project_slots(image.hidden_states) + positions, self.project_aspect(aspect)]
        bias: Tensor | float = 0.0
        if image.bias is not None:  # It applies only to the aspect's edges to visual tokens.
            aspect_rows = image.bias.expand(-1, aspect_count, -1)
            bias = nn.functional.pad(aspect_rows, (0, aspect_count, count, 0))
        node_mask = torch.cat([image.mask, aspect_mask], 1)
        return self.picture(
            torch.cat(nodes, 1), node_mask, nn.functional.pad(aspect_mask, (count, 0)), bias
        )
