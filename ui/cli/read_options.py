"""The options of every command that reads posts."""

from pathlib import Path
from typing import Annotated

import typer

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import FORMATS, ReadOptions
from aspectlens.annotations.formats.common.column_sample import ROLE_NAMES

PANEL = "Reading the file"

FormatOption = Annotated[
    str | None,
    typer.Option(
        "--format",
        help=f"Detected from the file unless given: {', '.join(FORMATS)}.",
        rich_help_panel=PANEL,
    ),
]
EncodingOption = Annotated[
    str | None,
    typer.Option("--encoding", help="For text that is not UTF-8: cp1252.", rich_help_panel=PANEL),
]
ImageDirectoryOption = Annotated[
    Path | None,
    typer.Option("--pictures", help="The directory of the pictures.", rich_help_panel=PANEL),
]
LabelOption = Annotated[
    list[str] | None,
    typer.Option(
        "--label",
        metavar="OLD=NEW",
        help="Read a label as negative, neutral, positive, none or drop. * is every unknown one.",
        rich_help_panel=PANEL,
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help=f"The column for a role: {', '.join(ROLE_NAMES)}. In JSON, NAME may be a dotted path.",
        rich_help_panel=PANEL,
    ),
]
SheetOption = Annotated[
    str | None, typer.Option("--sheet", help="A workbook's sheet.", rich_help_panel=PANEL)
]
AllowMissingImagesOption = Annotated[
    bool,
    typer.Option(
        "--allow-missing-pictures",
        help="Go on when most pictures are missing.",
        rich_help_panel=PANEL,
    ),
]


def build_read_options(
    format_name: str | None = None,
    encoding: str | None = None,
    image_directory: Path | None = None,
    labels: list[str] | None = None,
    columns: list[str] | None = None,
    sheet: str | None = None,
) -> ReadOptions:
    label_mapping, roles = {}, {}
    for argument in labels or ():
        old, separator, new = argument.rpartition("=")  # A label may contain an equals sign.
        if not separator:
            raise UserError(f"--label {argument} has no equals sign. Write it as OLD=NEW.")
        label_mapping[old.strip()] = new.strip()
    for argument in columns or ():
        role, separator, name = argument.partition("=")
        if not separator:
            raise UserError(
                f"--column {argument} has no role. Write it as --column text={argument}."
            )
        roles[role.strip().lower()] = name
    return ReadOptions(format_name, encoding, image_directory, label_mapping, roles, sheet)
