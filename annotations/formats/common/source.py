"""One input file: its decoded lines, its label mapping, and the validation of each row."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeVar

from pydantic import ValidationError

from aspectlens.annotations.errors import Option, UserError, format_validation_error
from aspectlens.annotations.formats.common.archive import open_decompressed
from aspectlens.annotations.formats.common.labels import (
    DROP,
    GRADED_LABELS,
    KNOWN_LABELS,
    NONE,
    SOURCE_LABEL,
    WILDCARD,
    normalize_label,
    parse_label_mapping,
)
from aspectlens.annotations.formats.common.options import AmbiguousInputError, ReadOptions
from aspectlens.annotations.schema import Post, check_post_limits, check_text

MAX_ROW_LENGTH = 10_000_000
MAX_DISTINCT_LABELS = 1000
OVERLAPPING_ASPECTS = "overlapping_aspects"
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

Record = dict[str, Any]
Raw = TypeVar("Raw")


@dataclass
class Row:
    """A post and its location in the file. With an `error`, `post` has only what was readable."""

    location: str
    post: Post
    error: str | None = None
    image_name: str | None = None  # As written in the file; `post.picture` is the resolved path.
    file_name: str = ""
    is_empty: bool = False  # The error is that the row has neither text nor labels.


def build_error_row(location: str, error: str) -> Row:
    return Row(location, Post(text=""), error)


@dataclass
class Source:
    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    warnings: Counter[str] = field(default_factory=Counter)  # Description -> occurrences.
    get_temp_directory: Callable[[], Path] = Path  # For images that are embedded in the file.
    find_image: Callable[[str], str | None] = lambda name: None  # Name -> an existing path.
    label_codes: Mapping[str, str] = field(default_factory=dict)  # The format's own codes.

    # Set while the file is read.
    unknown_labels: Counter[str] = field(default_factory=Counter)
    first_unknown_location: str = ""
    sheet_names: list[str] = field(default_factory=list)
    has_empty_span_lists: bool = False  # Whether `ReadOptions.empty_as_none` would matter.
    header: list[str] = field(default_factory=list)  # Column names and dotted paths.
    roles: Mapping[str, str] = field(default_factory=dict)  # Role -> column.
    has_optional_images: bool = False  # The image column is a site's metadata, not the user's.
    is_own_export: bool = False  # Whether a table has the header that the writers produce.

    def __post_init__(self) -> None:
        self._label_mapping = parse_label_mapping(self.options.labels)

    def open_binary(self) -> BinaryIO:
        return open_decompressed(self.path, self.options.max_unpacked_bytes)

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        with self.open_binary() as file:
            start = file.read(3)
        marked = (name for mark, name in BYTE_ORDER_MARKS.items() if start.startswith(mark))
        encoding = next(marked, self.options.encoding or "utf-8")
        try:
            "".encode(encoding)
        except (LookupError, ValueError) as error:
            raise AmbiguousInputError(
                f"{encoding} is not a text encoding. Set {{option}} to cp1252, utf-16 or the like.",
                "wrong_encoding",
                Option("encoding"),
            ) from error
        with io.TextIOWrapper(self.open_binary(), encoding, newline=newline) as text:
            try:
                yield text
            except UnicodeError as error:
                raise self._build_encoding_error() from error

    def _build_encoding_error(self) -> AmbiguousInputError:
        return AmbiguousInputError(
            f"{self.path.name} is not {self.options.encoding or 'UTF-8'} text. Name its encoding "
            "with {option} (cp1252 for a Western Windows file), or save it as UTF-8.",
            "wrong_encoding",
            Option("encoding"),
        )

    def iter_lines(self, newline: str | None = None) -> Iterator[tuple[int, str]]:
        """Line numbers and lines. Line ends are kept only with `newline=""`."""
        with self.open(newline) as text:
            for line_number, line in enumerate(iter(lambda: text.readline(MAX_ROW_LENGTH), ""), 1):
                if len(line) >= MAX_ROW_LENGTH:
                    raise self.build_length_error(line_number)
                if line_number == 1 and "\0" in line[:4]:  # Unmarked UTF-16 is valid UTF-8.
                    raise self._build_encoding_error()
                yield line_number, line if newline == "" else line.removesuffix("\n")

    def build_length_error(self, line_number: int) -> UserError:
        return UserError(
            f"{self.path.name}, line {line_number}: this record is over the limit of "
            f"{MAX_ROW_LENGTH:,} characters. Give each post a record of its own.",
            "file_too_large",
        )

    def parse_row(self, location: str, parse: Callable[[Raw, "Source"], Record], raw: Raw) -> Row:
        """Parse and validate one post. An error in it invalidates this row only."""
        record: Record = {}
        try:
            record = parse(raw, self)
            return Row(location, self._validate_record(record))
        except AmbiguousInputError:
            raise
        except ValidationError as error:
            return Row(location, _build_partial_post(record), format_validation_error(error))
        except UserError as error:
            message = error.format_message(self.options.format_option)
            is_empty = error.code == "empty_text" and not record.get("aspects")
            return Row(location, _build_partial_post(record), message, is_empty=is_empty)
        finally:
            if self.unknown_labels and not self.first_unknown_location:
                self.first_unknown_location = location

    def _validate_record(self, record: Record) -> Post:
        if isinstance(record.get("text"), str):
            check_text(record["text"])
        record = self._map_record_labels(record)
        post = Post.from_record(record)
        check_post_limits(post)
        if "\0" in post.text or "\0" in (post.id or ""):
            raise UserError("The text or id contains a NUL character. Remove it.")
        if post.aspects:
            self._check_span_edges(post, record["aspects"])
        self._report_renamed_keys(post, record)
        return post

    def _check_span_edges(self, post: Post, aspect_records: list[Record]) -> None:
        """White space at a span's edge suggests wrong offsets, unless the file quotes the span."""
        for aspect in post.aspects or ():
            if (term := aspect.text.strip()) == aspect.text:
                continue
            if any(record.get("text") == aspect.text for record in aspect_records):
                self.warnings["spans that start or end on white space, probably shifted"] += 1
                continue
            start = aspect.end - len(aspect.text.lstrip())
            if not term or is_inside_word(post.text, start, start + len(term)):
                raise UserError(
                    f"span {aspect.start}-{aspect.end} covers {aspect.text[:60]!r}, which starts "
                    "or ends on white space, so it is probably shifted. Count code points from 0, "
                    "end exclusive.",
                    "shifted_span",
                )
            self.warnings["spans that start or end on white space, probably shifted; trimmed"] += 1
            aspect.start, aspect.end, aspect.text = start, start + len(term), term

    def _report_renamed_keys(self, post: Post, record: Record) -> None:
        renamed = (post.model_extra or {}).keys() - record.keys()
        if aspect_keys := {
            key for aspect in post.aspects or () for key in aspect.model_extra or ()
        }:
            renamed |= aspect_keys.difference(*record["aspects"])
        for key in sorted(renamed):
            name = key.removeprefix("source_")
            self.warnings[f"posts whose {name} does not fit that field, kept as {key}"] += 1

    def map_label(self, label: object) -> str:
        """A polarity, NONE or DROP. An unknown label is counted in `unknown_labels`."""
        target = self._look_up_label(label) or self._label_mapping.get(WILDCARD)
        name = str(label).strip()
        if not target and (
            len(self.unknown_labels) < MAX_DISTINCT_LABELS or name in self.unknown_labels
        ):
            self.unknown_labels[name] += 1
        return target or NONE

    def _look_up_label(self, label: object) -> str | None:
        key = normalize_label(label)
        return self._label_mapping.get(key) or self.label_codes.get(key) or KNOWN_LABELS.get(key)

    def _map_record_labels(self, record: Record) -> Record:
        mapped = {}
        for key in ("aspects", OVERLAPPING_ASPECTS):
            if _is_record_list(record.get(key)):
                mapped[key] = self._map_span_labels(record[key], must_be_known=key == "aspects")
        if _is_span_list(record.get("implicit_aspects")):
            mapped["implicit_aspects"] = self._map_span_labels(record["implicit_aspects"])
        return record | mapped

    def _map_span_labels(self, spans: list[Record], must_be_known: bool = False) -> list[Record]:
        """Without `must_be_known`, an unknown label stays: the spans may be the user's own data."""
        mapped = []
        for span in spans:
            label = span.get("polarity")
            target = self.map_label(label) if must_be_known else self._look_up_label(label)
            if target == DROP:
                self.warnings["spans left out, because their label is mapped to drop"] += 1
                continue
            if _is_span_list(span.get("opinions")):
                span = span | {"opinions": self._map_span_labels(span["opinions"])}
            if target and target != label:
                key = normalize_label(label)
                if key in GRADED_LABELS:
                    self.warnings[f"labels {key!r} read as {target}, kept as {SOURCE_LABEL}"] += 1
                if key in GRADED_LABELS or (target == NONE and key not in KNOWN_LABELS):
                    span = {SOURCE_LABEL: str(label)} | span
            mapped.append(span | {"polarity": None if target == NONE else target or label})
        return mapped

    def resolve_overlaps(self, aspects: list[Record]) -> Record:
        """Other tools allow overlaps. Keep the first, longest span, and the others as a column.

        A span that is listed with two polarities gets neither.
        """
        kept: list[Record] = []
        overlapping = []
        for aspect in sorted(aspects, key=lambda span: (span["start"], -span["end"])):
            if not kept or aspect["start"] >= kept[-1]["end"]:
                kept.append(aspect)
                continue
            last = kept[-1]
            target, last_target = (self.map_label(span["polarity"]) for span in (aspect, last))
            if last_target == DROP:
                kept[-1] = aspect
            elif target != DROP:
                is_same_span = (aspect["start"], aspect["end"]) == (last["start"], last["end"])
                if is_same_span and len({target, last_target} - {NONE}) > 1:
                    self.warnings["spans listed with two polarities, given neither"] += 1
                    kept[-1] = last | {"polarity": None}
                    overlapping.append(last)
                overlapping.append(aspect)
        if not overlapping:
            return {"aspects": kept}
        warning = f"spans that overlap another, kept under {OVERLAPPING_ASPECTS}"
        self.warnings[warning] += len(overlapping)
        return {"aspects": kept, OVERLAPPING_ASPECTS: overlapping}


def is_inside_word(text: str, *offsets: int) -> bool:
    """Whether any of `offsets` falls between two word characters."""
    return any(
        offset > 0 and re.match(r"\w\w", text[offset - 1 : offset + 1]) for offset in offsets
    )


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_span_list(value: Any) -> bool:
    return _is_record_list(value) and all("start" in item and "end" in item for item in value)


def _build_partial_post(record: Record) -> Post:
    """The id, text and own columns of an invalid row."""
    text, post_id = record.get("text"), record.get("id")
    columns = {key: value for key, value in record.items() if key not in Post.model_fields}
    return Post(
        id=None if post_id is None else str(post_id),
        text=text if isinstance(text, str) else "",
        **columns,
    )
