"""Options and helpers that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from aspectlens.services.settings import Settings

if TYPE_CHECKING:
    from aspectlens.annotations.db.store import Store

ProjectOption = Annotated[str, typer.Option("--project", help="The project's name.")]


def open_default_store() -> "Store":
    from aspectlens.annotations.startup import open_store

    settings = Settings.from_environment()
    return open_store(settings.home, settings.database_url)


def print_status(*lines: str) -> None:
    """Print to standard error, with control characters escaped: lines may quote users' files."""
    for line in lines:
        escaped = (char if char.isprintable() else repr(char)[1:-1] for char in line)
        typer.echo("".join(escaped), err=True)
