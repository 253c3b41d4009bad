"""Train on the files or records that a user names, for the command and the Python API."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from aspectlens.annotations.schema import Scheme
from aspectlens.models.config import CheckpointConfig
from aspectlens.services.evaluation.conventions import get_convention
from aspectlens.services.post_loader import PostLoader, PostSource
from aspectlens.services.training.settings import TrainProgress, TrainSettings


def train_on_sources(
    loader: PostLoader,
    sources: Sequence[PostSource],
    output_directory: Path,
    *,
    model: str,
    scheme: Scheme | None,
    fresh: bool,
    dev_source: PostSource | None,
    config_overrides: Mapping[str, Any] | None,
    settings: TrainSettings,
    allow_missing_images: bool,
    track_progress: Callable[[], AbstractContextManager[Callable[[TrainProgress], None]]],
) -> CheckpointConfig:
    """Without `scheme`, the scheme is the one that the sources' formats imply."""
    posts = loader.load_labelled_posts(sources, model, allow_missing_images)
    dev_posts = None
    if dev_source is not None:
        dev_posts = loader.load_labelled_posts([dev_source], model, allow_missing_images)

    # Imported late, so that an invalid source is refused before torch loads.
    from aspectlens.services.training.train import train

    with track_progress() as on_progress:
        return train(
            posts,
            output_directory,
            model=model,
            scheme=scheme or get_convention(loader.format_names).scheme,
            fresh=fresh,
            dev=dev_posts,
            config_overrides=config_overrides,
            settings=settings,
            on_progress=on_progress,
        )
