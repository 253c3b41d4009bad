"""Read a file, a directory or a zip as posts, whatever its format."""

import atexit
import shutil
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.common.archive import extract_zip
from aspectlens.annotations.formats.common.cell_rows import iter_cell_posts
from aspectlens.annotations.formats.common.directories import (
    find_data_files,
    get_split,
    has_sibling_split,
)
from aspectlens.annotations.formats.common.image_paths import ImageFinder, MissingImagesError
from aspectlens.annotations.formats.common.labels import (
    SIGNED_CODES,
    UnknownLabelsError,
    is_code,
    normalize_label,
)
from aspectlens.annotations.formats.common.options import ReadOptions
from aspectlens.annotations.formats.common.source import Row, Source
from aspectlens.annotations.formats.detect import detect_format
from aspectlens.annotations.formats.registry import FORMATS, Format, find_format
from aspectlens.annotations.schema import Post

MAX_LISTED_EMPTY_ROWS = 3


class PostReader:
    """The posts at a path. They are streamed, and can be iterated again.

    Relative image names resolve against `base_directory`, by default the file's own directory.
    """

    def __init__(
        self,
        path: str | Path,
        options: ReadOptions | None = None,
        base_directory: Path | None = None,
    ) -> None:
        self.options = options or ReadOptions()
        self.source: Source | None = None  # The file that was read last.
        self.has_found_image = False
        self._warnings: Counter[str] = Counter()
        self._empty_row_count = 0
        self._empty_locations: list[str] = []
        self._package: Path | None = None
        is_stream = str(path) == "-" or _is_stream(Path(path))
        self._base_directory = base_directory or (Path.cwd() if is_stream else None)
        self.path = self._copy_stream(path) if is_stream else Path(path).absolute()
        self.files = self._find_files()

    @property
    def warnings(self) -> Counter[str]:
        """What the user should know about the rows read so far, with counts."""
        warnings = Counter(self._warnings)
        if self._empty_row_count:
            more = ", ..." if self._empty_row_count > len(self._empty_locations) else ""
            locations = ", ".join(self._empty_locations)
            warnings[f"rows without text, skipped ({locations}{more})"] = self._empty_row_count
        return warnings

    @cached_property
    def _temp_directory(self) -> Path:
        """For extracted files. Posts refer to its images, so it outlives the reader."""
        if upload_directory := self.options.upload_directory:
            # One for each upload, so that reading it again uses no more disk space.
            directory = upload_directory / ".extracted"
            directory.mkdir(exist_ok=True)
            return directory
        directory = Path(tempfile.mkdtemp(prefix=".aspectlens-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        return directory

    def _copy_stream(self, path: str | Path) -> Path:
        copy = self._temp_directory / "input"
        with copy.open("wb") as file:
            if str(path) == "-":
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                with Path(path).open("rb") as stream:
                    shutil.copyfileobj(stream, file)
        return copy

    def _find_files(self) -> list[tuple[Path, Format]]:
        if not self.path.exists():
            raise UserError(f"{self.path} does not exist. Check the path.", "file_not_found")
        named = find_format(self.options.format) if self.options.format else None
        paths = [self.path]
        if self.path.is_dir():
            self._package = self.path
        elif self.path.suffix.lower() == ".zip":
            if self.options.upload_directory:  # An upload's zips are extracted within its quota.
                raise UserError(f"{self.path.name} is a zip inside a zip. Upload the inner one.")
            self._package = self._temp_directory / self.path.name
            extract_zip(self.path, self._package, self.options.max_unpacked_bytes)
        if self._package:
            paths = [] if named is FORMATS["pairs"] else find_data_files(self._package, named)
            if not paths:
                return [(self._package, FORMATS["pairs"])]
        return [
            (path, named or FORMATS[detect_format(Source(path, self.options))]) for path in paths
        ]

    def iter_rows(
        self, *, require_polarities: bool = True, keep_empty: bool = False
    ) -> Iterator[Row]:
        """Valid and invalid rows, in order. Raises if the file as a whole cannot be read.

        Rows without text are skipped and counted, unless `keep_empty` makes them invalid rows.
        """
        self._warnings.clear()
        self._empty_row_count, self._empty_locations = 0, []
        has_rows = False
        for path, file_format in self.files:
            for row in self._iter_file_rows(path, file_format, require_polarities):
                if row.is_empty and not keep_empty:
                    self._empty_row_count += 1
                    if len(self._empty_locations) < MAX_LISTED_EMPTY_ROWS:
                        self._empty_locations.append(row.location)
                    continue
                has_rows = True
                yield row
        if not has_rows:
            cause = ": no row has a text" if self._empty_row_count else ""
            option = Option("column", "text=NAME") if cause else Option("format")
            raise UserError(
                f"{self.path.name} holds no posts{cause}. Check the file, or set {{option}}.",
                "no_posts",
                option,
            )

    def _iter_file_rows(
        self, path: Path, file_format: Format, require_polarities: bool
    ) -> Iterator[Row]:
        options = replace(self.options, format=file_format.name)
        finder = ImageFinder(self._base_directory or path.parent, options, self._package)
        source = self.source = Source(
            path, options, self._warnings, lambda: self._temp_directory, finder.find_image
        )
        is_split_file = file_format.is_benchmark or len(self.files) > 1 or has_sibling_split(path)
        split = options.split or (get_split(path) if is_split_file else None)
        rows = self._iter_known_labels(source, file_format) if require_polarities else None
        for row in rows or self._read_source(source, file_format):
            post = row.post
            row.file_name = path.name
            post.split = post.split or split
            post.error = post.warning = None
            name = (post.picture or "").strip()
            post.picture = self._resolve_image(name, post.id, finder) if name else None
            if file_format.image_reference == "embedded" and Path(name).is_absolute():
                name = Path(name).name  # The reader gave a path, often a temporary one.
            row.image_name = name or None
            yield row

    def _read_source(self, source: Source, file_format: Format) -> Iterator[Row]:
        return file_format.read(source)

    def _resolve_image(self, name: str, post_id: str | None, finder: ImageFinder) -> str | None:
        if path := finder.find_image(name, post_id):
            finder.check_unique_parent(path, name)
            self.has_found_image = True
        return path or finder.resolve_missing_image(name)

    def _iter_known_labels(self, source: Source, file_format: Format) -> Iterator[Row]:
        """At the first unknown label, scan the whole file, so that one error lists them all."""
        earlier_warnings = Counter(self._warnings)
        rows = self._read_source(source, file_format)
        for row_count, row in enumerate(rows):
            if not source.unknown_labels:
                yield row
                continue
            deque(rows, maxlen=0)
            codes = set(map(normalize_label, source.unknown_labels))
            is_mapped = source.label_codes or any(map(is_code, source.options.labels))
            if is_mapped or "-1" not in codes or codes - SIGNED_CODES.keys():
                location = source.first_unknown_location
                raise UnknownLabelsError(source.path.name, location, source.unknown_labels)
            source.label_codes = SIGNED_CODES  # With a -1 among them, the codes are unambiguous.
            self._warnings.clear()
            self._warnings.update(earlier_warnings)
            yield from islice(self._read_source(source, file_format), row_count, None)
            return

    def iter_posts(self, *, keep_invalid: bool = False) -> Iterator[Post]:
        for row in self.iter_rows(require_polarities=not keep_invalid, keep_empty=keep_invalid):
            if row.error:
                row.post.error = f"{row.file_name}, {row.location}: {row.error}"
                if not keep_invalid:
                    raise UserError(row.post.error, "invalid_row")
            elif row.image_name and not row.post.picture:
                row.post.warning = f"The picture {row.image_name} is not in the upload."
            yield row.post


class RecordReader(PostReader):
    """Reads in-memory records as it would a JSON Lines file in the working directory."""

    def __init__(
        self, records: Iterable[Mapping[str, Any]], options: ReadOptions | None = None
    ) -> None:
        self._records = list(records)
        super().__init__("input", options)

    def _find_files(self) -> list[tuple[Path, Format]]:
        return [(self.path, FORMATS["jsonl"])]

    def _read_source(self, source: Source, file_format: Format) -> Iterator[Row]:
        rows = (
            (f"record {number}", to_jsonable_python(dict(record), fallback=str))
            for number, record in enumerate(self._records, 1)
        )
        return iter_cell_posts(rows, source)


def _is_stream(path: Path) -> bool:
    return path.exists() and (path.is_fifo() or path.is_char_device() or path == Path("/dev/stdin"))


def read_posts(
    path: str | Path, options: ReadOptions | None = None, *, keep_invalid: bool = False
) -> Iterator[Post]:
    """Stream posts whose images are absolute paths. An invalid row raises UserError.

    `keep_invalid` is for prediction: every row yields a post, an invalid one with `error`, and
    labels that are not polarities need no mapping.
    """
    return PostReader(path, options).iter_posts(keep_invalid=keep_invalid)


def read_records(
    records: Iterable[Mapping[str, Any]],
    options: ReadOptions | None = None,
    keep_invalid: bool = False,
) -> Iterator[Post]:
    """`read_posts` for in-memory records, such as a DataFrame's rows."""
    return RecordReader(records, options).iter_posts(keep_invalid=keep_invalid)


def check_images_matched(*readers: PostReader) -> None:
    """After reading, raise if images were supplied and no row of any reader refers to one."""
    if readers and readers[0].options.image_directory:
        if any(reader.has_found_image for reader in readers):
            return
        raise MissingImagesError(
            "No row names any of the pictures that were supplied.",
            Option("column", "picture=NAME"),
        )


def format_warnings(warnings: Counter[str]) -> list[str]:
    return [f"{text[0].upper()}{text[1:]}: {count:,}." for text, count in warnings.items()]
