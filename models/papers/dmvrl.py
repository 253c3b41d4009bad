"""DMVRL: three views (text, graph, lexicon), each of the sentence and of the target.

B targets, W words, C lexicon categories, H hidden size. Module attributes are stored tensor names.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from aspectlens.annotations.schema import Explanation
from aspectlens.models.base import to_numpy
from aspectlens.models.collator import Batch, pad_arrays
from aspectlens.models.explanations import build_table_explanation
from aspectlens.models.features import Example, Target
from aspectlens.models.layers.attention import AdditiveAttention
from aspectlens.models.layers.lexicon import load_categories
from aspectlens.models.layers.sequence import GCN, build_projection, masked_mean, normalize_states
from aspectlens.models.layers.syntax import prepare_parses
from aspectlens.models.layers.word_encoder import PaperConfig, WordEncoder
from aspectlens.models.outputs import PredictOptions, SpanPrediction
from aspectlens.models.papers.classifier import (
    TargetClassifier,
    build_span_predictions,
    get_target_token_slice,
)
from aspectlens.models.tokenization import load_tokenizer

HIDDEN_SIZE = 256
EDGE_SCALE = 0.5
TARGET_MARKERS = " [[", " ]]"
NO_CATEGORY = "none"
MASKED_SCORE = -1e4

View = Literal["text", "graph", "lexicon"]


class DMVRLConfig(PaperConfig):
    legacy_defaults: ClassVar[dict[str, Any]] = {"lex_lookup": False}

    views: list[View] = Field(["text", "graph", "lexicon"], min_length=1)
    fusion: Literal["cnn", "max", "mean", "sum", "concat"] = "cnn"
    lex_lookup: bool = True  # Off: the target attends to C vectors without reading the lexicon.
    lex_pool: Literal["attention", "mean"] = "attention"
    gcn_norm: bool = True
    graph: Literal["window", "dependency"] = "window"
    window: int = Field(2, ge=1, le=9)
    mark_target: bool = False  # Not in the paper: mark the target in the encoder's input.
    word_lists: dict[str, list[str]] = Field({})  # Additional lexicon categories, by name.

    @field_validator("views", mode="before")
    @classmethod
    def _parse_views(cls, views: Any) -> Any:
        if isinstance(views, str):
            views = [view.strip() for view in views.split(",")]
        return sorted(set(map(str, views)), reverse=True) if isinstance(views, list) else views


@dataclass
class DMVRLOutput:
    logits: Tensor  # (B, 3)
    adjacency: Tensor | None = None  # (B, W, W)
    category_weights: Tensor | None = None  # (B, W, category names)


class DMVRL(TargetClassifier):
    config_class = DMVRLConfig
    config: DMVRLConfig

    def __init__(self, backbone: str, config: DMVRLConfig) -> None:
        super().__init__(backbone, config)
        self.encoder = WordEncoder(backbone, config)
        self.project = build_projection(self.encoder.hidden_size, HIDDEN_SIZE)
        view_count = len(config.views)
        if "graph" in config.views:
            self.gcn = GCN(HIDDEN_SIZE)
        if "lexicon" in config.views:
            word_lists = {name: frozenset(words) for name, words in config.word_lists.items()}
            self.categories = load_categories() | word_lists
            self.category_names = [*self.categories, *[NO_CATEGORY] * config.lex_lookup]
            self.embed_hits = nn.Linear(len(self.categories), HIDDEN_SIZE)
            self.category_vectors = nn.Parameter(torch.randn(len(self.category_names), HIDDEN_SIZE))
            if config.lex_pool == "attention":
                self.attend = AdditiveAttention(HIDDEN_SIZE, HIDDEN_SIZE, 64)
        if config.fusion == "cnn":
            self.convolution = nn.Conv2d(view_count, view_count, 3, padding=1)
        sentence_views = view_count if config.fusion in ("cnn", "concat") else 1
        feature_size = (sentence_views + view_count) * HIDDEN_SIZE
        self.classify = nn.Sequential(nn.Dropout(0.1), nn.Linear(feature_size, 3))

    def prepare(self, examples: Sequence[Example]) -> None:
        if "lexicon" in self.config.views or self.config.graph == "dependency":
            prepare_parses(examples)

    def build_target_example(self, example: Example, target: Target) -> Example:
        """With `mark_target`: the target between markers, and again as a second sequence."""
        example = super().build_target_example(example, target)
        if not self.config.mark_target:
            return example
        tokenizer, target_slice = load_tokenizer(self.backbone), get_target_token_slice(example)
        suffix = [tokenizer.eos_token_id, *example.input_ids[target_slice], tokenizer.eos_token_id]
        input_ids, word_ids = example.input_ids + suffix, example.word_ids + [-1] * len(suffix)
        for index, marker in zip(
            (target_slice.stop, target_slice.start), reversed(TARGET_MARKERS), strict=True
        ):
            input_ids[index:index] = tokenizer.encode_word(marker)
            word_ids[index:index] = [-1] * len(tokenizer.encode_word(marker))
        return replace(example, input_ids=input_ids, word_ids=word_ids)

    def compute_output(self, batch: Batch) -> DMVRLOutput:
        text = self.project(self.encoder.encode_words(batch))
        distances = batch.spans.compute_distances(text.shape[1]).abs()
        sentence_views, target_views, adjacency, category_weights = [], [], None, None
        if "text" in self.config.views:
            sentence_views.append(text)
            target_views.append(text)
        if "graph" in self.config.views:
            adjacency = self._build_adjacency(batch, distances)
            sentence_views.append(graph := self.gcn(adjacency, text))
            target_views.append(graph)
        if "lexicon" in self.config.views:
            hits = pad_arrays([self._look_up_words(x) for x in batch.examples], self.device)
            sentence_views.append(self.embed_hits(hits))
            knowledge, category_weights = self._pool_categories(text, hits)
            target_views.append(text * knowledge)
        sentence = self._fuse_views(sentence_views, batch.word_mask)
        target = masked_mean(torch.cat(target_views, -1), distances == 0)
        logits = self.classify(torch.cat([sentence, target], -1))
        return DMVRLOutput(logits, adjacency, category_weights)

    def compute_loss(self, batch: Batch) -> Tensor:
        """The paper's L2 term is the trainer's weight decay."""
        return batch.compute_polarity_loss(self.compute_output(batch).logits)

    def classify_polarity(self, batch: Batch, options: PredictOptions) -> list[SpanPrediction]:
        output = self.compute_output(batch)
        predictions = build_span_predictions(batch, output.logits)
        if options.explain:
            for row, example in enumerate(batch.examples):
                predictions[row].explanations = self._explain(example, row, output)
        return predictions

    def _build_adjacency(self, batch: Batch, distances: Tensor) -> Tensor:
        """(B, W, W). An edge's weight grows with its two words' proximity to the target."""
        position = torch.arange(distances.shape[1], device=self.device)
        offsets = (position[:, None] - position).abs()
        if self.config.graph == "window":
            has_edge = offsets <= self.config.window
        else:
            head_lists = [np.array(example.cache["parse"].heads) for example in batch.examples]
            heads = pad_arrays(head_lists, self.device)
            has_edge = (heads[:, :, None] == position) | (heads[:, None] == position[:, None])
        proximity = 1 - distances / batch.word_mask.sum(1, keepdim=True)
        weights = EDGE_SCALE * (proximity[:, :, None] + proximity[:, None]) * has_edge
        pair_mask = batch.word_mask[:, None] & batch.word_mask[..., None]
        weights = weights.masked_fill(offsets == 0, 1) * pair_mask
        return weights / (1 + weights.sum(-1, keepdim=True)) if self.config.gcn_norm else weights

    def _look_up_words(self, example: Example) -> np.ndarray:
        """(W, C): 1 where a word is in a category. Proper nouns, such as "Hope", are in none."""
        if "hits" not in example.cache:
            forms = [
                "" if tag.startswith("NNP") else word.form.strip().lower()
                for word, tag in zip(example.words, example.cache["parse"].tags, strict=True)
            ]
            hits = [[form in words for words in self.categories.values()] for form in forms]
            example.cache["hits"] = np.array(hits, dtype=np.float32)
        return example.cache["hits"]

    def _pool_categories(self, text: Tensor, hits: Tensor) -> tuple[Tensor, Tensor | None]:
        """Pool the embeddings of each word's categories. Returns (B, W, H) and any attention.

        Most targets are names, which no lexicon lists. A word without a category therefore takes
        those of its sentence, and NO_CATEGORY if the sentence has none either.
        """
        mask = torch.ones_like(hits, dtype=torch.bool)
        if self.config.lex_lookup:
            mask = hits.bool()
            mask = mask.where(mask.any(2, keepdim=True), mask.any(1, keepdim=True))
            mask = torch.cat([mask, ~mask.any(2, keepdim=True)], 2)
        if self.config.lex_pool == "mean":
            return (mask / mask.sum(2, keepdim=True)) @ self.category_vectors, None
        key_mask = mask.new_ones(1, len(self.category_names))
        return self.attend(text, self.category_vectors[None], key_mask, MASKED_SCORE * ~mask)

    def _fuse_views(self, views: list[Tensor], word_mask: Tensor) -> Tensor:
        """Combine the views at each word, and max-pool over the words."""
        mask = word_mask[:, None, :, None]
        stack = torch.stack([normalize_states(view) for view in views], 1) * mask  # (B, V, W, H)
        match self.config.fusion:
            case "cnn":
                stack = self.convolution(stack).relu()
            case "max":
                stack = stack.amax(1, keepdim=True)
            case "mean":
                stack = stack.mean(1, keepdim=True)
            case "sum":
                stack = stack.sum(1, keepdim=True)
        return stack.masked_fill(~mask, -torch.inf).amax(2).flatten(1)

    def _explain(self, example: Example, row: int, output: DMVRLOutput) -> list[Explanation]:
        words, (target,), explanations = example.word_texts, example.targets, []
        if output.adjacency is not None:
            adjacency = to_numpy(output.adjacency[row, : len(words), : len(words)])
            explanations.append(
                build_table_explanation("graph", "Word graph", adjacency, columns=words)
            )
        if output.category_weights is not None:
            target_slice, names = slice(target.first, target.last + 1), self.category_names
            entries = [
                f"{word} ({', '.join(names[index] for index in hits.nonzero()[0])})"
                for word, hits in zip(words, self._look_up_words(example), strict=True)
                if hits.any()
            ]
            note = f"In the lexicon: {'; '.join(entries) or 'no word of this post'}."
            weights = to_numpy(output.category_weights[row, target_slice])
            explanations.append(
                build_table_explanation(
                    "matrix", "Lexicon attention", weights, words[target_slice], names, note
                )
            )
        return explanations
