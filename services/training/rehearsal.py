"""Pseudo-labels from the parent model, which keep fine-tuning from erasing what it knows.

The rehearsal texts are model-written. They need none of the data that the parent was trained on.
"""

import random
from collections.abc import Collection, Sequence
from pathlib import Path

from aspectlens.annotations.annotation import Annotation, LabelField
from aspectlens.annotations.duplicates import compute_text_hash
from aspectlens.annotations.schema import Post
from aspectlens.models.base import AspectModel
from aspectlens.models.config import Calibration
from aspectlens.models.features import Example, build_examples
from aspectlens.models.outputs import PredictOptions
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.postprocessing import build_predicted_post, predict_windows

TEXTS_PATH = Path(__file__).with_suffix(".txt")


def build_rehearsal_examples(
    parent: AspectModel, fields: Collection[LabelField], token_budget: float, rows: Sequence[Post]
) -> list[Example]:
    """Rehearsal texts of up to `token_budget` tokens, labelled by `parent` with `fields`.

    A text that duplicates one of the user's `rows`, of any split, is omitted.
    """
    tokenizer = load_tokenizer(parent.backbone)
    excluded = {compute_text_hash(post.text) for post in rows}
    texts = TEXTS_PATH.read_text(encoding="utf-8").splitlines()
    random.Random(0).shuffle(texts)
    posts = []
    for post in (Post(text=text) for text in texts if compute_text_hash(text) not in excluded):
        token_budget -= sum(len(window.input_ids) for window in build_examples(post, tokenizer))
        if token_budget < 0:
            break
        posts.append(post)
    predictions = _predict_annotations(parent, posts, fields, PredictOptions())
    return [
        example
        for post, prediction in zip(posts, predictions, strict=True)
        for example in build_examples(_apply_annotation(post, prediction), tokenizer)
    ]


def fill_unlabelled_fields(
    parent: AspectModel, posts: Sequence[Post], fields: Collection[LabelField]
) -> list[Post]:
    """`posts`, with the predictions of `parent` in those of `fields` that they do not label."""
    results = list(posts)
    indexes = [index for index, post in enumerate(posts) if _lacks_any_field(post, fields)]
    options = PredictOptions(given=True, fill_missing=True)
    predictions = _predict_annotations(parent, [posts[index] for index in indexes], fields, options)
    for index, prediction in zip(indexes, predictions, strict=True):
        if label := Annotation.from_post(posts[index]):
            results[index] = _apply_annotation(posts[index], label.inherit_fields(prediction))
    return results


def _lacks_any_field(post: Post, fields: Collection[LabelField]) -> bool:
    return any(
        getattr(owner, field) is None
        for field in fields
        for owner in ([post] if field == "implicit_aspects" else post.aspects or [])
    )


def _predict_annotations(
    model: AspectModel,
    posts: Sequence[Post],
    fields: Collection[LabelField],
    options: PredictOptions,
) -> list[Annotation]:
    windows = [build_examples(post, load_tokenizer(model.backbone)) for post in posts]
    outputs = predict_windows(model, windows, options)
    predictions = (
        build_predicted_post(post, post_windows, output, options, Calibration())
        for post, post_windows, output in zip(posts, windows, outputs, strict=True)
    )
    return [(Annotation.from_post(post) or Annotation()).restrict(fields) for post in predictions]


def _apply_annotation(post: Post, annotation: Annotation) -> Post:
    update = {"aspects": annotation.aspects, "implicit_aspects": annotation.implicit_aspects}
    return post.model_copy(update=update)
