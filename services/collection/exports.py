"""Take an analysis's predictions and counts out: to a file, or to a project for labelling."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aspectlens.annotations.db.ingest import ImportSummary, import_posts
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.formats import format_warnings, write_posts
from aspectlens.annotations.formats.delimited import write_rows
from aspectlens.annotations.schema import POLARITIES, Post
from aspectlens.services.collection.analysis import iter_categorized_posts
from aspectlens.services.collection.dataset import Dataset, mask_first
from aspectlens.services.collection.query import Scope


def write_predictions(scope: Scope, path: Path, format_name: str) -> list[str]:
    """Write every post, whatever the filters, and return what the format could not hold."""
    posts = map(_restore_image_name, iter_categorized_posts(scope))
    return format_warnings(write_posts(posts, path, format_name))


def _restore_image_name(post: Post) -> Post:
    """Replace the path on the server with the name that the uploaded file gave."""
    post.picture, post.picture_name = post.picture_name, None
    return post


def write_counts(scope: Scope, path: Path) -> None:
    write_rows(path, ["aspect", *POLARITIES, "kind"], _iter_count_rows(scope))


def _iter_count_rows(scope: Scope) -> Iterator[list[object]]:
    for kind, mentions in scope.topics.mentions.items():
        counts = np.array([mentions.count_posts(scope.mask, polarity) for polarity in POLARITIES]).T
        for code in np.argsort(-counts.sum(1), kind="stable"):
            if counts[code].any():
                yield [mentions.labels[code], *counts[code].tolist(), kind]


def send_least_confident(dataset: Dataset, store: Store, project: str, count: int) -> ImportSummary:
    """Add `count` distinct texts to the train split of `project`, without their predictions."""
    candidates = np.flatnonzero(mask_first(dataset.text_hashes, dataset.is_unique))
    post_ids = candidates[np.argsort(dataset.confidences[candidates], kind="stable")[:count]]
    posts = (
        post.as_label().model_copy(update={"aspects": None, "implicit_aspects": None})
        for post in dataset.results.iter_posts(post_ids)
    )
    return import_posts(store, project, posts, model_selected=True)
