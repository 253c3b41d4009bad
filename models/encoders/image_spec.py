"""What is known about an image backbone without loading its weights. No torch."""

import json
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.models.encoders.hub import get_backbone_directory
from aspectlens.models.encoders.image_input import IMAGENET_NORMALIZATION, Normalization

SIGLIP_BACKBONE = "google/siglip-base-patch16-224"
SIGLIP_NORMALIZATION = Normalization((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
IMAGE_EXPORT_VERSION = 1  # Increment it when the graphs of `image_export` change.


@dataclass(frozen=True)
class ImageSpec:
    model_type: str  # As in the backbone's config.json.
    hidden_size: int
    patch_size: int  # The side of one region, in pixels.
    fixed_side: int | None = None  # Set if the backbone accepts only this input size.

    @property
    def has_text_tower(self) -> bool:
        return self.model_type == "siglip"

    @property
    def normalization(self) -> Normalization:
        return SIGLIP_NORMALIZATION if self.has_text_tower else IMAGENET_NORMALIZATION

    def count_regions(self, side: int) -> int:
        return (side // self.patch_size) ** 2


# Listed so that text-only use of a checkpoint needs no file of its image backbone.
_KNOWN_SPECS = {
    SIGLIP_BACKBONE: ImageSpec("siglip", 768, 16, 224),
    "facebook/dinov2-small": ImageSpec("dinov2", 384, 14),
}


@cache
def get_image_spec(backbone: str) -> ImageSpec:
    if backbone in _KNOWN_SPECS:
        return _KNOWN_SPECS[backbone]
    config = json.loads((get_backbone_directory(backbone) / "config.json").read_bytes())
    model_type = config.get("model_type")
    if model_type == "siglip":
        vision = config.get("vision_config", {})  # Default values are not stored.
        defaults = {"hidden_size": 768, "patch_size": 16, "image_size": 224}
        return ImageSpec(model_type, *(vision.get(key, value) for key, value in defaults.items()))
    if model_type == "resnet":
        return ImageSpec(model_type, config["hidden_sizes"][-1], 32)
    if "hidden_size" in config and "patch_size" in config:
        return ImageSpec(model_type, config["hidden_size"], config["patch_size"])
    raise UserError(
        f"picture_backbone {backbone} has model_type {model_type!r}, which is not a supported "
        f"image encoder. Use {' or '.join(_KNOWN_SPECS)}."
    )


def get_image_export_name(backbone: str, side: int) -> str:
    """The directory name of an export, which all checkpoints with these options share."""
    key = backbone
    if (weights_path := Path(backbone) / "model.safetensors").is_file():
        key = f"{weights_path.resolve()} {weights_path.stat().st_mtime_ns}"
    return f"image-{sha256(key.encode()).hexdigest()[:16]}-{side}-{IMAGE_EXPORT_VERSION}"
