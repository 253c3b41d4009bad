"""The image store: each image once, named by its hash, without metadata.

Metadata is removed on import, so that no served, exported or backed-up image reveals where it was
taken. A file without metadata is stored unchanged.
"""

import os
import re
from collections.abc import Iterable
from hashlib import sha256
from io import BytesIO
from pathlib import Path

from PIL import Image
from sqlalchemy import ColumnElement, select, true

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import posts
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.images import MAX_PIXELS, MAX_SIDE, ImageError, load_image, open_image

MAX_IMAGE_BYTES = 200 * 2**20
IMAGE_NAME_PATTERN = re.compile(r"[0-9a-f]{32}\.(jpg|png|webp|gif)")

_SUFFIXES = {"JPEG": "jpg", "PNG": "png", "WEBP": "webp", "GIF": "gif"}  # What browsers show.
_HARMLESS_INFO = {
    *("jfif", "jfif_version", "jfif_unit", "jfif_density", "progressive", "progression"),
    *("adobe", "adobe_transform", "dpi", "aspect", "icc_profile", "gamma", "srgb", "chromaticity"),
    *("interlace", "transparency", "background", "version", "duration", "loop", "timestamp"),
}
_HARMLESS_SEGMENTS = (b"JFIF", b"ICC_PROFILE", b"Adobe")


def store_image(store: Store, source: str | Path) -> str:
    """Store an image, and return its stored name. Raises ImageError if it is unusable."""
    content, suffix = sanitize_image(Path(source))
    name = f"{sha256(content).hexdigest()[:32]}.{suffix}"
    path = _get_path(store, name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(content)
    return name


def sanitize_image(source: Path) -> tuple[bytes, str]:
    """The image's content without metadata, in a format that browsers show, and its suffix."""
    if not os.path.isfile(source):  # noqa: PTH113  # Path.is_file raises for an overlong name.
        raise ImageError(f"The picture {source.name} is missing. Check its path.", "image_missing")
    if source.stat().st_size > MAX_IMAGE_BYTES:
        raise ImageError(
            f"The picture {source.name} is over {MAX_IMAGE_BYTES >> 20} MB. Use a smaller one.",
            "image_too_large",
        )
    load_image(source, max_side=64)  # Only decoding shows that the file is complete.
    content = source.read_bytes()
    with open_image(BytesIO(content)) as image:
        image_format = image.format if image.format in _SUFFIXES else "JPEG"
        if image.format == image_format and not _may_hold_metadata(image, content):
            return content, _SUFFIXES[image_format]
    sanitized = BytesIO()
    load_image(source, max_side=MAX_PIXELS).save(sanitized, image_format, quality=92)
    return sanitized.getvalue(), _SUFFIXES[image_format]


def get_image_path(store: Store, name: str) -> Path:
    """The file of a stored image, at full size."""
    if IMAGE_NAME_PATTERN.fullmatch(name) and (path := _get_path(store, name)).is_file():
        return path
    raise UserError("That picture is not in the store. Import the post's picture again.")


def resolve_image_file(store: Store, name: str | None) -> str | None:
    """The path of a stored image, as `Post.picture` holds it."""
    return None if name is None else str(_get_path(store, name))


def get_display_path(store: Store, name: str) -> Path:
    """The file to show on a page: the image, or a downscaled copy if it exceeds `MAX_SIDE`."""
    path, downscaled = get_image_path(store, name), _get_downscaled_path(store, name)
    if downscaled.exists():
        return downscaled
    with open_image(path) as image:
        if max(image.size) <= MAX_SIDE:
            return path
    downscaled.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(downscaled) as file:
        load_image(path).save(file, "JPEG", quality=88)
    return downscaled


def get_relative_path(name: str) -> str:
    """The path of a stored image, relative to the store's home."""
    return f"pictures/{name[:2]}/{name}"


def list_used_images(store: Store, condition: ColumnElement[bool] | None = None) -> set[str]:
    """The images of all posts, or of those that meet `condition`."""
    query = select(posts.c.picture).where(posts.c.picture.is_not(None))
    with store.read_transaction() as db:
        return set(db.scalars(query.where(true() if condition is None else condition)))


def list_stored_images(store: Store) -> set[str]:
    names = (path.name for path in store.images_directory.glob("*/*"))
    return set(filter(IMAGE_NAME_PATTERN.fullmatch, names))


def delete_images(store: Store, names: Iterable[str]) -> None:
    """The caller must hold the bulk lock, or an import could be about to use one."""
    for name in names:
        _get_path(store, name).unlink(missing_ok=True)
        _get_downscaled_path(store, name).unlink(missing_ok=True)


def _get_path(store: Store, name: str) -> Path:
    return store.home / get_relative_path(name)


def _get_downscaled_path(store: Store, name: str) -> Path:
    return store.home / "cache" / "pictures" / f"{name}.jpg"


def _may_hold_metadata(image: Image.Image, content: bytes) -> bool:
    if image.format == "JPEG":
        segments = getattr(image, "applist", [])
        # Phones append whole videos after the end marker.
        if not content.endswith(b"\xff\xd9") or image.mode == "CMYK":
            return True
        return any(not data.startswith(_HARMLESS_SEGMENTS) for _, data in segments)
    image.load()  # A PNG may keep its text after its pixels.
    if image.mode.startswith("I") or getattr(image, "private_chunks", None):
        return True
    return not image.info.keys() <= _HARMLESS_INFO or b"XMP DataXMP" in content
