"""KEF: an image's adjective-noun pairs help a host model to locate a target and to classify it.

The noun most similar to the target guides its attention (VAE), and that noun's adjective is added
to the attended features (SPE). The hosts are TomBERT and SaliencyBERT.
B targets, K visual tokens, P pairs, H hidden size. Module attributes are stored tensor names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from aspectlens.annotations.schema import Explanation
from aspectlens.models.base import LearningRates, to_numpy
from aspectlens.models.collator import Batch, pad_arrays
from aspectlens.models.explanations import build_bar_explanation
from aspectlens.models.features import Example
from aspectlens.models.layers.adjective_nouns import Pair, detect_pairs, get_given_pairs
from aspectlens.models.layers.attention import HEAD_COUNT, CrossAttentionLayer
from aspectlens.models.layers.sequence import build_projection, masked_mean
from aspectlens.models.layers.visual_tokens import VisualConfig, VisualTokenEncoder, VisualTokens
from aspectlens.models.layers.word_encoder import (
    MAX_PHRASE_TOKENS,
    StaticPhraseEncoder,
    WordEncoder,
    strip_special_tokens,
)
from aspectlens.models.outputs import PredictOptions, SpanPrediction
from aspectlens.models.papers.classifier import (
    TargetClassifier,
    build_span_predictions,
    get_target_spans,
    get_target_token_slice,
)
from aspectlens.models.tokenization import load_tokenizer

SALIENCY_STEP_COUNT = 3
PLACEHOLDER = " $T$"


class KEFConfig(VisualConfig):
    legacy_defaults: ClassVar[dict[str, Any]] = {"pair_vectors": "static"}

    text: Literal["roberta"] = "roberta"  # Both hosts read a transformer's first token.
    host: Literal["tombert", "saliency"] = "tombert"
    hidden_size: int = Field(256, ge=HEAD_COUNT, multiple_of=HEAD_COUNT)
    pool: Literal["first", "cls", "both"] = "first"  # The positions that TomBERT classifies.
    placeholder: bool = True  # Off: the target stays in the sentence, for a frozen encoder.
    vae: bool = True
    spe: bool = True
    n_anp: int = Field(5, ge=1, le=20)
    pair_vectors: Literal["contextual", "static"] = "contextual"
    noun_weight: float = Field(0.5, ge=0)
    adjective_weight: float = Field(0.1, ge=0)
    reconstruction_weight: float = Field(0.1, ge=0)


class KEFSaliencyConfig(KEFConfig):
    host: Literal["tombert", "saliency"] = "saliency"


class MaskedStates(NamedTuple):
    hidden_states: Tensor  # (B, N, H)
    mask: Tensor  # (B, N)


@dataclass
class SelectedPair:
    """Each target's best pair, scaled by its noun's similarity. 0 where there are no pairs."""

    noun: Tensor  # (B, 1, H)
    adjective: Tensor  # (B, 1, H)
    similarities: Tensor  # (B, P)
    has_pairs: Tensor  # (B,)


@dataclass
class HostOutput:
    step_logits: list[Tensor]  # (B, 3) at each step; the last is the prediction
    attended: Tensor  # (B, H) the target's visual features, before the adjective is added
    visual_weights: Tensor  # (B, K + 1)


def _build_classifier(input_size: int) -> nn.Sequential:
    return nn.Sequential(nn.Dropout(0.5), nn.Linear(input_size, 3))


class TomBERT(nn.Module):
    """The target attends to the image, and the result is prepended to the sentence."""

    def __init__(self, size: int, pool: str) -> None:
        super().__init__()
        self.look, self.fuse = CrossAttentionLayer(size), CrossAttentionLayer(size)
        self.summarise = nn.Sequential(nn.Linear(size, size), nn.Tanh())
        self.pooled = {"first": slice(0, 1), "cls": slice(1, 2), "both": slice(0, 2)}[pool]
        pooled_size = size * (self.pooled.stop - self.pooled.start)
        self.classify = nn.Sequential(
            nn.Linear(pooled_size, size), nn.Tanh(), _build_classifier(size)
        )

    def forward(
        self,
        sentence: MaskedStates,
        target: MaskedStates,
        image: VisualTokens,
        adjective: Tensor | float,
    ) -> HostOutput:
        attended, weights = self.look(
            target.hidden_states, image.hidden_states, image.mask, image.bias
        )
        summary = self.summarise(masked_mean(attended + adjective, target.mask))
        joined = torch.cat([summary[:, None], sentence.hidden_states], 1)
        mask = nn.functional.pad(sentence.mask, (1, 0), value=True)
        fused, _ = self.fuse(joined[:, self.pooled], joined, mask)
        return HostOutput(
            [self.classify(fused.flatten(1))],
            masked_mean(attended, target.mask),
            masked_mean(weights, target.mask),
        )


class SaliencyBERT(nn.Module):
    """Three shared layers update the visual features, the sentence and the target in turn."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.look, self.inform, self.refine = (CrossAttentionLayer(size) for _ in range(3))
        self.classify = _build_classifier(2 * size)

    def forward(
        self,
        sentence: MaskedStates,
        target: MaskedStates,
        image: VisualTokens,
        adjective: Tensor | float,
    ) -> HostOutput:
        query, words, step_logits = target.hidden_states, sentence.hidden_states, []
        for step in range(1, SALIENCY_STEP_COUNT + 1):
            attended, weights = self.look(query, image.hidden_states, image.mask, image.bias)
            enhanced = attended + adjective
            words, _ = self.inform(words, enhanced, target.mask)
            features = torch.cat([words[:, 0], masked_mean(enhanced, target.mask)], -1)
            step_logits.append(self.classify(features))
            if step < SALIENCY_STEP_COUNT:
                query, _ = self.refine(enhanced, words, sentence.mask)
        return HostOutput(
            step_logits, masked_mean(attended, target.mask), masked_mean(weights, target.mask)
        )


class KEF(TargetClassifier):
    config_class = KEFConfig
    learning_rates = LearningRates(encoder=5e-4, heads=5e-4)
    config: KEFConfig

    def __init__(self, backbone: str, config: KEFConfig) -> None:
        super().__init__(backbone, config)
        size, has_visual = config.hidden_size, config.visual != "none"
        self.encoder = WordEncoder(backbone, config)
        self.project = build_projection(self.encoder.hidden_size, size)
        # With the pairs among the visual tokens, the plain host would read them too.
        self.visual = VisualTokenEncoder(backbone, config, with_pairs=False) if has_visual else None
        self.uses_pairs = has_visual and (config.vae or config.spe)
        if not self.visual:
            self.classify = _build_classifier(size)
            return
        self.project_slots = build_projection(self.visual.hidden_size, size)
        self.host = TomBERT(size, config.pool) if config.host == "tombert" else SaliencyBERT(size)
        if self.uses_pairs and config.pair_vectors == "static":
            self.phrases = StaticPhraseEncoder(backbone)
            self.project_pairs = build_projection(self.phrases.hidden_size, size)

    def prepare(self, examples: Sequence[Example]) -> None:
        if not self.visual:
            return
        self.visual.prepare(examples, get_target_spans(examples))
        pending = [x for x in examples if self.uses_pairs and "pairs" not in x.cache]
        for example in pending:
            example.cache["pairs"] = get_given_pairs(example.post)[: self.config.n_anp]
        if self.visual.is_grid:
            undetected = [(x, x.image) for x in pending if x.image and not x.cache["pairs"]]
            images = list(dict.fromkeys(image for _, image in undetected))
            pairs = detect_pairs(self.visual.image_backbone, images, self.config.n_anp, self.device)
            pairs_by_image = dict(zip(images, pairs, strict=True))
            for example, image in undetected:
                example.cache["pairs"] = pairs_by_image[image]

    def encode_sentence(self, batch: Batch) -> MaskedStates:
        """The sentence with a placeholder for the target, paired with the target."""
        if not self.config.placeholder:
            # The target's mean state replaces the first token, which the hosts classify.
            words = self.project(self.encoder.encode_words(batch))
            hidden_states = torch.cat([batch.spans.pool_mean(words)[:, None], words], 1)
            mask = nn.functional.pad(batch.word_mask, (1, 0), value=True)
            return MaskedStates(hidden_states, mask)
        tokenizer, sequences = load_tokenizer(self.backbone), []
        for example in batch.examples:
            input_ids, target_slice = [*example.input_ids], get_target_token_slice(example)
            target_ids, separator = input_ids[target_slice], tokenizer.eos_token_id
            input_ids[target_slice] = tokenizer.encode_word(PLACEHOLDER)
            sequences.append([*input_ids, separator, *target_ids, separator])
        hidden_states, mask = self.encoder.encode_sequences(sequences)
        return MaskedStates(self.project(hidden_states), mask)

    def encode_target(self, batch: Batch) -> tuple[MaskedStates, SelectedPair | None]:
        """The target, encoded alone, and the pair whose noun is most similar to it."""
        sequences = [self.build_target_ids(example) for example in batch.examples]
        hidden_states, mask = self.encoder.encode_sequences(sequences)
        target = MaskedStates(self.project(hidden_states), mask)
        if not self.uses_pairs:
            return target, None
        pair_lists = [example.cache["pairs"] for example in batch.examples]
        word_lists = [[word for pair in pairs for word in pair] for pairs in pair_lists]
        if self.config.pair_vectors == "static":
            query, _ = self.phrases([[_get_target_text(example)] for example in batch.examples])
            # Padding to one whole pair keeps the shapes valid for a batch with no pairs.
            vectors, _ = self.phrases([*word_lists, ["", ""]])
            project = self.project_pairs
        else:
            query = masked_mean(*strip_special_tokens(hidden_states.detach(), mask))[:, None]
            vectors = self._encode_pair_words([*word_lists, ["", ""]])
            project = self.project  # These are in the target's space.
        adjectives, nouns = vectors[:-1].unflatten(1, (-1, 2)).unbind(2)
        pair_mask = pad_arrays(
            [np.arange(nouns.shape[1]) < len(pairs) for pairs in pair_lists], self.device
        )
        similarities = torch.cosine_similarity(query, nouns, -1)
        best = similarities.masked_fill(~pair_mask, -2).argmax(1)[:, None, None]
        weight = similarities[..., None].take_along_dim(best, 1)
        noun, adjective = (
            weight * project(words.take_along_dim(best, 1)) for words in (nouns, adjectives)
        )
        return target, SelectedPair(noun, adjective, similarities, pair_mask[:, 0])

    def run_host(
        self,
        sentence: MaskedStates,
        target: MaskedStates,
        image: VisualTokens,
        pair: SelectedPair | None,
    ) -> HostOutput:
        """The host's output with the enabled add-ons, or with none if `pair` is None."""
        adjective: Tensor | float = 0.0
        if pair and self.config.vae:
            guided = target.hidden_states + self.config.noun_weight * pair.noun
            target = MaskedStates(guided, target.mask)
        if pair and self.config.spe:
            adjective = self.config.adjective_weight * pair.adjective
        image = VisualTokens(self.project_slots(image.hidden_states), image.mask, image.bias)
        return self.host(sentence, target, image, adjective)

    def compute_loss(self, batch: Batch) -> Tensor:
        sentence = self.encode_sentence(batch)
        if not self.visual:
            return batch.compute_polarity_loss(self.classify(sentence.hidden_states[:, 0]))
        image = self.visual(batch.examples, get_target_spans(batch.examples))
        target, pair = self.encode_target(batch)
        output = self.run_host(sentence, target, image, pair)
        loss = torch.stack([batch.compute_polarity_loss(x) for x in output.step_logits]).mean()
        if pair and self.config.vae:
            # With a gradient through the noun, both vectors could shrink to 0.
            errors = (pair.noun[:, 0].detach() - output.attended).square().mean(1) * pair.has_pairs
            loss = loss + self.config.reconstruction_weight * errors.mean()
        return loss + self.visual.compute_region_loss(output.visual_weights, batch)

    def classify_polarity(self, batch: Batch, options: PredictOptions) -> list[SpanPrediction]:
        sentence = self.encode_sentence(batch)
        if not self.visual:
            return build_span_predictions(batch, self.classify(sentence.hidden_states[:, 0]))
        image = self.visual(batch.examples, get_target_spans(batch.examples))
        target, pair = self.encode_target(batch)
        output = self.run_host(sentence, target, image, pair)
        predictions = build_span_predictions(batch, output.step_logits[-1])
        if not (options.attention or options.explain):
            return predictions
        weights = {"Region attention": to_numpy(output.visual_weights)}
        if options.explain and pair:
            for example, prediction, similarities in zip(
                batch.examples, predictions, to_numpy(pair.similarities), strict=True
            ):
                if pairs := example.cache["pairs"]:
                    prediction.explanations.append(_explain_pairs(pairs, similarities))
            if self.config.vae:
                unguided = self.run_host(sentence, target, image, None)
                weights["The same without the noun"] = to_numpy(unguided.visual_weights)
        text_only = self.run_host(sentence, target, image.drop_image(), None).step_logits[-1]
        self.visual.add_image_outputs(
            batch.examples, predictions, to_numpy(text_only), weights, options
        )
        return predictions

    @torch.no_grad()
    def _encode_pair_words(self, word_lists: Sequence[Sequence[str]]) -> Tensor:
        """The mean encoder state of each word, encoded alone. Padding and "" give 0."""
        index_by_word = {"": 0}
        index_lists = [
            np.array([index_by_word.setdefault(word, len(index_by_word)) for word in words], int)
            for words in word_lists
        ]
        table = torch.zeros(len(index_by_word), self.encoder.hidden_size, device=self.device)
        tokenizer = load_tokenizer(self.backbone)
        if sequences := [
            self.add_special_tokens(tokenizer.encode_word(" " + word)[:MAX_PHRASE_TOKENS])
            for word in list(index_by_word)[1:]
        ]:
            table[1:] = masked_mean(
                *strip_special_tokens(*self.encoder.encode_sequences(sequences))
            )
        return table[pad_arrays(index_lists, self.device)]


class KEFSaliency(KEF):
    config_class = KEFSaliencyConfig


def _get_target_text(example: Example) -> str:
    (target,) = example.targets
    return "".join(word.form for word in example.words[target.first : target.last + 1]).strip()


def _explain_pairs(pairs: list[Pair], similarities: np.ndarray) -> Explanation:
    names, values = [" ".join(pair) for pair in pairs], similarities[: len(pairs)]
    note = f"Chosen: “{names[values.argmax()]}”, whose noun is most like the target."
    return build_bar_explanation("Adjective-noun pairs", names, values.tolist(), note)
