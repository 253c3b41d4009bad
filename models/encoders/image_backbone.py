"""A frozen image backbone on PyTorch, loaded on first use, with caches of its outputs."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from threading import Lock
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from aspectlens.models.encoders.image import ImageEncoder, ImageFeatures
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_loader import load_image_encoder, load_prompt_encoder
from aspectlens.models.encoders.image_phrases import PROMPT_CACHE_SIZE, tokenize_prompts
from aspectlens.models.encoders.image_runtime import ImageBackboneOnnx
from aspectlens.models.encoders.image_spec import get_image_spec

ENCODE_BATCH_SIZE = 16
IMAGE_CACHE_SIZE = 128

Key = TypeVar("Key", bound=Hashable)


class _FeatureCache(Generic[Key]):
    """A least-recently-used cache of named tensors, held on the CPU in fp16."""

    def __init__(self, extra_capacity: int) -> None:
        self._capacity = self._extra_capacity = extra_capacity
        self._entries: OrderedDict[Key, ImageFeatures] = OrderedDict()
        self._lock = Lock()

    def get_entries(
        self, keys: Sequence[Key], encode: Callable[[list[Key]], ImageFeatures], *, reserve: bool
    ) -> list[ImageFeatures]:
        """With `reserve`, the capacity grows so that all of `keys` stay cached."""
        with self._lock, torch.no_grad():
            unique_keys = list(dict.fromkeys(keys))
            if reserve:
                self._capacity = max(self._capacity, len(unique_keys) + self._extra_capacity)
            missing = [key for key in unique_keys if key not in self._entries]
            for start in range(0, len(missing), ENCODE_BATCH_SIZE):
                batch_keys = missing[start : start + ENCODE_BATCH_SIZE]
                features = encode(batch_keys)
                for row, key in enumerate(batch_keys):
                    self._entries[key] = {
                        name: values[row].to("cpu", torch.float16, copy=True)
                        for name, values in features.items()
                    }
            entries = [self._entries[key] for key in keys]
            for key in unique_keys:
                self._entries.move_to_end(key)
            while len(self._entries) > self._capacity:
                self._entries.popitem(last=False)
            return entries


def _stack_entries(entries: Sequence[ImageFeatures], device: torch.device) -> ImageFeatures:
    with torch.autocast("cpu", enabled=False):  # bfloat16 autocast rejects stacking float16.
        return {
            name: torch.stack([entry[name] for entry in entries]).to(device).float()
            for name in entries[0]
        }


class ImageBackbone:
    """Not an `nn.Module`: a model that holds one can be built, moved and saved without it."""

    def __init__(self, name: str, side: int) -> None:
        self.name, self.side, self.spec = name, side, get_image_spec(name)
        # When set, its int8 towers encode everything and the PyTorch towers are never loaded.
        self.runtime: ImageBackboneOnnx | None = None
        self._images = _FeatureCache[ImageFile](IMAGE_CACHE_SIZE)
        self._prompts = _FeatureCache[str](PROMPT_CACHE_SIZE)

    @cached_property
    def image_encoder(self) -> ImageEncoder:
        return load_image_encoder(self.name)

    @cached_property
    def prompt_encoder(self) -> nn.Module:
        return load_prompt_encoder(self.name)

    def prepare_images(self, images: Iterable[ImageFile | None], device: torch.device) -> None:
        """Encode `images` and keep all of them cached, as training requires."""
        self._get_image_entries([image for image in images if image], device, reserve=True)

    def prepare_prompts(self, prompts: Sequence[str], device: torch.device) -> None:
        """Embed `prompts` and keep all of them cached, as training requires."""
        self._get_prompt_entries(prompts, device, reserve=True)

    def encode_images(self, images: Sequence[ImageFile], device: torch.device) -> ImageFeatures:
        """The features of `ImageEncoder.forward` for one or more `images`."""
        return _stack_entries(self._get_image_entries(images, device), device)

    def embed_prompts(self, prompts: Sequence[str], device: torch.device) -> Tensor:
        """Unit-length embeddings (N, D) of one or more `prompts`."""
        return _stack_entries(self._get_prompt_entries(prompts, device), device)["embeddings"]

    def _get_image_entries(
        self, images: Sequence[ImageFile], device: torch.device, reserve: bool = False
    ) -> list[ImageFeatures]:
        def encode(batch: list[ImageFile]) -> ImageFeatures:
            if self.runtime:
                rows = [self.runtime.encode_image(image) for image in batch]
                return {
                    name: torch.from_numpy(np.concatenate([row[name] for row in rows]))
                    for name in rows[0]
                }
            pixels = [image.load_pixels(self.side, self.spec.normalization) for image in batch]
            return self.image_encoder.to(device)(torch.from_numpy(np.stack(pixels)).to(device))

        return self._images.get_entries(images, encode, reserve=reserve)

    def _get_prompt_entries(
        self, prompts: Sequence[str], device: torch.device, reserve: bool = False
    ) -> list[ImageFeatures]:
        def encode(batch: list[str]) -> ImageFeatures:
            if self.runtime:
                embeddings = np.stack([self.runtime.embed_prompt(prompt) for prompt in batch])
                return {"embeddings": torch.from_numpy(embeddings)}
            input_ids = torch.from_numpy(tokenize_prompts(self.name, batch))
            return self.prompt_encoder.to(device)(input_ids.to(device))

        return self._prompts.get_entries(prompts, encode, reserve=reserve)
