"""The Python API. Each function calls what its command calls, and names its options alike.

A `source` is the path of a file in any format, a DataFrame, or a list of texts, records or posts.
Invalid input raises `UserError`, with the message that the command prints.
"""

import logging
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args

from aspectlens.annotations import formats, schema
from aspectlens.annotations.errors import UserError as UserError
from aspectlens.annotations.formats.common.table_layout import list_aspect_rows
from aspectlens.annotations.schema import Aspect as Aspect
from aspectlens.annotations.schema import CategoryDefinition, Domain, Scheme
from aspectlens.annotations.schema import ImplicitAspect as ImplicitAspect
from aspectlens.annotations.schema import Opinion as Opinion
from aspectlens.services.categories.definitions import CategorySource, load_categories
from aspectlens.services.evaluation.conventions import ScoredSplit
from aspectlens.services.model_store import DEFAULT_MODEL
from aspectlens.services.post_loader import PostLoader, PostSource, check_output_path
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.sources import train_on_sources

if TYPE_CHECKING:
    import pandas

    from aspectlens.services.collection.query import DateOrder
    from aspectlens.ui.server import RunningApp

PathLike = str | os.PathLike[str]

logger = logging.getLogger("aspectlens")


class Post(schema.Post):
    """A record. In a notebook it shows its highlights, opinions and image overlays."""

    def _repr_html_(self) -> str:
        from aspectlens.services.post_html import render_post_html

        return render_post_html(self)


class ReadKeywords(TypedDict, total=False):
    """How to read a source; the commands' options of the same names."""

    format: str
    encoding: str
    pictures: PathLike
    labels: Mapping[str, str]
    columns: Mapping[str, str]
    sheet: str


def predict(
    source: PostSource,
    model: PathLike = DEFAULT_MODEL,
    *,
    scheme: Scheme | None = None,
    categories: CategorySource | None = None,
    domain: Domain | None = None,
    given: bool = False,
    attention: bool = True,
    explain: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> list[Post]:
    """A prediction for each post of `source`, in order. A post that fails carries `error`."""
    from aspectlens.services.prediction import check_predictions, predict_with_categories
    from aspectlens.ui.progress import track_predictions

    _check_choice("domain", domain, Domain)
    definitions = _load_categories(categories)
    posts = list(_create_loader(read_options).iter_unlabelled_posts(source))
    if not posts:
        return []
    predictions = predict_with_categories(
        posts,
        _resolve_model(model),
        scheme=scheme,
        categories=definitions,
        domain=domain,
        given=given,
        attention=attention,
        explain=explain,
    )
    checked = check_predictions(track_predictions(predictions, len(posts)), logger.warning)
    return [_make_displayable(post) for post in checked]


def read_posts(source: PostSource, **read_options: Unpack[ReadKeywords]) -> list[Post]:
    """The posts of `source`, with their labels. An invalid row raises `UserError`."""
    return [_make_displayable(post) for post in _create_loader(read_options).iter_posts(source)]


def write_posts(posts: PostSource, path: PathLike, format: str | None = None) -> None:
    """Write `posts` in `format`, by default that of the suffix, and log what it cannot hold."""
    losses = formats.write_posts(_create_loader({}).iter_posts(posts), Path(path), format)
    for warning in formats.format_warnings(losses):
        logger.warning(warning)


def to_dataframe(posts: PostSource) -> "pandas.DataFrame":
    """A row for each aspect and implicit aspect, as in the format `csv-aspects`."""
    import pandas

    header, rows = list_aspect_rows(_create_loader({}).iter_posts(posts))
    frame = pandas.DataFrame(rows, columns=header)
    unused = [name for name in ("id", "picture", "split") if frame[name].isna().all()]
    return frame.drop(columns=unused).astype({"start": "Int64", "end": "Int64"})


def train(
    source: PostSource,
    out: PathLike,
    model: PathLike = DEFAULT_MODEL,
    *,
    scheme: Scheme | None = None,
    fresh: bool = False,
    dev: PostSource | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    encoder_rate: float | None = None,
    head_rate: float | None = None,
    frozen_layers: int | None = None,
    seed: int = 0,
    config: Mapping[str, Any] | None = None,
    allow_missing_pictures: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> Path:
    """Fine-tune `model` into the directory `out`, and return its path. `config` is `--set`."""
    from aspectlens.ui.progress import track_training

    settings = TrainSettings.from_record(
        {
            "epochs": epochs,
            "batch_size": batch_size,
            "encoder_rate": encoder_rate,
            "head_rate": head_rate,
            "frozen_layer_count": frozen_layers,
            "seed": seed,
        }
    )
    train_on_sources(
        _create_loader(read_options),
        [source],
        Path(out),
        model=_resolve_model(model),
        scheme=scheme,
        fresh=fresh,
        dev_source=dev,
        config_overrides=config,
        settings=settings,
        allow_missing_images=allow_missing_pictures,
        track_progress=track_training,
    )
    return Path(out).absolute()


def evaluate(
    source: PostSource,
    model: PathLike = DEFAULT_MODEL,
    *,
    scheme: Scheme | None = None,
    categories: CategorySource | None = None,
    domain: Domain | None = None,
    split: ScoredSplit | None = None,
    allow_missing_pictures: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> dict[str, Any]:
    """The scores of `model` on `split` of `source`: by default its test rows, else its dev rows."""
    from aspectlens.services.evaluation.evaluate import evaluate as evaluate_model
    from aspectlens.ui.progress import track_predictions

    _check_choice("domain", domain, Domain)
    _check_choice("split", split, ScoredSplit)
    definitions = _load_categories(categories)
    model, loader = _resolve_model(model), _create_loader(read_options)
    posts = loader.load_labelled_posts([source], model, allow_missing_pictures)
    return evaluate_model(
        posts,
        model,
        scheme=scheme,
        categories=definitions,
        domain=domain,
        split=split,
        format_names=loader.format_names,
        track_progress=track_predictions,
    )


def report(
    source: PostSource,
    out: PathLike,
    *,
    categories: CategorySource | None = None,
    by: str | None = None,
    model: PathLike | None = None,
    title: str | None = None,
    date_column: str | None = None,
    date_order: "DateOrder | None" = None,
    **read_options: Unpack[ReadKeywords],
) -> Path:
    """Write an HTML or Excel report to `out`. Without `model`, predictions are reused."""
    from aspectlens.services.collection.report import write_report

    check_output_path(source, Path(out))
    return write_report(
        _create_loader(read_options).iter_unlabelled_posts(source),
        Path(out),
        categories=_load_categories(categories) or None,
        by=by,
        model=None if model is None else _resolve_model(model),
        title=title,
        date_column=date_column,
        date_order=date_order,
    )


def launch(
    host: str = "127.0.0.1",
    port: int = 7860,
    *,
    open_browser: bool = False,
    block: bool | None = None,
) -> "RunningApp":
    """Serve the app. By default a script waits here until Ctrl+C, and a notebook does not."""
    from aspectlens.ui import server

    app = server.launch(host, port, open_browser=open_browser)
    if block is None:
        block = not (hasattr(sys, "ps1") or sys.flags.interactive or "ipykernel" in sys.modules)
    if block:
        print(f"AspectLens is running at {app.url}", file=sys.stderr)
        app.wait()
    return app


def _create_loader(keywords: ReadKeywords) -> PostLoader:
    if unknown := keywords.keys() - ReadKeywords.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    image_directory = keywords.get("pictures")
    options = formats.ReadOptions(
        format=keywords.get("format"),
        encoding=keywords.get("encoding"),
        image_directory=None if image_directory is None else Path(image_directory),
        labels={str(old): new for old, new in (keywords.get("labels") or {}).items()},
        columns=keywords.get("columns") or {},
        sheet=keywords.get("sheet"),
    )
    return PostLoader(options, logger.warning)


def _load_categories(source: CategorySource | None) -> list[CategoryDefinition]:
    return [] if source is None else load_categories(source)


def _resolve_model(model: PathLike) -> str:
    """A path object always means a directory, even if a listed model has the same name."""
    return model if isinstance(model, str) else str(Path(model).absolute())


def _check_choice(name: str, value: str | None, literal_type: Any) -> None:
    choices: Iterable[str] = get_args(literal_type)
    if value is not None and value not in choices:
        message = f"There is no {name} {value!r}. Choose one of: {', '.join(choices)}."
        raise UserError(message, f"unknown_{name}")


def _make_displayable(post: schema.Post) -> Post:
    displayable = Post.__new__(Post)
    displayable.__setstate__(post.__getstate__())  # The fields are valid already.
    return displayable
