"""Write the report of an analysis, or analyse posts and then write it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from aspectlens.annotations.atomic_write import reserve_temp_path
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import NOT_ENGLISH, CategoryDefinition, Post
from aspectlens.services.categories.taxonomy import Taxonomy
from aspectlens.services.collection.analysis import Analysis, JobStatus
from aspectlens.services.collection.columns import get_cells, list_date_columns
from aspectlens.services.collection.dataset import build_column_error
from aspectlens.services.collection.query import DateOrder, Query
from aspectlens.services.collection.report.document import build_document
from aspectlens.services.collection.report.html import write_html
from aspectlens.services.collection.report.workbook import write_workbook
from aspectlens.services.inference.language import is_foreign
from aspectlens.services.inference.predictor import predict, predict_one
from aspectlens.services.model_store import DEFAULT_MODEL, list_models

REPORT_SUFFIXES = (".html", ".htm", ".xlsx")
COLUMN_SAMPLE_SIZE = 5000
DEFAULT_TITLE = "What the posts say"


def write_report(
    posts: Iterable[Post],
    path: str | Path,
    *,
    categories: Sequence[CategoryDefinition] | None = None,
    by: str | None = None,
    model: str | None = None,
    title: str | None = None,
    date_column: str | None = None,
    date_order: DateOrder | None = None,
    on_progress: Callable[[int], object] = lambda post_count: None,
) -> Path:
    """Analyse `posts` and write a report to `path`, which ends in .html or .xlsx.

    A post that already has a prediction keeps it, unless `model` is given. `by` and `date_column`
    are chosen automatically when None, and "" turns them off.
    """
    path, stream, query = Path(path), iter(posts), Query(by=by, date_order=date_order)
    _check_path(path)
    sample = list(islice(stream, COLUMN_SAMPLE_SIZE))
    if not sample:
        raise UserError("There are no posts to report on. Check the input.", "no_posts")
    names = dict.fromkeys(name for post in sample for name in get_cells(post))
    for option_name, name in (("by", by), ("date_column", date_column)):
        if name and name not in names:
            raise build_column_error(name, names, option_name)
    if date_column is None:
        date_column = next(iter(list_date_columns(sample)), None)
    with TemporaryDirectory(prefix="aspectlens-report-", ignore_cleanup_errors=True) as directory:
        analysis, model_names = Analysis(Path(directory)), set()
        predictions = _predict_missing(chain(sample, stream), model)
        for chunk in analysis.store_predictions(predictions, date_column):
            model_names |= {post.model for post in chunk if post.model and not post.error}
            on_progress(len(chunk))
        if not analysis.dataset.is_counted.any():
            first = next(analysis.dataset.results.iter_posts([0]))
            raise UserError(f"No post could be analysed. The first: {first.error or first.warning}")
        if categories:
            analysis.save_taxonomy(Taxonomy.from_definitions(categories))
        status = JobStatus(
            name=title or DEFAULT_TITLE,
            model=", ".join(sorted(model_names)),
            date_column=date_column,
            state="done",
        )
        analysis.save_status(status)
        write_analysis_report(analysis, query, path, partial(_predict_attention, model=model))
    return path


def write_analysis_report(
    analysis: Analysis, query: Query, path: Path, predict_given: Callable[[Post], Post]
) -> None:
    """`predict_given` returns a post with attention maps for its aspects."""
    document = build_document(analysis, query)
    try:
        with reserve_temp_path(path) as temp_path:
            if path.suffix.lower() == ".xlsx":
                write_workbook(document, temp_path)
            else:
                write_html(document, temp_path, predict_given)
    except OSError as error:
        raise UserError(f"{path.name} cannot be written ({error.strerror}).") from error


def _check_path(path: Path) -> None:
    if path.suffix.lower() not in REPORT_SUFFIXES or path.is_dir():
        message = f"A report cannot be written to {path}. Name a file that ends in .html or .xlsx."
        raise UserError(message, "unknown_format")
    if not path.absolute().parent.is_dir():
        raise UserError(f"The directory {path.parent} does not exist. Create it first.")


def _predict_missing(posts: Iterable[Post], model: str | None) -> Iterator[Post]:
    def has_prediction(post: Post) -> bool:
        return not model and bool(post.model) and post.aspects is not None

    for is_predicted, run in groupby(posts, has_prediction):
        if is_predicted:
            yield from map(_restore_language_warning, run)
        else:
            yield from predict(run, model or DEFAULT_MODEL, wait_for_export=True)


def _restore_language_warning(post: Post) -> Post:
    """Reading a file of predictions drops its warnings."""
    return post.model_copy(update={"warning": NOT_ENGLISH}) if is_foreign(post.text) else post


def _predict_attention(post: Post, model: str | None) -> Post:
    """A model that only the input names is used if it is installed, and is never downloaded."""
    installed = (info.name for info in list_models() if info.name == post.model)
    name = model or next(installed, None)
    return predict_one(post, name, given=True, attention=True) if name else post
