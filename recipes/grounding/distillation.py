"""Train the image head of `lens-small`, on dinov2-small, to reproduce the overlays of `lens`."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from aspectlens.annotations.schema import POLARITIES, Aspect, Post
from aspectlens.models.checkpoint import load_checkpoint
from aspectlens.models.collator import Batch
from aspectlens.models.features import build_examples
from aspectlens.models.lens.grounding_model import GroundingModel
from aspectlens.models.lens.grounding_query import build_query
from aspectlens.models.lens.modeling import Lens
from aspectlens.models.lens.region_model import NamedTensors
from aspectlens.models.lens.region_query_model import LearnedQueryModel
from aspectlens.models.tokenization import load_tokenizer
from recipes.grounding import datasets
from recipes.grounding.datasets import Phrase
from recipes.grounding.features import (
    SMALL_IMAGE_BACKBONE,
    SMALL_SIDE,
    build_cached_backbone,
    encode_image,
    load_head,
    save_head,
)

TEMPLATES = (
    "I love the {} so much",
    "The {} was awful.",
    "{} looks great today",
    "Not happy with my {} at all",
    "Look at this {}!",
)
FREQUENT_TERM_COUNT = 400
# For each image: the phrases most similar to it, and random ones, which are mostly absent.
SIMILAR_PHRASE_COUNT, RANDOM_PHRASE_COUNT = 24, 24
EPOCHS, BATCH_SIZE, LEARNING_RATE = 8, 16, 3e-3
PICTURED_WEIGHT = 3  # Few phrases are pictured, and an unweighted student misses most of them.
DEV_SPECIFICITY = 0.9


class TeacherTargets(NamedTuple):
    """The teacher's outputs for one image."""

    phrase_indices: Tensor  # (P,)
    attention: Tensor  # (P, regions + 1)
    sentiment: Tensor  # (polarities,)


def distil_head(data: Path, teacher_path: Path, text_directory: Path, output_path: Path) -> None:
    """`text_directory` is the student's text half, whose states the head's queries read."""
    torch.manual_seed(0)
    cache_directory = teacher_path.parent
    teacher, phrases = load_head(teacher_path, cache_directory), _list_phrases(data)
    labels = datasets.load_sentiment_labels(data, "train")
    paths = [image.path for image in datasets.load_boxed_images(data) if image.split == "train"]
    paths += labels
    targets = _compute_targets(teacher, paths, phrases)
    for path, target in zip(paths, targets, strict=True):
        if path in labels:
            target.sentiment[POLARITIES.index(labels[path])] += 1
            target.sentiment.div_(2)
    text_model = load_text_model(text_directory)
    student = build_student(text_model, cache_directory)
    queries = [embed_phrases(text_model, phrases, template) for template in TEMPLATES]
    _train_student(student, [encode_image(student, path) for path in paths], queries, targets)
    calibrate_presence(student, text_model, data)
    save_head(student, output_path)


@torch.no_grad()
def calibrate_presence(student: LearnedQueryModel, text_model: Lens, data: Path) -> None:
    """Shift the "not pictured" logit, so that DEV_SPECIFICITY of dev's absent names are absent."""
    items = [item for item in datasets.build_items(data, "dev") if not item.boxes]
    queries = embed_phrases(text_model, [item.phrase for item in items], TEMPLATES[0])
    presence_logits = []
    for row, item in enumerate(items):
        image = student.project_images(encode_image(student, item.image_path))
        query = {name: values[row : row + 1] for name, values in queries.items()}
        (log_attention,) = student.attend_regions(image, query)["log_attention"]
        presence_logits.append(log_attention[:-1].logsumexp(0) - log_attention[-1])
    output_layer = student.query[-1]
    assert isinstance(output_layer, torch.nn.Linear)
    output_layer.bias[-1] += torch.stack(presence_logits).quantile(DEV_SPECIFICITY)


def load_text_model(directory: Path) -> Lens:
    model = load_checkpoint(directory)
    assert isinstance(model, Lens)
    return model


def build_student(text_model: Lens, cache_directory: Path | None) -> LearnedQueryModel:
    backbone = build_cached_backbone(SMALL_IMAGE_BACKBONE, SMALL_SIDE, cache_directory)
    return LearnedQueryModel(backbone, text_model.encoder.hidden_size)


@torch.no_grad()
def embed_phrases(text_model: Lens, phrases: Sequence[Phrase], template: str) -> NamedTensors:
    """The query inputs of each phrase, as the aspect of the sentence `template`."""
    start, tokenizer = template.index("{}"), load_tokenizer(text_model.backbone)
    posts = [
        Post(text=template.format(text), aspects=[Aspect(start=start, end=start + len(text))])
        for text, _ in phrases
    ]
    batch = Batch.collate([build_examples(post, tokenizer)[0] for post in posts], text_model.device)
    embeddings = text_model.encoder.embed_words(batch.input_ids, batch.pooling)
    return {
        "span_states": batch.spans.pool_mean(text_model.encode(batch)),
        "span_embeddings": batch.spans.pool_mean(embeddings),
    }


def _list_phrases(data: Path) -> list[Phrase]:
    phrases = [
        datasets.build_phrase(text, kind)
        for kind, texts in datasets.load_phrases(data).items()
        for text in texts
    ]
    phrases += [item.phrase for item in datasets.build_items(data, "train")]
    terms = Counter(
        aspect["text"].lower()
        for row in datasets.read_jsonl(data / "social_posts/train.jsonl")
        for aspect in row["aspects"]
        if aspect["aspect_type"] == "term"
    )
    phrases += [Phrase(text, "term") for text, _ in terms.most_common(FREQUENT_TERM_COUNT)]
    return list(dict.fromkeys(phrases))


@torch.no_grad()
def _compute_targets(
    teacher: GroundingModel, paths: Sequence[Path], phrases: Sequence[Phrase]
) -> list[TeacherTargets]:
    queries = teacher.embed_queries([build_query(*phrase) for phrase in phrases])
    centred = queries["photo_embeddings"] - teacher.vocabulary.mean(0)
    targets = []
    for path in paths:
        image = teacher.project_images(encode_image(teacher, path))
        similarities = (centred @ image["image_embeddings"][0].T).topk(3).values.mean(1)
        indices = torch.cat(
            [
                similarities.topk(SIMILAR_PHRASE_COUNT).indices,
                torch.randint(len(phrases), (RANDOM_PHRASE_COUNT,)),
            ]
        )
        query = {name: values[indices] for name, values in queries.items()}
        attention = teacher.attend_regions(image, query)["log_attention"].exp()
        targets.append(TeacherTargets(indices, attention, image["sentiment_logits"][0].softmax(0)))
    return targets


def _train_student(
    student: LearnedQueryModel,
    features: Sequence[NamedTensors],
    queries: Sequence[NamedTensors],
    targets: Sequence[TeacherTargets],
) -> None:
    rng, step_count = random.Random(0), EPOCHS * len(targets) // BATCH_SIZE
    optimizer = torch.optim.AdamW(student.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=step_count, pct_start=0.1
    )
    student.train()
    for _ in range(step_count):
        optimizer.zero_grad()
        for row in rng.sample(range(len(targets)), BATCH_SIZE):
            image, target = student.project_images(features[row]), targets[row]
            query = {name: x[target.phrase_indices] for name, x in rng.choice(queries).items()}
            weighted = target.attention * student.attend_regions(image, query)["log_attention"]
            region_loss = -(PICTURED_WEIGHT * weighted[:, :-1].sum(1) + weighted[:, -1]).mean()
            sentiment_loss = -target.sentiment @ image["sentiment_logits"][0].log_softmax(0)
            (region_loss + sentiment_loss).backward()
        optimizer.step()
        schedule.step()
    student.eval()
