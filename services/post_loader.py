"""Load the input of a command or of the Python API: a file, texts, records or a DataFrame."""

import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats import (
    PostReader,
    ReadOptions,
    check_images_matched,
    count_images,
    format_warnings,
)
from aspectlens.annotations.formats.reader import RecordReader
from aspectlens.annotations.schema import Post, check_text
from aspectlens.models.registry import MODEL_REGISTRY

PostSource = str | os.PathLike[str] | Post | Mapping[str, Any] | Iterable[Any]

_DATA_FILE_NAME = re.compile(
    r"(?!.*://).+\.(csv|tsv|txt|jsonl?|ndjson|xlsx|xml|parquet|zip|gz)", re.IGNORECASE
)


class PostLoader:
    """Reads sources with the same options, and passes their warnings to `on_message`."""

    def __init__(self, options: ReadOptions, on_message: Callable[[str], None]) -> None:
        self._options, self._on_message = options, on_message
        self._readers: list[PostReader] = []

    @property
    def format_names(self) -> set[str]:
        """The formats of the files read so far."""
        return {file_format.name for reader in self._readers for _, file_format in reader.files}

    def iter_posts(self, source: PostSource, *, keep_invalid: bool = False) -> Iterator[Post]:
        """With `keep_invalid`, an invalid row yields a post with `error` instead of raising."""
        if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_file_name(source)):
            return self._start_reader(PostReader(Path(source), self._options), keep_invalid)
        if isinstance(source, str):
            check_text(source)
        items = _list_items(source)
        if all(isinstance(item, str | Post) for item in items):
            return (Post(text=item) if isinstance(item, str) else item for item in items)
        records = [_convert_to_record(item, index) for index, item in enumerate(items)]
        return self._start_reader(RecordReader(records, self._options), keep_invalid)

    def iter_unlabelled_posts(self, source: PostSource) -> Iterator[Post]:
        """The input of a prediction, whose invalid rows keep their position."""
        posts = self.iter_posts(source, keep_invalid=True)

        def iter_checked_posts() -> Iterator[Post]:
            yield from posts
            check_images_matched(*self._readers)

        return iter_checked_posts()

    def load_labelled_posts(
        self, sources: Iterable[PostSource], model: str, allow_missing_images: bool
    ) -> list[Post]:
        """The input of training or scoring. Raises if `model` would miss most of its images."""
        posts = [post for source in sources for post in self.iter_posts(source)]
        if model not in MODEL_REGISTRY or MODEL_REGISTRY[model].reads_images:
            if not allow_missing_images:
                check_images_matched(*self._readers)
            if any(post.picture for post in posts):
                image_counts = count_images(posts)
                image_counts.check(allow_missing_images)
                self._on_message(f"{image_counts}.")
        return posts

    def _start_reader(self, reader: PostReader, keep_invalid: bool) -> Iterator[Post]:
        self._readers.append(reader)
        return self._iter_reader_posts(reader, keep_invalid)

    def _iter_reader_posts(self, reader: PostReader, keep_invalid: bool) -> Iterator[Post]:
        yield from reader.iter_posts(keep_invalid=keep_invalid)
        for warning in format_warnings(reader.warnings):
            self._on_message(warning)


def check_output_path(source: PostSource, output_path: Path) -> None:
    """Raise UserError if writing `output_path` would overwrite the file `source`."""
    if not isinstance(source, str | os.PathLike):
        return
    with suppress(OSError, ValueError):  # One of them is not an existing file.
        if output_path.samefile(source):
            message = f"{{option}} would overwrite the input, {source}. Name another file."
            raise UserError(message, "output_is_input", Option("out"))


def _is_file_name(text: str) -> bool:
    """A missing data file is also a file name, so that a typo is reported and not analysed."""
    # Unlike Path.exists, os.path.exists does not raise for a text that is too long to be a path.
    exists = any(map(str.isalnum, text)) and os.path.exists(text)  # noqa: PTH110
    return exists or _DATA_FILE_NAME.fullmatch(text) is not None


def _list_items(source: Any) -> list[Any]:
    if isinstance(source, str | Post | Mapping):
        return [source]
    pandas = sys.modules.get("pandas")  # A caller who has a DataFrame has imported it.
    if pandas and isinstance(source, pandas.DataFrame):
        return _convert_dataframe(source)
    if isinstance(source, bytes) or not isinstance(source, Iterable) or hasattr(source, "read"):
        raise _create_type_error("The input", source)
    # The missing values of a column of texts become empty texts, which are reported in position.
    return ["" if _is_missing(item, pandas) else item for item in source]


def _is_missing(item: Any, pandas: Any) -> bool:
    is_nan = isinstance(item, float) and math.isnan(item)
    return is_nan or item is None or item is getattr(pandas, "NA", None)


def _convert_dataframe(frame: Any) -> list[Any]:
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        message = f"The DataFrame has several columns named {name!r}. Rename all but one."
        raise UserError(message, "duplicate_columns")
    if any(name and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()  # A named index is data, such as an id or a date.
    return frame.astype(object).where(frame.notna(), None).rename(columns=str).to_dict("records")


def _convert_to_record(item: Any, index: int) -> dict[str, Any]:
    """`item` with only JSON values, as a file would hold it."""
    if isinstance(item, str):
        return {"text": item}
    if isinstance(item, Post):
        return item.to_record()
    if not isinstance(item, Mapping):
        raise _create_type_error(f"Item {index} of the input", item)
    try:
        return json.loads(to_json(dict(item), inf_nan_mode="null", fallback=_convert_value))
    except PydanticSerializationError as error:
        message = (
            f"Item {index} of the input cannot be stored as JSON ({error}). Remove that value."
        )
        raise UserError(message, "invalid_source") from error


def _convert_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy values have `tolist`.


def _create_type_error(subject: str, value: Any) -> UserError:
    return UserError(
        f"{subject} has the type {type(value).__name__}. "
        "Give a file's path, a DataFrame, or a list of texts, records or posts.",
        "invalid_source",
    )
