"""The definition of a duplicate post, and the rule that keeps duplicates in one split.

Three relations, from the widest to the narrowest:
- equal `compute_text_hash`: the posts share a split, and training treats them as one text;
- equal `extract_body`, image and split: the store labels them once (state "copy");
- equal `compute_record_hash`: they are the same record, repeated.
"""

import html
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

from pydantic_core import to_json

from aspectlens.annotations.annotation import IMAGE_FIELDS, Annotation, SpanType, clear_fields
from aspectlens.annotations.schema import SPLITS, Post, Split

EVALUATION_RATIO = 0.2  # Half of it is dev, half test.

_LINK_START = r"(?:https?://|\bwww\.|pic\.twitter\.com/)"
_LINK = re.compile(rf"{_LINK_START}\S+", re.IGNORECASE)
# Unlike `_LINK`, it ends at the first non-ASCII character: an emoji may follow with no space.
_ASCII_LINK = re.compile(rf"{_LINK_START}[!-~]+…?", re.IGNORECASE)
_RETWEET = re.compile(r"\brt @ ?\w+ ?:?", re.IGNORECASE)
_LEADING_RETWEETS = re.compile(rf"\s*(?:{_RETWEET.pattern}\s*)*", re.IGNORECASE)
_VARIANTS = {"’": "'", "‘": "'", "`": "'", "“": '"', "”": '"', "…": "...", "\ufe0f": ""}
_VARIANT = re.compile(f"[{''.join(_VARIANTS)}]")


def normalize_text(text: str) -> str:
    """`text` without case, spacing, links, "RT @name:", HTML entities and Unicode variants.

    A text that consists of links keeps them, so that two such posts differ.
    """
    text = unicodedata.normalize("NFC", html.unescape(text))
    text = strip_retweet_markers(text).strip() or text
    text = _ASCII_LINK.sub("", text).strip() or text
    return "".join(_VARIANT.sub(lambda match: _VARIANTS[match[0]], text).casefold().split())


def compute_text_hash(text: str) -> int:
    """A signed 64-bit hash that is equal for duplicates. Changing it needs a migration."""
    return _compute_hash(normalize_text(text))


def compute_record_hash(post: Post) -> int:
    """A hash that is equal for posts with the same id, text, image and columns."""
    identity = (post.id, post.text, post.picture_name or post.picture, post.get_columns())
    return _compute_hash(repr(to_json(identity, fallback=str)))


def is_retweet(text: str) -> bool:
    return _RETWEET.match(text.lstrip()) is not None


def strip_retweet_markers(text: str) -> str:
    return _RETWEET.sub(" ", text) if "@" in text else text


def compute_seed(text: str) -> int:
    """The seed of a post's default split and random key, stored as `posts.family`.

    It keeps word boundaries, so that a text gets the same default split in every release.
    """
    text = strip_retweet_markers(_LINK.sub(" ", unicodedata.normalize("NFC", text)))
    return _compute_hash(" ".join(text.casefold().split()))


def compute_split(seed: int) -> Split:
    value = seed % 1000 / 1000
    if value >= EVALUATION_RATIO:
        return "train"
    return "dev" if value < EVALUATION_RATIO / 2 else "test"


def compute_random_key(seed: int) -> float:
    """Map `seed` to a deterministic value in [0, 1), independent of the split."""
    return seed // 1000 % 10**9 / 10**9


def assign_split(requested: Split | None, duplicate_splits: Collection[Split], seed: int) -> Split:
    """`requested`, else the duplicates' split (test before dev before train), else the default."""
    return requested or max(duplicate_splits, key=SPLITS.index, default=None) or compute_split(seed)


def is_leak(split: Split | None, duplicate_splits: Iterable[Split]) -> bool:
    """Whether a train post duplicates a dev or test post, or a dev post a test post."""
    return any(SPLITS.index(other) > SPLITS.index(split or "train") for other in duplicate_splits)


def remove_leaks(posts: Iterable[Post]) -> list[Post]:
    """`posts` without those for which `is_leak` holds. Unlabelled posts count as duplicates."""
    hashed = [(post, compute_text_hash(post.text)) for post in posts]
    splits: dict[int, set[Split]] = {}
    for post, text_hash in hashed:
        if post.split and post.split != "train":
            splits.setdefault(text_hash, set()).add(post.split)
    return [post for post, key in hashed if not is_leak(post.split, splits.get(key, ()))]


def is_blind(split: str, seed: int, blind_ratio: float) -> bool:
    """Whether a post is shown without its suggestion."""
    return split != "train" and compute_random_key(seed) < blind_ratio


def extract_body(text: str) -> str:
    """`text` without its leading "RT @name:" and trailing links."""
    words = text[_find_body_start(text) :].split(" ")
    while words and (not words[-1].strip() or _LINK.fullmatch(words[-1].strip())):
        words.pop()
    return " ".join(words).rstrip() or text


def transfer_annotation(
    annotation: Annotation, source_text: str, target_text: str, same_image: bool = True
) -> Annotation:
    """Move `annotation` to a text with the same body. Spans that the target lacks are dropped."""
    if source_text == target_text and same_image:
        return annotation
    offset = _find_body_start(target_text) - _find_body_start(source_text)

    def select_present(spans: Sequence[SpanType]) -> list[SpanType]:
        return [
            span
            for span in spans
            if span.start >= 0 and target_text[span.start : span.end] == span.text
        ]

    aspects = select_present([aspect.shift(offset) for aspect in annotation.aspects])
    for aspect in aspects:
        aspect.opinions = aspect.opinions and select_present(aspect.opinions)
    if not same_image:
        aspects = [clear_fields(aspect, IMAGE_FIELDS) for aspect in aspects]
    implicit = annotation.implicit_aspects and select_present(
        [span.shift(offset) for span in annotation.implicit_aspects]
    )
    return annotation.model_copy(update={"aspects": aspects, "implicit_aspects": implicit})


def _find_body_start(text: str) -> int:
    prefix = _LEADING_RETWEETS.match(text)
    return prefix.end() if prefix else 0


def _compute_hash(text: str) -> int:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
