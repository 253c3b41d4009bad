"""Estimate how long a model takes on a file, from this machine's earlier jobs."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.schema import Post
from aspectlens.services.inference.loader import get_core_count
from aspectlens.services.model_store import ModelInfo
from aspectlens.services.settings import Settings

# Work is counted in characters of text. A post and an image each cost as much as this many.
POST_OVERHEAD = 20
IMAGE_OVERHEAD = 1000
MIN_MEASURED_WORK = 20_000
# Seconds of one core for a character, until a job has measured the model.
DEFAULT_CORE_SECONDS = {"lens": 3e-4, "lens-small": 8e-5}

_RATES = TypeAdapter(dict[str, float])


def count_work(posts: Iterable[Post], model: ModelInfo) -> int:
    return sum(
        len(post.text)
        + POST_OVERHEAD
        + (IMAGE_OVERHEAD if post.picture and model.images_affect_polarity else 0)
        for post in posts
    )


def estimate_seconds(model: str, work: float) -> float | None:
    """None for a model with neither a measured rate nor a default one."""
    rates = _load_rates()
    if model in rates:
        return work * rates[model]
    if model not in DEFAULT_CORE_SECONDS:
        return None
    for measured in DEFAULT_CORE_SECONDS.keys() & rates.keys():  # Scale the other model's rate.
        return work * rates[measured] * DEFAULT_CORE_SECONDS[model] / DEFAULT_CORE_SECONDS[measured]
    return work * DEFAULT_CORE_SECONDS[model] / get_core_count()


def record_duration(model: str, work: int, seconds: float) -> None:
    if work >= MIN_MEASURED_WORK:
        rates = _load_rates() | {model: seconds / work}
        with suppress(OSError), atomic_write(_get_rates_path()) as file:
            file.write(_RATES.dump_json(rates))


def format_duration(seconds: float) -> str:
    if seconds < 58:
        return f"about {max(1, round(seconds) if seconds < 10 else round(seconds / 5) * 5)} s"
    minutes = round(seconds / 60)
    return f"about {minutes} min" if minutes < 120 else f"about {round(minutes / 60)} hours"


def _get_rates_path() -> Path:
    return Settings.from_environment().home / "collection-rates.json"


def _load_rates() -> dict[str, float]:
    with suppress(OSError, ValidationError):
        return _RATES.validate_json(_get_rates_path().read_bytes())
    return {}
