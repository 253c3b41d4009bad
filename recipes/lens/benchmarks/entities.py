"""The entity types of Twitter's train splits, and rewrites that swap names of one type."""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from aspectlens.annotations.schema import Aspect, Post
from recipes.edits import apply_edits


def load_entity_types(data: Path) -> dict[str, str]:
    """Person, location, organization or other, by name."""
    entity_types: dict[str, str] = {}
    for path in sorted(data.glob("twitter201?/derived/kef_anp_train.txt")):
        lines = path.read_text(encoding="utf-8").split("\n")
        names = (name.removeprefix("#").strip() for name in lines[1::7])
        entity_types |= dict(zip(names, lines[3::7], strict=False))
    return entity_types


def swap_aspects(
    posts: Sequence[Post], entity_types: dict[str, str], ratio: float, rng: random.Random
) -> list[Post]:
    """Replace aspects by others of their type, so that the context decides and not the name."""

    def get_key(post: Post, aspect: Aspect) -> tuple[str, bool]:
        is_tag = post.text[: aspect.start].rstrip().endswith(("#", "@"))
        return entity_types.get(aspect.text, ""), is_tag

    names = defaultdict(list)
    for post in posts:
        for aspect in post.aspects or ():
            names[get_key(post, aspect)].append(aspect.text)
    return [
        apply_edits(
            post,
            [
                (aspect.start, aspect.end, rng.choice(names[get_key(post, aspect)]))
                for aspect in post.aspects or ()
                if rng.random() < ratio
            ],
        )
        for post in posts
    ]
