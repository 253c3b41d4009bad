"""`aspectlens users`, `backup` and `restore`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from aspectlens.annotations.errors import UserError
from aspectlens.services.settings import Settings
from aspectlens.ui.cli.common import open_default_store, print_status

commands = typer.Typer()
users = typer.Typer(help="Manage accounts.", no_args_is_help=True)
commands.add_typer(users, name="users")

Password = Annotated[
    str | None,
    typer.Option(help="Leave it out to be asked, or to read it from standard input."),
]


@users.command("add")
def add_user(
    name: str,
    role: Annotated[
        str | None,
        typer.Option(help="annotator, reviewer or admin. Default: admin for the first account."),
    ] = None,
    password: Password = None,
) -> None:
    """Add an account. Once there is one, everybody signs in."""
    from aspectlens.annotations.workflow import accounts

    with open_default_store() as store:
        user = accounts.add_user(store, name, password or _read_password(), role)
    print_status(f"Added {user.name} as {user.role}.")


@users.command("list")
def list_users() -> None:
    """Print each account's name and role."""
    from aspectlens.annotations.workflow import accounts

    with open_default_store() as store:
        for user in accounts.list_users(store):
            typer.echo(f"{user.name}\t{user.role}")


@users.command("remove")
def remove_user(name: str) -> None:
    """Remove an account and end its logins. Its labels stay."""
    from aspectlens.annotations.workflow import accounts

    with open_default_store() as store:
        accounts.remove_user(store, name)
    print_status(f"Removed {name}. Their labels are kept.")


@users.command("password")
def set_password(name: str, password: Password = None) -> None:
    """Set an account's password and end its logins."""
    from aspectlens.annotations.workflow import accounts

    with open_default_store() as store:
        accounts.set_password(store, name, password or _read_password())
    print_status(f"Changed the password of {name}.")


@users.command("role")
def set_role(name: str, role: str) -> None:
    """Make someone an annotator, a reviewer or an admin."""
    from aspectlens.annotations.workflow import accounts

    with open_default_store() as store:
        accounts.set_role(store, name, role)
    print_status(f"{name} now has the role {role}.")


@commands.command("backup")
def create_backup(path: Path) -> None:
    """Write the database, pictures, models and analyses to one zip. The app may be running."""
    from aspectlens.annotations.backup.archive import write_backup

    with open_default_store() as store:
        write_backup(store, path)
    print_status(f"Backed up {store.home} to {path} ({path.stat().st_size / 1e6:.1f} MB).")


@commands.command("restore")
def restore_from_backup(
    path: Path,
    project: Annotated[
        str | None,
        typer.Option(help="Add only this project and replace nothing. The app may be running."),
    ] = None,
    new_name: Annotated[
        str | None, typer.Option("--as", help="Another name for the restored --project.")
    ] = None,
) -> None:
    """Check a backup, back up what is there now, and replace it. Stop the app first."""
    from aspectlens.annotations.backup.archive import restore_backup
    from aspectlens.annotations.backup.project_restore import restore_project

    if project is not None:
        with open_default_store() as store:
            name = restore_project(store, path, project, new_name)
        print_status(f"Restored the project {name} from {path}.")
        return
    if new_name is not None:
        raise UserError("--as renames one project. Name that project with --project.")
    settings = Settings.from_environment()
    previous = restore_backup(settings.home, settings.database_url, path)
    note = f" What was there is kept in {previous}." if previous else ""
    print_status(f"Restored {path}.{note}")


def _read_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    return typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
