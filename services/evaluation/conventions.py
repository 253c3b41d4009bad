"""The scoring conventions that a benchmark's file format implies."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from aspectlens.annotations.schema import Aspect, Post, Scheme, Split

ScoredSplit = Literal[Split, "all"]

_HANDLE_MARKER = re.compile(r"(?<!RT )@ ?(?=\w)")


class Convention(NamedTuple):
    scheme: Scheme | None = None
    is_review_set: bool = False  # Only what is evaluated is labelled.
    may_be_twitter15: bool = False
    implies_domain: bool = True  # Whether the texts are of the scheme's usual domain.


_CONVENTIONS = {
    **dict.fromkeys(
        ("tombert", "tombert-txt", "vlp", "conll", "kef"),
        Convention("twitter", may_be_twitter15=True),
    ),
    **dict.fromkeys(("acl14", "newsmtsc"), Convention("twitter", implies_domain=False)),
    **dict.fromkeys(("semeval", "pyabsa", "pyabsa-atepc"), Convention("semeval")),
    **dict.fromkeys(("aste", "acos", "asqp"), Convention("general", is_review_set=True)),
}


def get_convention(format_names: Iterable[str]) -> Convention:
    """The convention that all of `format_names` share, or the default one."""
    conventions = {_CONVENTIONS.get(name, Convention()) for name in format_names}
    return conventions.pop() if len(conventions) == 1 else Convention()


def follows_twitter15(posts: Sequence[Post]) -> bool:
    """Whether the labels include `#` and omit handles. Twitter-17 does the opposite."""
    votes = 0
    for post in posts:
        starts = {aspect.start for aspect in post.aspects or ()}
        for handle in _HANDLE_MARKER.finditer(post.text):
            votes += -1 if {handle.start(), handle.end()} & starts else 1
        for aspect in post.aspects or ():
            votes += aspect.text.startswith("#") - _is_preceded_by(post, aspect, "#")
    return votes > 0


def trim_hashtags(post: Post) -> Post:
    """A copy of `post` whose aspects do not start with `#`."""

    def trim_aspect(aspect: Aspect) -> Aspect:
        text = aspect.text.removeprefix("#").lstrip() or aspect.text
        return aspect.model_copy(update={"start": aspect.end - len(text), "text": text})

    aspects = post.aspects and [trim_aspect(aspect) for aspect in post.aspects]
    return post.model_copy(update={"aspects": aspects})


def drop_handles(post: Post) -> Post:
    """A copy of `post` without the aspects that are `@handles`."""
    aspects = post.aspects and [
        aspect
        for aspect in post.aspects
        if not (aspect.text.startswith("@") or _is_preceded_by(post, aspect, "@"))
    ]
    return post.model_copy(update={"aspects": aspects})


def _is_preceded_by(post: Post, aspect: Aspect, marker: str) -> bool:
    return post.text[: aspect.start].rstrip().endswith(marker)
