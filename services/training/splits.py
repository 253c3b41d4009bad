"""Divide posts into those that a run trains on and its dev posts."""

import hashlib
import logging
from collections.abc import Iterable

from aspectlens.annotations.duplicates import normalize_text, remove_leaks
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post

MIN_POSTS_FOR_DEV_SPLIT = 200

logger = logging.getLogger(__name__)


def split_posts(posts: Iterable[Post], dev: Iterable[Post] | None) -> tuple[list[Post], list[Post]]:
    """The labelled train posts and dev posts, without duplicates of a later split's posts.

    `dev` contributes its dev rows, or if it has none, all of its rows that are not test rows.
    """
    rows = list(posts)
    all_rows = rows + _assign_dev_split(list(dev or ()))
    labelled = [post for post in remove_leaks(all_rows) if _is_labelled(post)]
    train_posts = [post for post in labelled if post.split in (None, "train")]
    dev_posts = [post for post in labelled if post.split == "dev"]
    if leak_count := sum(map(_is_labelled, all_rows)) - len(labelled):
        logger.warning("Left out %d posts that duplicate a dev or test post.", leak_count)
    if not train_posts:
        raise UserError(
            f"None of the {len(rows):,} posts can be trained on. Training needs posts that have "
            '"aspects" and are not in the dev or test split.',
            "no_training_posts",
        )
    if dev is None and not dev_posts and len(train_posts) >= MIN_POSTS_FOR_DEV_SPLIT:
        remaining = [post for post in train_posts if not is_in_dev_tenth(post)]
        if remaining:
            return remaining, [post for post in train_posts if is_in_dev_tenth(post)]
    return train_posts, dev_posts


def is_in_dev_tenth(post: Post) -> bool:
    """A fixed tenth of all texts, the same for duplicates."""
    digest = hashlib.sha256(normalize_text(post.text).encode(errors="replace")).digest()
    return int.from_bytes(digest[:4]) % 10 == 0


def _assign_dev_split(posts: list[Post]) -> list[Post]:
    if any(post.split == "dev" for post in posts):
        return [post for post in posts if post.split in ("dev", "test")]
    return [
        post if post.split == "test" else post.model_copy(update={"split": "dev"}) for post in posts
    ]


def _is_labelled(post: Post) -> bool:
    return post.aspects is not None and not post.error and bool(post.text.strip())
