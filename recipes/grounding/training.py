"""Fit each part of `GroundingModel` in turn: embeddings, phrase kinds, scorer and sentiment."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from math import isqrt
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import normalize

from aspectlens.annotations.schema import POLARITIES
from aspectlens.models.encoders.image_phrases import build_photo_prompt
from aspectlens.models.layers.region_loss import build_region_targets, compute_region_nll
from aspectlens.models.lens.grounding_model import (
    PHRASE_KINDS,
    VOCABULARY_SIZE,
    GroundingModel,
    combine_log_attention,
)
from aspectlens.models.lens.grounding_query import build_query
from recipes.grounding import datasets
from recipes.grounding.datasets import GroundingItem
from recipes.grounding.features import build_grounding_model, encode_image, save_head

HEAD_FILE = "regions.safetensors"
PERSON_PHRASES = ("person", "man", "woman", "people", "face", "girl", "boy", "player", "singer")
# The distance from the vocabulary's mean. At a noun's usual 0.45, half of all people are missed.
PERSON_EMBEDDING_DISTANCE = 0.75
# Names match unrelated lettering more often than nouns match unrelated objects.
KIND_PRESENCE_BIASES = {"location": -1.5, "organization": -1.5}
SPREAD_SCALE = 2  # Widens the attention from the object's most typical part to all of it.
SENTIMENT_PHRASES = {
    "negative": "something sad, something disgusting, an angry person, a dirty place, garbage, "
    "something broken, a disaster, something scary, a depressing quote, violence",
    "neutral": "an ordinary object, a document, an advertisement, a screenshot, a meeting, "
    "an ordinary room, a news report",
    "positive": "something beautiful, happy people, something cute, delicious food, "
    "a celebration, a lovely view, an inspiring quote, a luxurious place",
}
SENTIMENT_PHRASE_SCALE = 5
# The weight of a phrase at each `entity_evidence`. Capitalised terms and lower-case names occur.
TERM_EVIDENCE_WEIGHTS = {-1.0: 1.0, 0.0: 0.5, 1.0: 0.001}
ENTITY_EVIDENCE_WEIGHTS = {-1.0: 0.01, 0.0: 0.5, 1.0: 1.0}
EVIDENCE_SCALE = 4  # Weakens the penalty on the evidence's weights.
KIND_REGULARIZATION = 100.0  # The `C` of scikit-learn; larger is weaker.
SENTIMENT_REGULARIZATION = 1.0
ABSENT_BRAND_COUNT = 200
STEP_COUNT, BATCH_SIZE, LEARNING_RATE = 600, 32, 1e-2


def train_head(data: Path, directory: Path) -> None:
    """Write HEAD_FILE to `directory`, which also holds the feature cache."""
    torch.manual_seed(0)
    model = build_grounding_model(directory)
    set_prompt_embeddings(model, data)
    fit_kind_classifier(model, data)
    train_scorer(model, build_training_items(data))
    fit_sentiment(model, data)
    save_head(model, directory / HEAD_FILE)


def embed_phrases(model: GroundingModel, phrases: Sequence[str]) -> Tensor:
    return model.image_backbone.embed_prompts([*map(build_photo_prompt, phrases)], model.device)


@torch.no_grad()
def set_prompt_embeddings(model: GroundingModel, data: Path) -> None:
    terms = sorted(datasets.load_phrases(data)["visible"], key=datasets.compute_random_key)
    model.vocabulary.copy_(embed_phrases(model, terms[:VOCABULARY_SIZE]))
    mean_embedding = model.vocabulary.mean(0)
    direction = normalize(embed_phrases(model, PERSON_PHRASES).mean(0) - mean_embedding, dim=0)
    model.person_embedding.copy_(mean_embedding + PERSON_EMBEDDING_DISTANCE * direction)


@torch.no_grad()
def _set_linear_weights(layer: nn.Linear, weight: np.ndarray, bias: np.ndarray) -> None:
    layer.weight.copy_(torch.from_numpy(weight))
    layer.bias.copy_(torch.from_numpy(bias))


@torch.no_grad()
def fit_kind_classifier(model: GroundingModel, data: Path) -> None:
    inputs, labels, weights = [], [], []
    for kind, phrases in datasets.load_kind_phrases(data, held_out=False).items():
        embeddings = embed_phrases(model, phrases).numpy()
        is_term = kind in ("abstract", "visible")
        evidence_weights = TERM_EVIDENCE_WEIGHTS if is_term else ENTITY_EVIDENCE_WEIGHTS
        for evidence, weight in evidence_weights.items():
            inputs.append(
                np.pad(embeddings, ((0, 0), (0, 1)), constant_values=EVIDENCE_SCALE * evidence)
            )
            labels += [PHRASE_KINDS.index(kind)] * len(phrases)
            weights += [weight] * len(phrases)
    classifier = LogisticRegression(C=KIND_REGULARIZATION, max_iter=1000)
    classifier.fit(np.concatenate(inputs), labels, weights)
    classifier.coef_[:, -1] *= EVIDENCE_SCALE
    _set_linear_weights(model.kind_classifier, classifier.coef_, classifier.intercept_)
    for kind, bias in KIND_PRESENCE_BIASES.items():
        model.kind_presence_bias[PHRASE_KINDS.index(kind)] = bias


def build_training_items(data: Path) -> list[GroundingItem]:
    """The train boxes, plus organizations paired with random images, where they are absent."""
    items, rng = datasets.build_items(data, "train", absent_count=2), random.Random(0)
    paths = sorted({item.image_path for item in items})
    # The few logos in the box data are too few to calibrate absent ones.
    scored_brands = {
        name.lower() for image in datasets.load_boxed_images(data) for name in image.boxes_by_name
    }
    names = datasets.load_phrases(data)["organization"]
    names = [name for name in names if f"{name.lower()} logo" not in scored_brands]
    logo_paths = sorted({item.image_path for item in items if item.group == "logos"})
    items += [
        GroundingItem(rng.choice(rng.choice([paths, logo_paths])), name, "logos")
        for name in rng.choices(names, k=ABSENT_BRAND_COUNT)
    ]
    return sorted(items, key=lambda item: item.image_path)


@torch.no_grad()
def _compute_scorer_inputs(
    model: GroundingModel, items: Sequence[GroundingItem]
) -> tuple[Tensor, list[Tensor]]:
    """Each item's maps, and its image's neighbour weights. `items` are grouped by image."""
    maps, neighbour_weights = [], []
    for path, image_items in groupby(items, key=lambda item: item.image_path):
        image = model.project_images(encode_image(model, path))
        query = model.embed_queries([build_query(*item.phrase) for item in image_items])
        maps.append(model.compute_maps(image, query, model.classify_phrases(query)))
        neighbour_weights += [image["neighbour_weights"]] * len(maps[-1])
    return torch.cat(maps), neighbour_weights


def train_scorer(model: GroundingModel, items: Sequence[GroundingItem]) -> None:
    maps, neighbour_weights = _compute_scorer_inputs(model, items)
    labels = [(item.boxes, bool(item.boxes)) for item in items]
    allowed, spread = map(torch.from_numpy, build_region_targets(labels, isqrt(model.region_count)))
    # A source's weight is the square root of its size, shared equally by present and absent.
    keys = [(item.group, "ccp" in item.image_path.name, bool(item.boxes)) for item in items]
    counts = Counter(keys)
    sample_weights = torch.tensor(
        [max(counts[*key[:2], True], 1) ** 0.5 / counts[key] for key in keys]
    )
    # Every trained name is visible, so the scorer learns presence without the phrase's kind.
    log_kinds = torch.tensor([[0.0 if kind == "visible" else -30.0 for kind in PHRASE_KINDS]])
    optimizer = torch.optim.AdamW(model.scorer.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=STEP_COUNT, pct_start=0.1
    )
    for _ in range(STEP_COUNT):
        rows = torch.multinomial(sample_weights, BATCH_SIZE, replacement=True)
        neighbours = torch.cat([neighbour_weights[row] for row in rows.tolist()])
        log_locations, presence_logits = model.scorer(maps[rows], neighbours)
        log_attention = combine_log_attention(log_locations, presence_logits, log_kinds)
        optimizer.zero_grad()
        compute_region_nll(
            log_attention, allowed[rows], SPREAD_SCALE * spread[rows]
        ).mean().backward()
        optimizer.step()
        schedule.step()


def fit_sentiment(model: GroundingModel, data: Path) -> None:
    """Logistic regression, with the directions of SENTIMENT_PHRASES as a prior."""
    labels = datasets.load_sentiment_labels(data, "train")
    means = torch.stack(
        [embed_phrases(model, SENTIMENT_PHRASES[name].split(", ")).mean(0) for name in POLARITIES]
    )
    directions = SENTIMENT_PHRASE_SCALE * normalize(means - means.mean(0)).numpy()
    feature_map = np.concatenate([np.eye(directions.shape[1]), directions])
    embeddings = torch.cat([encode_image(model, path)["pooled"] for path in labels]).numpy()
    classifier = LogisticRegression(C=SENTIMENT_REGULARIZATION, max_iter=1000)
    classifier.fit(
        embeddings @ feature_map.T, [POLARITIES.index(label) for label in labels.values()]
    )
    _set_linear_weights(model.sentiment, classifier.coef_ @ feature_map, classifier.intercept_)
