"""A checkpoint's config.json. No torch."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.models.registry import MODEL_REGISTRY

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "weights.safetensors"
CARD_FILE = "README.md"
DEFAULT_BACKBONE = "FacebookAI/roberta-base"
SHIPPED_DIRECTORY = Path(__file__).parent / "checkpoints"
BENCHMARK_MODEL = "lens-benchmarks"  # Serves the twitter and semeval schemes.


class ModelConfig(BaseModel):
    """A model's options, stored as `switches` and set by `train --set NAME=VALUE`."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    # For a checkpoint that predates an option: the value that preserves its predictions.
    legacy_defaults: ClassVar[dict[str, Any]] = {}

    tuning: Literal["lora", "frozen", "full"] = "lora"
    layers: int | None = Field(default=None, ge=1)  # Keep only the encoder's first layers.
    lora_rank: int = Field(default=8, ge=1, le=256)
    lora_on: Literal["query-value", "all"] = "query-value"


class Calibration(BaseModel):
    """Polarity logits are divided by `temperature`. A found aspect's confidence is a logistic
    function of the log-odds of its span and of its polarity; without `weights`, their product."""

    temperature: float = Field(default=1.0, gt=0)
    weights: tuple[float, float, float] | None = None  # Span, polarity, bias.


class SharedEncoder(BaseModel):
    """A shipped model whose tuned text encoder a checkpoint uses instead of storing its own."""

    model: Literal["lens-benchmarks"]
    digest: str

    @field_validator("model", mode="before")
    @classmethod
    def _migrate_name(cls, name: Any) -> Any:
        """Checkpoints of 980a88f call the same encoder `lens`."""
        return BENCHMARK_MODEL if name == "lens" else name


class CheckpointConfig(BaseModel):
    format: Literal[1] = 1
    system: str
    backbone: str = DEFAULT_BACKBONE
    switches: dict[str, Any] = {}
    shared_encoder: SharedEncoder | None = None
    calibration: Calibration = Calibration()
    training: dict[str, Any] = {}  # Parent, settings, seed and counts; never a post's text.
    scores: dict[str, dict[str, float]] = {}  # By data set, then by metric.

    @property
    def finds_spans(self) -> bool:
        entry = MODEL_REGISTRY[self.system]
        return entry.finds_spans and not self._has_any(entry.options_without_spans)

    @property
    def reads_images(self) -> bool:
        entry = MODEL_REGISTRY[self.system]
        return entry.reads_images and not self._has_any(entry.options_without_images)

    def _has_any(self, options: tuple[tuple[str, Any], ...]) -> bool:
        return any(option in self.switches.items() for option in options)

    @classmethod
    def read(cls, directory: Path) -> Self:
        fix = "Give a directory that `aspectlens train` wrote, or copy it again."
        for name in (CONFIG_FILE, WEIGHTS_FILE):
            if not (directory / name).is_file():
                raise UserError(
                    f"{directory} is not an AspectLens checkpoint: no {name}. {fix}",
                    "invalid_checkpoint",
                )
        try:
            config = cls.model_validate_json((directory / CONFIG_FILE).read_bytes())
        except ValidationError as error:
            raise UserError(
                f"{directory / CONFIG_FILE} is invalid ({format_validation_error(error)}). {fix}",
                "invalid_checkpoint",
            ) from error
        if config.system not in MODEL_REGISTRY:
            raise UserError(
                f"{directory} holds the unknown system {config.system!r}. "
                f"This version knows {', '.join(MODEL_REGISTRY)}; upgrade it.",
                "invalid_checkpoint",
            )
        return config

    def write(self, directory: Path) -> None:
        with atomic_write(directory / CONFIG_FILE) as file:
            file.write(f"{self.model_dump_json(indent=2)}\n".encode())


def compute_weights_version(directory: Path) -> str:
    """A short hash of a checkpoint's weights."""
    path = directory / WEIGHTS_FILE
    status = path.stat()
    return _hash_file(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=256)
def _hash_file(path: Path, modified_ns: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
