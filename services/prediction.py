"""Predict a stream of posts, with categories, for the commands and the Python API."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, tee
from typing import Any

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import CategoryDefinition, Post, Scheme
from aspectlens.services.inference.predictor import predict
from aspectlens.services.model_store import find_model

MIN_CHARACTERS_FOR_EXPORT = 60_000  # PyTorch predicts less text before an int8 export is built.


def is_worth_exporting(posts: Iterable[Post]) -> bool:
    """Whether `posts` have enough text to wait for an export. Reads only as many as necessary."""
    character_counts = accumulate(len(post.text) + 1 for post in posts)
    return any(count >= MIN_CHARACTERS_FOR_EXPORT for count in character_counts)


def predict_with_categories(
    posts: Iterable[Post],
    model: str,
    *,
    scheme: Scheme | None = None,
    categories: Sequence[CategoryDefinition] = (),
    **options: Any,
) -> Iterator[Post]:
    """`predictor.predict`, which takes `options`, with one of `categories` for each finding.

    A model that was trained on exactly these categories assigns them itself.
    """
    stream, lookahead = tee(posts)
    options["wait_for_export"] = is_worth_exporting(lookahead)
    del lookahead  # Otherwise `tee` would buffer every post for it.
    predictions = predict(stream, model, scheme=scheme, **options)
    names = {category.name for category in categories}
    uses_category_head = options.get("fill_missing") or not options.get("given")
    if not names or (uses_category_head and names == set(find_model(model, scheme).categories)):
        return predictions
    from aspectlens.services.categories.assignment import assign_categories

    return assign_categories(predictions, categories)


def check_predictions(posts: Iterable[Post], on_message: Callable[[str], None]) -> Iterator[Post]:
    """Yield `posts`, then report their errors and warnings. Raise UserError if none succeeded."""
    post_count = 0
    counts: Counter[str] = Counter()
    first_messages: dict[str, str] = {}
    for post in posts:
        post_count += 1
        for kind, message in (("an error", post.error), ("a warning", post.warning)):
            if message:
                counts[kind] += 1
                first_messages.setdefault(kind, message)
        yield post
    if not post_count:
        raise UserError("There are no posts to analyse. Give at least one.", "no_posts")
    if counts["an error"] == post_count:
        message = f"No post could be analysed. {first_messages['an error']}"
        raise UserError(message, "no_valid_posts")
    for kind, message in first_messages.items():
        on_message(f"Posts with {kind}: {counts[kind]:,} of {post_count:,}. The first: {message}")
