"""Find models: shipped, trained by the user, in a directory, or on the hub. No torch."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import SCHEMES, Scheme
from aspectlens.models.config import (
    BENCHMARK_MODEL,
    CARD_FILE,
    CONFIG_FILE,
    SHIPPED_DIRECTORY,
    WEIGHTS_FILE,
    CheckpointConfig,
    compute_weights_version,
)
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.services.settings import Settings

DEFAULT_MODEL = "lens"
SMALL_MODEL = "lens-small"

_SHIPPED_SUMMARIES = {
    DEFAULT_MODEL: "Our own model: entities, terms, their opinions and picture regions",
    SMALL_MODEL: "Lens distilled into a small encoder, for bulk work",
    BENCHMARK_MODEL: "Lens in the conventions of the Twitter and SemEval benchmarks",
}
_SHIFT_TENSOR = "regions.shift.weight"  # Lens: from an image to polarity logits.
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class ModelInfo:
    name: str
    directory: Path
    config: CheckpointConfig

    @property
    def system(self) -> str:
        return self.config.system

    @property
    def shipped(self) -> bool:
        return self.directory.parent == SHIPPED_DIRECTORY

    @property
    def summary(self) -> str:
        summary = _SHIPPED_SUMMARIES.get(self.name) if self.shipped else None
        return summary or MODEL_REGISTRY[self.system].summary

    @property
    def finds_spans(self) -> bool:
        return self.config.finds_spans

    @property
    def reads_images(self) -> bool:
        return self.config.reads_images

    @property
    def images_affect_polarity(self) -> bool:
        """False if an image can change only the attention maps and the image's own sentiment."""
        return self.reads_images and not _has_zero_shift(self.directory, self.version)

    @property
    def scheme(self) -> Scheme | None:
        """`general`, or None for a model that follows the conventions of its training data."""
        return "general" if self.config.switches.get("aspect_types") else None

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(self.config.switches.get("categories", ()))

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        return self.config.scores

    @cached_property
    def version(self) -> str:
        return compute_weights_version(self.directory)


def list_models() -> list[ModelInfo]:
    """Shipped models in the registry's order, then the user's. Invalid checkpoints are skipped."""
    order = [*_SHIPPED_SUMMARIES, *MODEL_REGISTRY]
    shipped = sorted(_read_models(SHIPPED_DIRECTORY), key=lambda info: order.index(info.name))
    trained = _read_models(Settings.from_environment().models_directory)
    return [
        info for info in (*shipped, *trained) if _find_listed_directory(info.name) == info.directory
    ]


def find_model(model: str, scheme: Scheme | None = None) -> ModelInfo:
    """A listed name, else a directory, else a Hugging Face repo id.

    With the twitter or semeval `scheme`, a shipped Lens resolves to the model of those schemes.
    Any other model keeps its own convention.
    """
    if scheme is not None and scheme not in SCHEMES:
        raise UserError(
            f"There is no scheme {scheme!r}. Choose one of: {', '.join(SCHEMES)}.", "unknown_scheme"
        )
    info = _resolve_model(model)
    if scheme not in (None, "general") and info.shipped and info.name in _SHIPPED_SUMMARIES:
        return find_shipped_model(BENCHMARK_MODEL)
    return info


def find_shipped_model(name: str) -> ModelInfo:
    return _read_model(name, SHIPPED_DIRECTORY / name)


@lru_cache(maxsize=256)
def _has_zero_shift(directory: Path, version: str) -> bool:
    """`version` is part of the cache key. Loading the model reports a damaged file."""
    from safetensors import SafetensorError, safe_open

    with suppress(SafetensorError), safe_open(directory / WEIGHTS_FILE, "np") as weights:
        return not weights.get_tensor(_SHIFT_TENSOR).any()
    return False


def _resolve_model(model: str) -> ModelInfo:
    if directory := _find_listed_directory(model):
        return _read_model(model, directory)
    directory = Path(model).expanduser().resolve()
    if model and directory.is_dir():
        return _read_model(directory.name, directory)
    if _HUB_ID.fullmatch(model) and not directory.parent.exists():
        return _read_model(model, _download_model(model))
    names = ", ".join(info.name for info in list_models())
    raise UserError(
        f"There is no model or directory {model!r}. Choose one of: {names}.", "unknown_model"
    )


def _find_listed_directory(name: str) -> Path | None:
    if not name or name != Path(name).name or name.startswith("."):
        return None
    roots = [SHIPPED_DIRECTORY, Settings.from_environment().models_directory]
    if name not in MODEL_REGISTRY:  # A user's model keeps a name that a later release ships too.
        roots.reverse()
    return next((root / name for root in roots if (root / name).is_dir()), None)


def _read_model(name: str, directory: Path) -> ModelInfo:
    return ModelInfo(name, directory, CheckpointConfig.read(directory))


def _read_models(root: Path) -> list[ModelInfo]:
    models = []
    for path in sorted(root.glob(f"[!.]*/{CONFIG_FILE}")):
        with suppress(UserError):
            models.append(_read_model(path.parent.name, path.parent))
    return models


def _download_model(repo_id: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(repo_id, allow_patterns=[CONFIG_FILE, WEIGHTS_FILE, CARD_FILE])
        )
    except Exception as error:  # The hub client raises its own, its HTTP library's and OS errors.
        raise UserError(
            f"{repo_id} is neither a directory nor a repo that can be read on huggingface.co "
            f"({type(error).__name__}). Check the name and the network; a private repo needs "
            "HF_TOKEN.",
            "unknown_model",
        ) from error
