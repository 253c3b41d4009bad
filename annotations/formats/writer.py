"""Write posts in any format, and count what the format cannot hold."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from aspectlens.annotations.annotation import IMAGE_FIELDS
from aspectlens.annotations.atomic_write import reserve_temp_path
from aspectlens.annotations.formats.registry import (
    ALL_FEATURES,
    ASPECT_LABEL_FIELDS,
    WRITABLE_FORMATS,
    Format,
    find_format,
)
from aspectlens.annotations.schema import Post

# What a loss is called, where that is not "their aspects' FIELD".
LOSS_NAMES = {
    "id": "their id",
    "picture": "their picture",
    "columns": "their other columns",
    "complete": '"complete": false, so they now look fully labelled',
    "implicit_aspects": "their implicit aspects",
    "aspect_keys": "their aspects' other keys",
    **dict.fromkeys(IMAGE_FIELDS, 'their boxes and "not pictured" marks'),
}


def choose_format(path: Path, name: str | None) -> Format:
    """The named format, else the first that has the path's suffix, else JSON Lines."""
    if name:
        return find_format(name, to_write=True)
    suffix, default = path.suffix.lower(), WRITABLE_FORMATS["jsonl"]
    matches = (candidate for candidate in WRITABLE_FORMATS.values() if candidate.suffix == suffix)
    return default if suffix in (".json", ".txt") else next(matches, default)


def write_posts(posts: Iterable[Post], path: Path, format_name: str | None = None) -> Counter[str]:
    """Stream posts to `path`, which is replaced atomically. Return the losses, counted."""
    file_format = choose_format(path, format_name)
    losses: Counter[str] = Counter()
    fitted = (fit_post(post, file_format, losses) for post in posts)
    write_fitted_posts(filter(None, fitted), path, file_format, losses)
    return losses


def write_fitted_posts(
    posts: Iterable[Post], path: Path, file_format: Format, losses: Counter[str]
) -> None:
    """Write posts that `fit_post` returned. None of them, and none of their spans, is omitted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with reserve_temp_path(path) as temp_path:
        file_format.write(posts, temp_path, losses)


def fit_post(post: Post, file_format: Format, losses: Counter[str]) -> Post | None:
    """The post with the spans that `file_format` can hold, or None if it must be left out."""
    features = file_format.features
    if post.aspects is None and "unlabelled" not in features:
        losses["unlabelled posts left out, which would look as if they had no aspects"] += 1
        return None
    hook = file_format.find_hook("fit_post")
    fitted: Post | None = hook(post, losses) if hook else post
    if fitted and features != ALL_FEATURES:
        lost = _list_used_features(fitted, file_format.native_keys) - features
        for name in sorted({LOSS_NAMES.get(key, f"their aspects' {key}") for key in lost}):
            losses[f"posts written without {name}"] += 1
    return fitted


def _list_used_features(post: Post, native_keys: frozenset[str]) -> set[str]:
    is_used = {
        "id": post.id is not None,
        "picture": post.picture,
        "columns": post.get_columns().keys() - native_keys,
        "complete": not post.complete,
        "implicit_aspects": post.implicit_aspects,
        "aspect_keys": any(
            (span.model_extra or {}).keys() - native_keys for span in post.iter_spans()
        ),
    }
    features = {feature for feature, value in is_used.items() if value}
    for span in (*(post.aspects or ()), *(post.implicit_aspects or ())):
        features.update(
            name for name in ASPECT_LABEL_FIELDS if getattr(span, name, None) not in (None, [])
        )
    return features
