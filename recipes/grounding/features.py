"""Image heads on int8 backbones whose outputs are cached on disk, so that a run resumes."""

from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.encoders.image_export import export_image_backbone
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_runtime import ImageBackboneOnnx
from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE, get_image_export_name
from aspectlens.models.lens.grounding_model import GroundingModel
from aspectlens.models.lens.region_model import NamedTensors, RegionModel

SIDE = 224
SMALL_IMAGE_BACKBONE, SMALL_SIDE = "facebook/dinov2-small", 196  # The same 14 x 14 grid.
TENSOR_PREFIX = "regions."


def _hash_key(key: bytes) -> str:
    return sha256(key).hexdigest()[:24]


class DiskCachedBackbone(ImageBackboneOnnx):
    """The towers that prediction uses, exported to `directory`, with their outputs beside them."""

    def __init__(self, directory: Path, backbone: str, side: int) -> None:
        export_directory = directory / get_image_export_name(backbone, side)
        export_image_backbone(backbone, side, export_directory)
        super().__init__(export_directory, backbone, side)
        self.image_directory = export_directory.with_suffix(".images")
        self.prompt_directory = export_directory.with_suffix(".prompts")
        self.image_directory.mkdir(exist_ok=True)
        self.prompt_directory.mkdir(exist_ok=True)

    def encode_image(self, image: ImageFile, thread_count: int = 1) -> dict[str, np.ndarray]:
        path = self.image_directory / f"{_hash_key(Path(image.path).read_bytes())}.npz"
        if not path.exists():
            features = super().encode_image(image, torch.get_num_threads())
            arrays: dict = {name: values.astype(np.float16) for name, values in features.items()}
            with atomic_write(path) as file:
                np.savez(file, **arrays)
        with np.load(path) as archive:
            return dict(archive)

    def embed_prompt(self, prompt: str, thread_count: int = 1) -> np.ndarray:
        path = self.prompt_directory / f"{_hash_key(prompt.encode())}.npy"
        if not path.exists():
            with atomic_write(path) as file:
                np.save(file, super().embed_prompt(prompt, torch.get_num_threads()))
        return np.load(path)


def build_cached_backbone(name: str, side: int, cache_directory: Path | None) -> ImageBackbone:
    """The cached int8 towers, or fp32 ones without `cache_directory`."""
    image_backbone = ImageBackbone(name, side)
    if cache_directory:
        image_backbone.runtime = DiskCachedBackbone(cache_directory, name, side)
    return image_backbone


def build_grounding_model(cache_directory: Path | None) -> GroundingModel:
    return GroundingModel(build_cached_backbone(SIGLIP_BACKBONE, SIDE, cache_directory))


def load_head(weights_path: Path, cache_directory: Path | None) -> GroundingModel:
    """The SigLIP head in `weights_path`, which may be a whole checkpoint's weights."""
    model = build_grounding_model(cache_directory)
    model.load_state_dict(
        {
            name.removeprefix(TENSOR_PREFIX): values
            for name, values in load_file(weights_path).items()
            if name.startswith(TENSOR_PREFIX)
        }
    )
    return model.requires_grad_(False).eval()


def save_head(model: RegionModel, path: Path) -> None:
    weights = {
        TENSOR_PREFIX + name: parameter.detach().half().contiguous()
        for name, parameter in model.named_parameters()
    }
    with atomic_write(path) as file:
        file.write(save(weights))


def encode_image(model: RegionModel, path: Path) -> NamedTensors:
    """The backbone's features of one image. The file is decoded only if they are not cached."""
    return model.image_backbone.encode_images([ImageFile(str(path), (0, 0))], model.device)
