"""An image file as the input of an image encoder. No torch."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from aspectlens.annotations.images import ImageError, load_image

_DECODED_MAX_SIDE = 448


class Normalization(NamedTuple):
    """The mean and standard deviation of each RGB channel, on a scale of 0 to 1."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]


IMAGENET_NORMALIZATION = Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class ImageFile:
    """One version of an image file: the key under which its features are cached."""

    path: str
    version: tuple[int, int]  # Modification time in nanoseconds, and size in bytes.

    @classmethod
    def from_path(cls, path: str) -> Self:
        """Raises ImageError unless the file at `path` decodes."""
        if "://" in path:
            raise ImageError(
                "The picture is a link. Download it and give the file's path.", "image_missing"
            )
        try:
            status = Path(path).stat()
        except (OSError, ValueError) as error:
            raise ImageError(
                f"The picture {Path(path).name} is missing. Check its path.", "image_missing"
            ) from error
        image = cls(path, (status.st_mtime_ns, status.st_size))
        _decode_image(image)
        return image

    def load_pixels(
        self, side: int, normalization: Normalization = IMAGENET_NORMALIZATION
    ) -> np.ndarray:
        """(3, side, side), resized without cropping, so that the patch grid covers the image."""
        pixels = np.asarray(_decode_image(self).resize((side, side), Image.Resampling.BILINEAR))
        mean, std = np.array(normalization, dtype=np.float32) * 255
        return ((pixels - mean) / std).transpose(2, 0, 1)


@lru_cache(maxsize=128)
def _decode_image(image: ImageFile) -> Image.Image:
    return load_image(image.path, _DECODED_MAX_SIDE)
