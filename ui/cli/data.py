"""The `import` and `export` commands."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import WRITABLE_FORMATS, PostReader, check_images_matched
from aspectlens.annotations.schema import Split
from aspectlens.ui.cli.common import ProjectOption, open_default_store, print_status
from aspectlens.ui.cli.read_options import (
    PANEL,
    AllowMissingImagesOption,
    ColumnOption,
    EncodingOption,
    FormatOption,
    ImageDirectoryOption,
    LabelOption,
    SheetOption,
    build_read_options,
)

commands = typer.Typer()


@commands.command("import")
def run_import(
    file: Annotated[Path, typer.Argument(help="A file, directory or zip; - for standard input.")],
    project: ProjectOption,
    aspects_as: Annotated[
        Literal["labels", "suggestions"] | None,
        typer.Option("--as", help="Default: labels, unless the posts name a model."),
    ] = None,
    split: Annotated[Split | None, typer.Option(help="For posts that state none.")] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Import the valid rows, and list the others.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say how the file is read; import nothing.")
    ] = False,
    format_name: FormatOption = None,
    encoding: EncodingOption = None,
    image_directory: ImageDirectoryOption = None,
    labels: LabelOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    allow_missing_images: AllowMissingImagesOption = False,
    empty_as_none: Annotated[
        bool,
        typer.Option(
            "--empty-as-none",
            help="Take doccano's empty list of spans as a label of no aspects.",
            rich_help_panel=PANEL,
        ),
    ] = False,
) -> None:
    """Add a file's posts to a project, which is created if needed. All of them, or none."""
    from tqdm import tqdm

    from aspectlens.services.importing import InvalidRowsError, import_file

    options = build_read_options(format_name, encoding, image_directory, labels, columns, sheet)
    reader = PostReader(file, replace(options, split=split, empty_as_none=empty_as_none))
    if dry_run:
        _print_file_summary(reader, allow_missing_images)
        return
    try:
        with (
            open_default_store() as store,
            tqdm(desc="Importing", unit=" posts", disable=None, leave=False) as bar,
        ):
            report = import_file(
                store,
                project,
                reader,
                aspects_as=aspects_as,
                skip_bad=skip_bad,
                allow_missing_images=allow_missing_images,
                on_row=bar.update,
            )
    except InvalidRowsError as error:
        print_status(*error.lines[1:])
        raise
    print_status(*report.details, *report.issues)
    typer.echo(report.headline)


def _print_file_summary(reader: PostReader, allow_missing_images: bool) -> None:
    from aspectlens.services.importing import describe_file, summarize_file

    summary = summarize_file(reader)
    print_status(
        *describe_file(reader, summary),
        *summary.format_invalid_rows(),
        *summary.format_id_conflicts(),
        *summary.images.format_errors(),
    )
    if not allow_missing_images:
        check_images_matched(reader)
    post_count = summary.post_count - summary.id_conflict_count
    invalid_count = summary.invalid_count + summary.id_conflict_count
    typer.echo(f"{post_count:,} posts can be imported; {invalid_count:,} rows are bad.")
    if invalid_count:
        raise typer.Exit(1)


@commands.command("export")
def run_export(
    project: ProjectOption,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", help="A file, with pictures/ beside it; a directory, for splits; or a .zip."
        ),
    ] = None,
    format_name: Annotated[
        str | None,
        typer.Option("--format", help=f"Default: by the suffix. {', '.join(WRITABLE_FORMATS)}."),
    ] = None,
    content: Annotated[
        Literal["labels", "responses", "posts"],
        typer.Option(help="Final labels, every response with its history, or every post."),
    ] = "labels",
    split: Annotated[Split | None, typer.Option(help="Only this split.")] = None,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Replace annotators' names by numbers.")
    ] = False,
    repo_id: Annotated[
        str | None,
        typer.Option(
            "--to-hub",
            metavar="OWNER/NAME",
            help="Instead of --out: publish a private data set on the Hugging Face Hub.",
        ),
    ] = None,
) -> None:
    """Write a project's labelled posts and their pictures."""
    from tqdm import tqdm

    from aspectlens.services.exporting import ExportOptions, export_project

    if (output_path is None) == (repo_id is None):
        raise UserError("Give either --out PATH or --to-hub OWNER/NAME.", "invalid_option")
    options = ExportOptions(format_name, content, split, anonymous)
    with (
        open_default_store() as store,
        tqdm(desc="Exporting", unit=" posts", disable=None, leave=False) as bar,
    ):
        if output_path:
            report = export_project(store, project, output_path, options, bar.update)
            destination = str(output_path)
        else:
            from aspectlens.services.hub_export import publish_project

            report, destination = publish_project(
                store, project, repo_id or "", options, bar.update
            )
    print_status(*report.format_lines(), *filter(None, [report.format.import_note]))
    post_count = report.splits.total()
    typer.echo(f"Exported {post_count:,} posts to {destination} as {report.format.name}.")
