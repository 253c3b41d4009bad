"""UMAS: one pass tags aspects and their polarity, from words, parts of speech and the image.

B examples, W words, K visual tokens. Module attributes are stored tensor names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from aspectlens.annotations.schema import POLARITIES, Explanation
from aspectlens.models.base import AspectModel, LearningRates, to_numpy
from aspectlens.models.collator import Batch, pad_arrays, to_device
from aspectlens.models.explanations import (
    build_bar_explanation,
    build_table_explanation,
    build_word_explanation,
)
from aspectlens.models.features import Example
from aspectlens.models.layers.attention import AdditiveAttention, MultiHeadAttention
from aspectlens.models.layers.crf import CRF
from aspectlens.models.layers.crf_decoder import BEGIN, CrfDecoder
from aspectlens.models.layers.gates import GatedMix, ProjectedGatedMix
from aspectlens.models.layers.sequence import BiLSTM, SequenceConvolution, build_projection
from aspectlens.models.layers.syntax import prepare_parses
from aspectlens.models.layers.visual_tokens import (
    QuerySpans,
    VisualConfig,
    VisualTokenEncoder,
    VisualTokens,
)
from aspectlens.models.layers.word_encoder import WordEncoder
from aspectlens.models.outputs import PredictOptions, SpanPrediction, WindowPrediction
from aspectlens.models.probabilities import softmax

HIDDEN_SIZE = 200
SENTIMENT_SIZE = 100
POS_EMBEDDING_SIZE = 16
CHARACTER_FEATURE_SIZE = 50
MAX_WORD_BYTES = 16
DROPOUT = 0.25
OPINION_BOOST = 8
CLASS_WEIGHTS = np.array([0.85, 0.2, 0.3], dtype=np.float32)  # In the order of POLARITIES.

_OPINION_TAGS = "JJ JJR JJS RB RBR RBS VB VBD VBG VBN VBP VBZ IN"
_OTHER_TAGS = (
    "NN NNS NNP NNPS PRP PRP$ CC CD DT EX FW MD PDT POS RP SYM TO UH WDT WP WRB . , : HYPH"
)
# Opinion tags have the lowest ids, and 0 is any tag that is not listed.
_POS_IDS = {tag: id_ for id_, tag in enumerate(f"{_OPINION_TAGS} {_OTHER_TAGS}".split(), 1)}
_LAST_OPINION_ID = _POS_IDS["IN"]


class UMASConfig(VisualConfig):
    pos: bool = True
    opinion: bool = True
    self_att: bool = True
    mix: Literal["gate", "concat", "private", "shared"] = "gate"
    tasks: Literal["both", "ae", "sc", "pipeline"] = "both"
    class_weights: bool = True
    product: bool = False


@dataclass
class SharedFeatures:
    words: Tensor  # (B, W, HIDDEN_SIZE)
    character_ids: Tensor  # (B, W, MAX_WORD_BYTES)
    pos_ids: Tensor  # (B, W)
    word_mask: Tensor  # (B, W)
    hidden_states: Tensor  # (B, W, HIDDEN_SIZE) of the shared BiLSTM
    pos_features: list[Tensor]  # One (B, W, POS_EMBEDDING_SIZE), or none with pos=off


@dataclass
class BranchOutput:
    scores: Tensor  # (B, W, 3)
    attention: dict[str, Tensor]  # (B, W, words or visual tokens), by name
    gates: dict[str, Tensor]  # (B, W, 1), by label


class CharWordBiLSTM(nn.Module):
    """A BiLSTM over each word's embedding and its character-CNN features."""

    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(256, 30, padding_idx=0)
        nn.init.uniform_(self.characters.weight[1:], -0.25, 0.25)
        self.convolutions = nn.ModuleList(SequenceConvolution(30, 32, size) for size in (2, 3, 4))
        self.spelling = nn.Sequential(
            nn.Linear(96, 100), nn.Tanh(), nn.Linear(100, CHARACTER_FEATURE_SIZE)
        )
        self.lstm = BiLSTM(HIDDEN_SIZE + CHARACTER_FEATURE_SIZE, HIDDEN_SIZE)

    def forward(self, words: Tensor, character_ids: Tensor, word_mask: Tensor) -> Tensor:
        embeddings = self.characters(character_ids.flatten(0, 1))
        pooled = torch.cat([layer(embeddings) for layer in self.convolutions], -1).tanh().amax(1)
        character_features = self.spelling(pooled).unflatten(0, word_mask.shape)
        return self.lstm(torch.cat([words, character_features], -1), word_mask)


class SharedLayers(nn.Module):
    def __init__(self, encoder_size: int, config: UMASConfig) -> None:
        super().__init__()
        self.uses_pos = config.pos
        self.project = build_projection(encoder_size, HIDDEN_SIZE, DROPOUT)
        self.reader = CharWordBiLSTM()
        if self.uses_pos:
            self.tag_vectors = nn.Embedding(len(_POS_IDS) + 1, POS_EMBEDDING_SIZE)
            self.tag_attention = MultiHeadAttention(POS_EMBEDDING_SIZE)

    def forward(
        self, words: Tensor, character_ids: Tensor, pos_ids: Tensor, word_mask: Tensor
    ) -> SharedFeatures:
        words, pos_features = self.project(words), []
        if self.uses_pos:
            embeddings = self.tag_vectors(pos_ids)
            pos_features = [self.tag_attention(embeddings, embeddings, word_mask)[0]]
        hidden_states = self.reader(words, character_ids, word_mask)
        return SharedFeatures(words, character_ids, pos_ids, word_mask, hidden_states, pos_features)


class AspectBranch(nn.Module):
    """Each word attends to the image, the result attends to the words, and a gate filters it."""

    def __init__(self, visual_size: int, config: UMASConfig) -> None:
        super().__init__()
        self.text = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        if visual_size:
            self.picture = nn.Linear(visual_size, HIDDEN_SIZE)
            self.look = AdditiveAttention(HIDDEN_SIZE, HIDDEN_SIZE, with_product=config.product)
            self.look_back = AdditiveAttention(HIDDEN_SIZE, HIDDEN_SIZE)
            self.fuse = ProjectedGatedMix(HIDDEN_SIZE)
            self.filter = nn.Linear(2 * HIDDEN_SIZE, 1)
            self.filtered = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        feature_size = HIDDEN_SIZE * (1 + bool(visual_size)) + POS_EMBEDDING_SIZE * config.pos
        self.emit = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(feature_size, 3))
        self.crf = CRF()

    def forward(self, shared: SharedFeatures, image: VisualTokens | None) -> BranchOutput:
        text = self.text(shared.hidden_states)
        features, attention, gates = [text, *shared.pos_features], {}, {}
        if image:
            regions = self.picture(image.hidden_states).tanh()
            visual, attention["image"] = self.look(text, regions, image.mask, image.bias)
            guided_text, _ = self.look_back(visual, text, shared.word_mask)
            fused, gates["Aspect: picture over words"] = self.fuse(visual, guided_text)
            noise_gate = self.filter(torch.cat([text, fused], -1)).sigmoid()
            gates["Aspect: noise filter open"] = noise_gate
            features.append(noise_gate * self.filtered(fused).tanh())
        return BranchOutput(self.emit(torch.cat(features, -1)), attention, gates)


class SentimentBranch(nn.Module):
    """Mixes private and shared states, and attends to the image, the words and opinion words."""

    def __init__(self, visual_size: int, config: UMASConfig) -> None:
        super().__init__()
        self.config, size = config, SENTIMENT_SIZE
        if config.mix != "shared":
            self.reader = CharWordBiLSTM()
        if config.mix == "gate":
            self.mix = GatedMix(HIDDEN_SIZE)
        self.text = nn.Linear(HIDDEN_SIZE * (2 if config.mix == "concat" else 1), size)
        if visual_size:
            self.picture = nn.Linear(visual_size, size)
            self.look = AdditiveAttention(size, size, size)
        if config.self_att:
            self.self_attention = MultiHeadAttention(size)
        if visual_size and config.self_att:
            self.fuse = ProjectedGatedMix(size)
        if config.opinion:
            self.opinions = nn.Linear(HIDDEN_SIZE, size)
            self.listen = AdditiveAttention(size, size, size)
        view_count = 1 + bool(visual_size or config.self_att) + config.opinion
        feature_size = size * view_count + POS_EMBEDDING_SIZE * config.pos
        self.classify = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(feature_size, 3))

    def forward(self, shared: SharedFeatures, image: VisualTokens | None) -> BranchOutput:
        attention: dict[str, Tensor] = {}
        gates: dict[str, Tensor] = {}
        mixed = private = shared.hidden_states
        if self.config.mix != "shared":
            mixed = private = self.reader(shared.words, shared.character_ids, shared.word_mask)
        if self.config.mix == "gate":
            mixed, gates["Polarity: private over shared"] = self.mix(private, shared.hidden_states)
        elif self.config.mix == "concat":
            mixed = torch.cat([private, shared.hidden_states], -1)
        text = self.text(mixed).tanh()

        views = []
        if image:
            regions = self.picture(image.hidden_states).tanh()
            visual, attention["image"] = self.look(text, regions, image.mask, image.bias)
            views.append(visual)
        if self.config.self_att:
            views.append(self.self_attention(text, text, shared.word_mask)[0].tanh())
        if len(views) == 2:
            fused, gates["Polarity: picture over words"] = self.fuse(*views)
            views = [fused]
        if self.config.opinion:
            prior = _compute_opinion_prior(shared.pos_ids)
            opinions, attention["opinion"] = self.listen(
                text, self.opinions(private), shared.word_mask, prior
            )
            views.append(opinions)
        scores = self.classify(torch.cat([text, *views, *shared.pos_features], -1))
        return BranchOutput(scores, attention, gates)


class UMAS(AspectModel):
    config_class = UMASConfig
    learning_rates = LearningRates(encoder=5e-4)
    config: UMASConfig

    def __init__(self, backbone: str, config: UMASConfig) -> None:
        super().__init__(backbone, config)
        # A pipeline is two separate networks: the first extracts and the second classifies.
        network_count = 2 if config.tasks == "pipeline" else 1
        encoders = [WordEncoder(backbone, config) for _ in range(network_count)]
        self.encoder = nn.ModuleList(encoders)
        self.shared = nn.ModuleList(SharedLayers(x.hidden_size, config) for x in encoders)
        self.visual = None if config.visual == "none" else VisualTokenEncoder(backbone, config)
        visual_size = self.visual.hidden_size if self.visual else 0
        self.aspect = None if config.tasks == "sc" else AspectBranch(visual_size, config)
        self.sentiment = None if config.tasks == "ae" else SentimentBranch(visual_size, config)

    def prepare(self, examples: Sequence[Example]) -> None:
        if self.config.pos or self.config.opinion or (self.visual and self.visual.prior):
            prepare_parses(examples)
        if self.visual:
            self.visual.prepare(examples, list(map(find_noun_spans, examples)))

    def forward(self, batch: Batch) -> Tensor:
        image, features = self._encode(batch)
        loss, outputs = batch.polarity.new_zeros(()), []
        if self.aspect:
            outputs.append(extraction := self.aspect(features[0], image))
            loss = loss + self.aspect.crf.compute_loss(
                extraction.scores, batch.tags, batch.word_mask, batch.complete
            )
        if self.sentiment:
            outputs.append(sentiment := self.sentiment(features[-1], image))
            loss = loss + self._compute_polarity_loss(sentiment.scores, batch)
        if not self.visual:
            return loss / 2
        weights = batch.spans.pool_mean(outputs[0].attention["image"])
        return loss / 2 + self.visual.compute_region_loss(weights, batch)

    def predict_batch(self, batch: Batch, options: PredictOptions) -> list[WindowPrediction]:
        image, features = self._encode(batch)
        extraction = self.aspect(features[0], image) if self.aspect else None
        sentiment = self.sentiment(features[-1], image) if self.sentiment else None
        # With tasks=ae there is no classifier, and a small margin makes every aspect neutral.
        neutral = np.broadcast_to(np.array([0, 1e-3, 0]), (*batch.word_mask.shape, 3))
        logits = text_only_logits = to_numpy(sentiment.scores) if sentiment else neutral
        if options.attention and image and self.sentiment:
            text_only_logits = to_numpy(self.sentiment(features[-1], image.drop_image()).scores)
        if self.aspect and extraction:
            emissions = to_numpy(extraction.scores)
            transitions = to_numpy(self.aspect.crf.get_transition_table())
        if options.attention and image and (output := extraction or sentiment):
            visual_weights = to_numpy(output.attention["image"])
        predictions = []
        for row, example in enumerate(batch.examples):
            spans = [(target.first, target.last, 1.0) for target in example.targets]
            prediction = WindowPrediction([])
            if extraction and (options.explain or not options.given):
                decoder = CrfDecoder(emissions[row, : len(example.words)], transitions)
                spans = spans if options.given else decoder.decode_spans()
                if options.explain:
                    prediction.explanations.append(_explain_tags(example, decoder, logits[row]))
            for first, last, probability in spans:
                span = SpanPrediction(first, last, logits[row, first], probability)
                if options.attention and self.visual and self.visual.has_input(example):
                    span.logits_without_image = text_only_logits[row, first]
                    self.visual.set_overlay(span, visual_weights[row, first : last + 1].mean(0))
                if options.explain:
                    span.explanations = self._explain(example, row, span, extraction, sentiment)
                prediction.spans.append(span)
            predictions.append(prediction)
        return predictions

    def _encode(self, batch: Batch) -> tuple[VisualTokens | None, list[SharedFeatures]]:
        examples = batch.examples
        image = self.visual(examples, list(map(find_noun_spans, examples))) if self.visual else None
        ids = pad_arrays([_get_character_and_pos_ids(example) for example in examples], self.device)
        return image, [
            shared(
                cast(WordEncoder, encoder).encode_words(batch),
                ids[..., :-1],
                ids[..., -1],
                batch.word_mask,
            )
            for encoder, shared in zip(self.encoder, self.shared, strict=True)
        ]

    def _compute_polarity_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Weighted cross-entropy at every word of every aspect. Other words have no weight."""
        in_aspect = batch.spans.compute_distances(logits.shape[1]) == 0
        weights = batch.polarity[:, None] * in_aspect[..., None]
        if self.config.class_weights:
            weights = weights * to_device(CLASS_WEIGHTS, self.device)
        nll = -logits.float().log_softmax(-1)[batch.spans.example_index]
        return (weights * nll).sum() / weights.sum().clamp(min=1e-6)

    def _explain(
        self,
        example: Example,
        row: int,
        span: SpanPrediction,
        extraction: BranchOutput | None,
        sentiment: BranchOutput | None,
    ) -> list[Explanation]:
        def pool_span(values: Tensor) -> np.ndarray:
            return to_numpy(values[row, span.first : span.last + 1].mean(0))

        explanations = []
        gates: dict[str, float] = {}
        if sentiment and "opinion" in sentiment.attention:
            rows = {"": pool_span(sentiment.attention["opinion"])}
            explanations.append(
                build_word_explanation("Opinion-word attention", example.word_texts, rows)
            )
        for task, output in (("aspect", extraction), ("polarity", sentiment)):
            if output and self.visual and self.visual.has_input(example):
                title, weights = f"Region attention, {task}", pool_span(output.attention["image"])
                explanations.append(self.visual.explain(title, example, weights))
            if output:
                gates |= {label: pool_span(values)[0] for label, values in output.gates.items()}
        if gates:
            explanations.append(build_bar_explanation("Gates", list(gates), list(gates.values())))
        return explanations


def find_noun_spans(example: Example) -> QuerySpans:
    """For each word, the run of consecutive nouns that contains it, or None.

    Words attend to the image before any aspect is extracted, so these stand in for the aspects.
    """
    if not (example.image and "parse" in example.cache):
        return [None] * len(example.words)
    spans: list[tuple[int, int] | None] = []
    for is_noun, tags in groupby(example.cache["parse"].tags, lambda tag: tag.startswith("NN")):
        length = len(list(tags))
        spans += [(len(spans), len(spans) + length - 1) if is_noun else None] * length
    return spans


def _get_character_and_pos_ids(example: Example) -> np.ndarray:
    """(W, MAX_WORD_BYTES + 1): each word's first bytes, then its part-of-speech id."""
    if "character_and_pos_ids" not in example.cache:
        forms = [word.form.strip().encode(errors="replace") for word in example.words]
        character_ids = np.array(forms, dtype=f"S{MAX_WORD_BYTES}")[:, None].view(np.uint8)
        tags = example.cache["parse"].tags if "parse" in example.cache else [""] * len(forms)
        pos_ids = [_POS_IDS.get(tag, 0) for tag in tags]
        example.cache["character_and_pos_ids"] = np.column_stack([character_ids, pos_ids])
    return example.cache["character_and_pos_ids"]


def _compute_opinion_prior(pos_ids: Tensor) -> Tensor:
    """(B, W, W): a log weight that favours near words and those with an opinion tag."""
    position = torch.arange(pos_ids.shape[1], device=pos_ids.device)
    distance = (position[:, None] - position).abs()
    proximity = (1 / (2 + distance).log2()).masked_fill(distance == 0, 0.5)
    is_opinion = (pos_ids > 0) & (pos_ids <= _LAST_OPINION_ID)
    return (proximity * (1 + (OPINION_BOOST - 1) * is_opinion[:, None])).log()


def _explain_tags(example: Example, decoder: CrfDecoder, logits: np.ndarray) -> Explanation:
    in_aspect = decoder.compute_marginals()[:, BEGIN:]
    polarity = softmax(logits[: len(example.words)]) * in_aspect.sum(1, keepdims=True)
    weights = np.hstack([in_aspect, polarity]).T
    return build_table_explanation(
        "matrix", "Both tag rows", weights, ["begin", "inside", *POLARITIES], example.word_texts
    )
