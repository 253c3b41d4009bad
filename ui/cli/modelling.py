"""`aspectlens predict`, `models`, `train` and `evaluate`."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import format_warnings, write_posts
from aspectlens.annotations.schema import CategoryDefinition, Domain, Post, Scheme, check_text
from aspectlens.services.categories.definitions import load_categories
from aspectlens.services.evaluation.conventions import ScoredSplit
from aspectlens.services.inference.sharding import is_main_process, is_sharded, predict_sharded
from aspectlens.services.model_store import DEFAULT_MODEL, list_models
from aspectlens.services.post_loader import PostLoader, check_output_path
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.sources import train_on_sources
from aspectlens.ui.cli.common import print_status
from aspectlens.ui.cli.read_options import (
    AllowMissingImagesOption,
    ColumnOption,
    EncodingOption,
    FormatOption,
    ImageDirectoryOption,
    LabelOption,
    SheetOption,
    build_read_options,
)
from aspectlens.ui.progress import track_predictions, track_training

commands = typer.Typer()

ModelOption = Annotated[
    str,
    typer.Option(help="A name from `aspectlens models`, a directory or a Hugging Face repo id."),
]
DomainOption = Annotated[
    Domain | None, typer.Option(help="The kind of text. Lens infers it unless told.")
]
SchemeOption = Annotated[
    Scheme | None, typer.Option(help="The labelling convention. By default, general.")
]
ImpliedSchemeOption = Annotated[
    Scheme | None,
    typer.Option(help="The labelling convention. By default, the one that the format implies."),
]
CategoriesOption = Annotated[
    Path | None,
    typer.Option("--categories", help="A file with a category a line: name, or name: description."),
]


@commands.command("predict")
def predict_posts(
    file: Annotated[str | None, typer.Argument(help="Posts in any format; - reads a pipe.")] = None,
    text: Annotated[str | None, typer.Option(help="One post, instead of a file.")] = None,
    image_path: Annotated[
        Path | None, typer.Option("--picture", help="The picture of that post.")
    ] = None,
    model: ModelOption = DEFAULT_MODEL,
    scheme: SchemeOption = None,
    categories_path: CategoriesOption = None,
    domain: DomainOption = None,
    given: Annotated[
        bool, typer.Option("--given", help="Keep the file's spans; predict only their polarity.")
    ] = False,
    attention: Annotated[
        bool, typer.Option("--attention", help="Add where each aspect is in the picture.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the weights that the Compare page draws.")
    ] = False,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Write a file, in the format of its suffix.")
    ] = None,
    format_name: FormatOption = None,
    encoding: EncodingOption = None,
    image_directory: ImageDirectoryOption = None,
    labels: LabelOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
) -> None:
    """Find each post's aspects, opinions and polarities, as JSON Lines."""
    from aspectlens.services.prediction import check_predictions, predict_with_categories

    if file is None and text is None and not sys.stdin.isatty():
        file = "-"
    if (file is None) == (text is None):
        raise UserError("Give either a file of posts or --text, but not both.")
    predict = partial(
        predict_with_categories,
        model=model,
        scheme=scheme,
        categories=_load_categories(categories_path),
        domain=domain,
        given=given,
        attention=attention,
        explain=explain,
    )
    posts: Iterable[Post]
    if file is None:
        check_text(text or "")
        if given:
            raise UserError("--given needs spans, so it needs a file rather than --text.")
        posts = [Post(text=text or "", picture=str(image_path.absolute()) if image_path else None)]
    else:
        _check_file_arguments(Path(file), image_path, output_path)
        options = build_read_options(format_name, encoding, image_directory, labels, columns, sheet)
        posts = PostLoader(options, _print_once).iter_unlabelled_posts(Path(file))
    predictions = predict_sharded(posts, predict)
    if not is_main_process():
        list(predictions)  # It yields nothing: this process sends its predictions to the first.
        return
    predictions = check_predictions(track_predictions(predictions), print_status)
    if output_path:
        print_status(*format_warnings(write_posts(predictions, output_path)))
    else:
        for post in predictions:
            _print_json(post.to_record())


@commands.command("models")
def print_models() -> None:
    """List the models, a line each."""
    models = list_models()
    name_width = max((len(model.name) for model in models), default=0)
    for model in models:
        summary = model.summary if model.shipped else f"Your own {model.system} model"
        print(f"{model.name:<{name_width}}  {summary}")


@commands.command("train")
def train_model(
    files: Annotated[list[Path], typer.Argument(help="Labelled posts, in any format.")],
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the new model.")
    ],
    model: ModelOption = DEFAULT_MODEL,
    scheme: ImpliedSchemeOption = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start from the model's backbone alone.")
    ] = False,
    dev_path: Annotated[Path | None, typer.Option("--dev", help="Posts to stop early on.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="At most this many.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1)] = None,
    encoder_rate: Annotated[
        float | None, typer.Option(min=0, help="The encoder's learning rate.")
    ] = None,
    head_rate: Annotated[
        float | None, typer.Option(min=0, help="The other layers' learning rate.")
    ] = None,
    frozen_layers: Annotated[
        int | None,
        typer.Option(min=0, help="The encoder's lowest layers to freeze. By default, half."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="One of the model's options."),
    ] = None,
    format_name: FormatOption = None,
    encoding: EncodingOption = None,
    image_directory: ImageDirectoryOption = None,
    labels: LabelOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    allow_missing_images: AllowMissingImagesOption = False,
) -> None:
    """Fine-tune a model. If it is interrupted, the same command resumes it."""
    config_overrides = dict(map(_parse_override, overrides or ()))
    options = build_read_options(format_name, encoding, image_directory, labels, columns, sheet)
    settings = TrainSettings(
        epochs, batch_size, encoder_rate, head_rate, seed=seed, frozen_layer_count=frozen_layers
    )
    config = train_on_sources(
        PostLoader(options, _print_once),
        files,
        output_directory,
        model=model,
        scheme=scheme,
        fresh=fresh,
        dev_source=dev_path,
        config_overrides=config_overrides,
        settings=settings,
        allow_missing_images=allow_missing_images,
        track_progress=track_training,
    )
    if is_main_process():
        _print_json({"model": str(output_directory), **config.training})
        post_count = config.training["posts"]
        print_status(f"Trained on {post_count:,} posts. Use it with --model {output_directory}")


@commands.command("evaluate")
def evaluate_model(
    file: Annotated[Path, typer.Argument(help="Labelled posts, in any format.")],
    model: ModelOption = DEFAULT_MODEL,
    scheme: ImpliedSchemeOption = None,
    categories_path: CategoriesOption = None,
    domain: DomainOption = None,
    split: Annotated[
        ScoredSplit | None, typer.Option(help="The rows to score. By default test, else dev.")
    ] = None,
    format_name: FormatOption = None,
    encoding: EncodingOption = None,
    image_directory: ImageDirectoryOption = None,
    labels: LabelOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    allow_missing_images: AllowMissingImagesOption = False,
) -> None:
    """Score a model on a file's test rows, else its dev rows, or on a file without splits."""
    from aspectlens.services.evaluation.evaluate import evaluate

    categories = _load_categories(categories_path)
    options = build_read_options(format_name, encoding, image_directory, labels, columns, sheet)
    loader = PostLoader(options, print_status)
    posts = loader.load_labelled_posts([file], model, allow_missing_images)
    scores = evaluate(
        posts,
        model,
        scheme=scheme,
        categories=categories,
        domain=domain,
        split=split,
        format_names=loader.format_names,
        track_progress=track_predictions,
    )
    _print_json(scores)


def _check_file_arguments(path: Path, image_path: Path | None, output_path: Path | None) -> None:
    if str(path) == "-" and is_sharded():
        raise UserError("Several processes cannot share a pipe. Give a file of posts.")
    if image_path:
        raise UserError("--picture goes with --text. For a file, use --pictures DIRECTORY.")
    if output_path:
        check_output_path(path, output_path)


def _load_categories(path: Path | None) -> list[CategoryDefinition]:
    return load_categories(path) if path else []


def _parse_override(argument: str) -> tuple[str, Any]:
    name, separator, value = argument.partition("=")
    if not separator:
        raise UserError(f"--set {argument} has no value. Write it as --set {argument}=VALUE.")
    with suppress(ValueError):
        return name, json.loads(value)
    return name, value


def _print_once(message: str) -> None:
    """Under `accelerate launch`, every process reads the same files."""
    if is_main_process():
        print_status(message)


def _print_json(record: dict[str, Any]) -> None:
    # UTF-8 whatever the terminal's locale, as JSON Lines requires.
    line = json.dumps(record, ensure_ascii=False) + "\n"
    sys.stdout.buffer.write(line.encode(errors="backslashreplace"))
