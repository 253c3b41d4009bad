"""Load each model on first use, on the fastest runtime that this machine has."""

import ctypes
import os
import sys
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from aspectlens.models.config import CheckpointConfig
from aspectlens.models.encoders.hub import get_backbone_directory
from aspectlens.models.outputs import WindowPredictor
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.models.tokenization import WordTokenizer, load_tokenizer
from aspectlens.services.inference.onnx_cache import get_export_directory, get_image_directory
from aspectlens.services.model_store import ModelInfo, find_shipped_model
from aspectlens.services.settings import Settings

if TYPE_CHECKING:
    from aspectlens.models.base import AspectModel
    from aspectlens.models.lens.onnx_runtime import LensOnnx

MAX_TORCH_MODELS = 8  # They share backbones, so each adds little memory.
MAX_ONNX_MODELS = 4  # Each holds its own weights.
SERVING_STATE_CACHE_SIZE = 256  # Sentences; enough for all models to share one pass over a post.

Model = TypeVar("Model")


@dataclass(frozen=True)
class LoadedModel:
    info: ModelInfo
    predictor: WindowPredictor
    max_pending_chunks: int  # Submitted but not yet collected, in a bulk job.
    chunk_size: int
    is_fallback: bool = False  # PyTorch, until the int8 export is ready.

    @property
    def tokenizer(self) -> WordTokenizer:
        return load_tokenizer(self.info.config.backbone)


class ModelCache(Generic[Model]):
    """A least-recently-used cache in which loading one model does not block hits on others."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._models: OrderedDict[str, Model] = OrderedDict()
        self._reset_locks()
        if hasattr(os, "register_at_fork"):  # ZeroGPU forks, possibly while a lock is held.
            os.register_at_fork(after_in_child=self._reset_locks)

    def _reset_locks(self) -> None:
        self._update_lock, self._load_lock = Lock(), Lock()

    def get_or_load(self, key: str, load: Callable[[], Model]) -> Model:
        with self._update_lock:
            if key in self._models:
                self._models.move_to_end(key)
                return self._models[key]
        with self._load_lock:
            model = self._models.get(key) or load()
            with self._update_lock:
                self._models[key] = model
                if len(self._models) > self._max_size:
                    self._models.popitem(last=False)
        return model

    def evict(self, key: str) -> None:
        with self._update_lock:
            self._models.pop(key, None)


_torch_models = ModelCache["AspectModel"](MAX_TORCH_MODELS)
_onnx_models = ModelCache["LensOnnx"](MAX_ONNX_MODELS)


def load_model(
    info: ModelInfo,
    *,
    device: str | None = None,
    wait: bool = False,
    use_all_cores: bool = False,
    with_images: bool = False,
    use_export: bool = True,
) -> LoadedModel:
    """With `use_all_cores`, one post runs on several threads; otherwise on one.

    Only `with_images` downloads and exports the image encoder.
    """
    device = device or get_device_name()
    key = f"{info.version} {info.config.switches} {device}"
    if device == "cpu" and use_export and (runtime := _load_onnx(info, wait, with_images)):
        _torch_models.evict(key)
        predictor = runtime.multithreaded if use_all_cores else runtime
        return LoadedModel(info, predictor, 2 * get_core_count(), runtime.group_size)

    def load() -> "AspectModel":
        get_backbone_directory(info.config.backbone)  # Fails before the slow import of torch.
        from aspectlens.models.checkpoint import load_checkpoint

        return load_checkpoint(info.directory, info.config).to(device)

    model = _torch_models.get_or_load(key, load)
    if device == "cuda":
        return LoadedModel(info, model, 2, 1024)
    if not use_export:
        return LoadedModel(info, model, 1, 64)
    share_int8_encoder(model, info.config, wait, SERVING_STATE_CACHE_SIZE)
    if with_images:
        _share_int8_image_encoder(model)
    return LoadedModel(info, model, 1, 64, is_fallback=MODEL_REGISTRY[info.system].has_int8_export)


def share_int8_encoder(
    model: "AspectModel", config: CheckpointConfig, wait: bool, cache_size: int
) -> None:
    """Run a shared encoder in int8 once its export is ready, caching `cache_size` sentences."""
    from aspectlens.models.shared_encoder import find_text_encoders

    if config.shared_encoder and not (encoders := find_text_encoders(model))[0].external_encoder:
        runtime = _load_onnx(find_shipped_model(config.shared_encoder.model), wait, False)
        for encoder in encoders if runtime else ():
            encoder.external_encoder = _build_cached_encoder(runtime, cache_size)


def _share_int8_image_encoder(model: "AspectModel") -> None:
    """Give a published system Lens's int8 SigLIP, so that an image is encoded once for all."""
    from aspectlens.models.encoders.image_runtime import load_image_backbone

    backbone = getattr(getattr(model, "visual", None), "image_backbone", None)
    if backbone and backbone.spec.has_text_tower and not backbone.runtime:
        directory = get_image_directory(backbone.name, backbone.side)
        backbone.runtime = directory and load_image_backbone(
            directory, backbone.name, backbone.side
        )


@lru_cache(2)  # One for serving and one for training.
def _build_cached_encoder(
    runtime: "LensOnnx", cache_size: int
) -> Callable[[tuple[int, ...]], np.ndarray]:
    return lru_cache(cache_size)(runtime.multithreaded.encode_tokens)


def _load_onnx(info: ModelInfo, wait: bool, with_images: bool) -> "LensOnnx | None":
    if not MODEL_REGISTRY[info.system].has_int8_export:
        return None
    if not (directory := get_export_directory(info, wait)):
        return None
    from aspectlens.models.lens.config import LensConfig
    from aspectlens.models.lens.onnx_runtime import LensOnnx

    runtime = _onnx_models.get_or_load(
        f"{info.version} {info.config.switches}",
        lambda: LensOnnx(directory, LensConfig(**info.config.switches), get_core_count()),
    )
    config = runtime.config
    if with_images and config.picture_backbone:
        image_directory = get_image_directory(config.picture_backbone, config.picture_side)
        if not image_directory:
            return None
        runtime.load_regions(image_directory)
    return runtime


def get_device_name() -> str:
    return Settings.from_environment().device or ("cuda" if _has_cuda() else "cpu")


@cache
def get_core_count() -> int:
    """The physical cores that this process may use, within a container's limit."""
    from joblib import cpu_count

    return cpu_count(only_physical_cores=True)


@cache
def _has_cuda() -> bool:
    try:  # Importing torch takes seconds, so check for a driver first.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
