"""Where the app is served, and which features that allows."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aspectlens.annotations.errors import UserError
from aspectlens.services.settings import Settings

SPACE_VOLUME = Path("/data")
NO_DURABLE_STORAGE = (
    "Projects are closed, because this Space would lose them at its next restart. Its owner can "
    "open them: mount a storage bucket at /data, or set the secret ASPECTLENS_DATABASE_URL to a "
    "PostgreSQL database."
)


@dataclass(frozen=True)
class Hosting:
    on_space: bool
    durable_directory: Path | None  # Where snapshots are written.
    projects_disabled_reason: str | None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        on_space = bool(settings.space_id)
        durable_directory = _find_durable_directory(settings)
        is_ephemeral = (
            on_space and not durable_directory and settings.database_url.startswith("sqlite")
        )
        return cls(on_space, durable_directory, NO_DURABLE_STORAGE if is_ephemeral else None)

    @property
    def takes_snapshots(self) -> bool:
        """On a Space with only PostgreSQL, images and models are copied to the database."""
        return bool(self.durable_directory) or (self.on_space and not self.projects_disabled_reason)


def _find_durable_directory(settings: Settings) -> Path | None:
    if directory := settings.durable_directory:
        if not directory.is_dir():
            raise UserError(
                f"ASPECTLENS_DURABLE_FOLDER is {directory}, which is not a directory. "
                "Mount it first.",
                "invalid_setting",
            )
        return directory
    # A /data that is not a mount point is erased with the rest of the disk.
    return SPACE_VOLUME if settings.space_id and os.path.ismount(SPACE_VOLUME) else None
