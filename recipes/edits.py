"""Edit a post's text and keep its spans aligned."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from aspectlens.annotations.schema import Aspect, Post, Span

SpanType = TypeVar("SpanType", bound=Span)


def apply_edits(post: Post, edits: Iterable[tuple[int, int, str]]) -> Post:
    """A copy of `post` with each (start, end, replacement). No edit may cross a span's boundary."""
    edits = sorted(edits)
    text = post.text
    for start, end, replacement in reversed(edits):
        text = text[:start] + replacement + text[end:]
    deltas = [(start, end, len(replacement) - (end - start)) for start, end, replacement in edits]

    def move_span(span: SpanType) -> SpanType:
        start = span.start + sum(delta for _, end, delta in deltas if end <= span.start)
        end = span.end + sum(delta for start, _, delta in deltas if start < span.end)
        moved = span.model_copy(update={"start": start, "end": end, "text": text[start:end]})
        if isinstance(moved, Aspect) and moved.opinions:
            moved.opinions = [*map(move_span, moved.opinions)]  # type: ignore[arg-type]
        return moved

    return post.model_copy(
        update={
            "text": text,
            "aspects": post.aspects and [*map(move_span, post.aspects)],
            "implicit_aspects": post.implicit_aspects and [*map(move_span, post.implicit_aspects)],
        }
    )


def concatenate_posts(posts: Sequence[Post]) -> Post:
    """Several posts as one text. A field is labelled only if it is in all of them."""
    text, shifted = "", []
    for post in posts:
        shifted.append(apply_edits(post, [(0, 0, text)]))
        text = shifted[-1].text + (" " if post.text.endswith((".", "!", "?")) else ". ")
    fields = {
        name: [span for post in shifted for span in getattr(post, name)]
        for name in ("aspects", "implicit_aspects")
        if all(getattr(post, name) is not None for post in posts)
    }
    return Post.model_validate({"text": text.rstrip(), **fields})
