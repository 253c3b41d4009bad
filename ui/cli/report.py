"""The report command."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from tqdm import tqdm

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import PostReader, format_warnings
from aspectlens.services.categories.definitions import load_categories
from aspectlens.ui.cli.common import print_status
from aspectlens.ui.cli.read_options import (
    ColumnOption,
    EncodingOption,
    FormatOption,
    ImageDirectoryOption,
    SheetOption,
    build_read_options,
)

commands = typer.Typer()


@commands.command("report")
def create_report(
    file: Annotated[str, typer.Argument(help="Posts in any format, or the output of predict.")],
    output_path: Annotated[Path, typer.Option("--out", help="An .html or .xlsx file.")],
    categories_path: Annotated[
        Path | None,
        typer.Option("--categories", help="A file with a category a line. Proposed unless given."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(help='The column to compare by; "" for none. Found unless given.')
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Default: the file's own predictions, or else lens.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The report's heading.")] = None,
    date_column: Annotated[
        str | None, typer.Option(help='The column for the trend; "" for none. Found unless given.')
    ] = None,
    date_order: Annotated[
        Literal["day_first", "month_first"] | None,
        typer.Option(help="How to read 01/02/2024 when no date in the file decides it."),
    ] = None,
    format_name: FormatOption = None,
    encoding: EncodingOption = None,
    image_directory: ImageDirectoryOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
) -> None:
    """Summarise what a file of posts criticises and praises, as one HTML file or a workbook."""
    from aspectlens.services.collection.analysis import iter_input_posts
    from aspectlens.services.collection.report import write_report

    if output_path.exists() and Path(file).exists() and output_path.samefile(file):
        raise UserError(f"--out would overwrite the input, {file}. Name another file.")
    categories = load_categories(categories_path) if categories_path else None
    reader = PostReader(
        file, build_read_options(format_name, encoding, image_directory, None, columns, sheet)
    )
    with tqdm(unit=" posts", disable=None, leave=False) as progress:
        write_report(
            iter_input_posts(reader),
            output_path,
            categories=categories,
            by=by,
            model=model,
            title=title or (None if file == "-" else Path(file).name),
            date_column=date_column,
            date_order=date_order,
            on_progress=progress.update,
        )
    print_status(*format_warnings(reader.warnings), f"Wrote {output_path}.")
