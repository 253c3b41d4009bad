"""The image loader for models and pages: upright, RGB, and within limits of size and memory."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Condition
from typing import BinaryIO

from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from aspectlens.annotations.errors import UserError

ImageSource = str | Path | BinaryIO

MAX_PIXELS = 120_000_000
MAX_SIDE = 1600
# One image of the maximum size, and capacity beside it so that ordinary photographs do not wait.
MAX_CONCURRENT_PIXELS = MAX_PIXELS + 50_000_000
# Above this, colour conversion runs on strips, so that it makes no full-size copies.
STRIP_THRESHOLD_PIXELS = 25_000_000
STRIP_PIXELS = 2_000_000

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP", "TIFF")
# What Pillow's plugins raise for a damaged file.
DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)


class ImageError(UserError):
    """An unusable image. `code` is image_missing, image_too_large or image_damaged."""


class _PixelBudget:
    """A weighted semaphore over the pixels that the process is decoding at one time."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._available, self._released = MAX_CONCURRENT_PIXELS, Condition()

    @contextmanager
    def reserve(self, pixel_count: int) -> Iterator[None]:
        with self._released:
            self._released.wait_for(lambda: self._available >= pixel_count)
            self._available -= pixel_count
        try:
            yield
        finally:
            with self._released:
                self._available += pixel_count
                self._released.notify_all()


_pixel_budget = _PixelBudget()
if hasattr(os, "register_at_fork"):  # A child has none of the threads that hold reservations.
    os.register_at_fork(after_in_child=_pixel_budget.reset)


@contextmanager
def open_image(source: ImageSource) -> Iterator[ImageFile.ImageFile]:
    """Open an image and reserve memory to decode it. Decoding errors become ImageError.

    Do not open a second image inside the block: the two reservations could deadlock.
    """
    with _translate_errors(source):
        image = _read_header(source)
        with _pixel_budget.reserve(image.width * image.height):
            try:
                yield image
            finally:
                if isinstance(source, str | Path):
                    image.close()  # Frees the pixels before their reservation ends.


def load_image(source: ImageSource, max_side: int = MAX_SIDE) -> Image.Image:
    """Decode an image, shrunk to fit `max_side`, without its metadata."""
    with open_image(source) as opened:
        opened.draft("RGB", (max_side, max_side))  # A JPEG decodes faster at reduced size.
        opened.getexif()
        opened.info.pop("exif", None)  # Otherwise Pillow rewrites it, and fails on an invalid tag.
        ImageOps.exif_transpose(opened, in_place=True)
        factor = max(opened.size) // max_side
        if factor > 1 and opened.width * opened.height > STRIP_THRESHOLD_PIXELS:
            image = _reduce_in_strips(opened, factor)
        else:
            image = _convert_to_rgb(opened)
        image.thumbnail((max_side, max_side))
    image.info.clear()
    return image


def check_image_header(path: str | Path) -> None:
    """Raise ImageError unless the header is that of an image within the limit. Decodes nothing."""
    with _translate_errors(path):
        _read_header(path).close()


def _read_header(source: ImageSource) -> ImageFile.ImageFile:
    try:
        image = Image.open(source, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        # Constructed directly, because registering the plugin would change Pillow for the process.
        from pillow_heif import HeifImageFile

        if not isinstance(source, str | Path):
            source.seek(0)
        image = HeifImageFile(source)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


@contextmanager
def _translate_errors(source: ImageSource) -> Iterator[None]:
    name = f"The picture {Path(source).name}" if isinstance(source, str | Path) else "The picture"
    try:
        yield
    except FileNotFoundError as error:
        raise ImageError(f"{name} is missing. Check its path.", "image_missing") from error
    except Image.DecompressionBombError as error:
        raise ImageError(
            f"{name} has over {MAX_PIXELS // 10**6} megapixels. Save a smaller copy.",
            "image_too_large",
        ) from error
    except DECODE_ERRORS as error:
        raise ImageError(
            f"{name} is damaged or is not a picture. "
            "Use a whole JPEG, PNG, WebP, GIF or HEIC file.",
            "image_damaged",
        ) from error


def _reduce_in_strips(image: Image.Image, factor: int) -> Image.Image:
    """Convert to RGB and divide both sides by `factor`, one horizontal strip at a time."""
    reduced = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    strip_height = factor * max(STRIP_PIXELS // (image.width * factor), 1)
    for top in range(0, image.height, strip_height):
        strip = image.crop((0, top, image.width, min(top + strip_height, image.height)))
        reduced.paste(_convert_to_rgb(strip).reduce(factor), (0, top // factor))
    return reduced


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit greyscale, which convert() would clip to white.
        image = image.convert("I").point(lambda value: value / 256).convert("L")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        background = Image.new("RGB", image.size, "white")
        background.paste(image, mask=image)
        return background
    return image.convert("RGB")
