"""A file of posts uploaded to a page: stage it in a directory of its own, and preview it."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

import gradio as gr
from pydantic import TypeAdapter, ValidationError

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import PostReader, ReadOptions
from aspectlens.annotations.formats.common.archive import extract_zip, measure_zip
from aspectlens.annotations.formats.common.column_sample import AmbiguousColumnError
from aspectlens.annotations.formats.common.image_paths import is_image_name, iter_visible_files
from aspectlens.annotations.formats.common.options import MAX_UNPACKED_BYTES
from aspectlens.annotations.formats.common.source import Row
from aspectlens.annotations.images import ImageError
from aspectlens.annotations.schema import SPLITS
from aspectlens.services.importing import FileSummary, describe_file, summarize_file
from aspectlens.ui.pages.upload_fields import (
    COLUMN_PREFIX,
    LABEL_PREFIX,
    Choices,
    Field,
    build_column_fields,
    build_file_fields,
    build_label_fields,
    format_page_option,
    select_choices,
)
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import (
    EXPIRED_UPLOAD,
    allocate_directory,
    encode_image_data_url,
    find_upload,
    may_read_upload,
)
from aspectlens.ui.web.serializers import serialize_post

VISITOR_UNPACKED_BYTES = 100 * 10**6
PREVIEW_ROW_COUNT = 5000
MAX_PREVIEW_ISSUES = 50  # Of each kind.
THUMBNAIL_SIDE = 160
# These errors are resolved by controls that the preview shows below the message.
ERROR_PROMPTS = {
    "unknown_labels": "Say below what the file's labels mean. None is guessed or dropped.",
    "ambiguous_file": "Several files could contain the posts. Choose one below.",
}

_CHOICES = TypeAdapter(dict[str, str])

UploadedFiles = list[tuple[str, str]]  # The path and the original name of each.


@dataclass
class Preview:
    """The value of the upload view. `action` labels its button; without one, it is a result."""

    action: str
    choices: Choices
    ready: bool = False
    headline: str = ""
    error: str = ""
    details: list[str] = field(default_factory=list)
    issues: list[str] = field(default_factory=list)
    posts: list[dict[str, Any]] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)

    def add_field(self, group: str, key: str, label: str, options: Choices | None = None) -> None:
        default = next(iter(options or ()), "")
        self.fields.append(Field(group, key, label, self.choices.get(key, default), options))

    def serialize(self) -> dict[str, Any]:
        value = asdict(self)
        value["nonce"] = uuid4().hex  # An unchanged value would not be rendered.
        for item in value["fields"]:  # As pairs, because a browser reorders numeric keys.
            item["options"] = item["options"] and list(item["options"].items())
        return value


@dataclass(frozen=True)
class Upload:
    """A directory with one upload and nothing else. Its readers read no file outside it."""

    directory: Path
    owner_id: str
    max_unpacked_bytes: int

    def open_reader(self, choices: Choices) -> PostReader:
        paths = list(iter_visible_files(self.directory))
        files = {
            path.relative_to(self.directory).as_posix(): path
            for path in paths
            if not is_image_name(path.name)
        }
        path = files.get(choices.get("file", ""), self.directory)
        if len(files) == 1 and not (name := next(iter(files))).lower().endswith(".txt"):
            path = files[name]
        labels = select_choices(LABEL_PREFIX, choices)
        options = ReadOptions(
            format=choices.get("format") or None,
            encoding=choices.get("encoding") or None,
            image_directory=self.directory if len(paths) > len(files) else None,
            labels={label: target for label, target in labels.items() if target},
            columns=select_choices(COLUMN_PREFIX, choices),
            sheet=choices.get("sheet") or None,
            split=next((split for split in SPLITS if split == choices.get("split")), None),
            empty_as_none=bool(choices.get("empty_as_none")),
            upload_directory=self.directory,
            max_unpacked_bytes=self.max_unpacked_bytes,
            format_option=format_page_option,
        )
        return PostReader(path, options)


def parse_choices(event: gr.EventData) -> Choices:
    try:
        return _CHOICES.validate_python(getattr(event, "choices", None))
    except ValidationError as error:
        raise UserError("The request is malformed. Reload the page.", "bad_request") from error


def format_page_error(error: UserError) -> str:
    """The message with the page's controls in place of command-line options."""
    return error.format_message(format_page_option)


def build_upload_input(**options: Any) -> gr.File:
    """A drop zone whose value is `UploadedFiles`. Gradio's own would simplify the names."""
    component = gr.File(file_count="multiple", height=170, **options)
    component.preprocess = _list_uploaded_files  # type: ignore[method-assign,assignment]
    return component


def _list_uploaded_files(payload: Any) -> UploadedFiles:
    return [(file.path, file.orig_name or Path(file.path).name) for file in payload or ()]


def receive_upload(
    files: UploadedFiles,
    build_preview: Callable[[Upload], Preview],
    caller: Caller,
    previous: Upload | None = None,
) -> tuple[Upload | None, dict[str, Any] | None]:
    """Stage `files`, and return their first preview. A visitor's `previous` upload is deleted."""
    if previous and caller.budget and previous.owner_id == caller.owner_id:
        shutil.rmtree(previous.directory.parent, ignore_errors=True)
    if not files:
        return None, None
    try:
        upload = stage_upload(files, caller)
    except UserError as error:
        return None, Preview("", {}, error=format_page_error(error)).serialize()
    preview = build_preview(upload)
    if caller.budget:  # Reading extracts the images that are embedded in a file.
        caller.budget.settle_disk(upload.directory.parent)
    return upload, preview.serialize()


def stage_upload(files: Iterable[tuple[str, str]], caller: Caller) -> Upload:
    """Copy the files, and extract the zips, after reserving the disk space for them."""
    max_bytes = MAX_UNPACKED_BYTES if caller.user else VISITOR_UNPACKED_BYTES
    sources = [_resolve_file(path, name, caller) for path, name in files]
    byte_count = 0
    for path, name in sources:
        byte_count += measure_zip(path, max_bytes) if _is_zip(name) else path.stat().st_size
        if byte_count > max_bytes:
            raise UserError(
                f"The upload is over {max_bytes // 10**6:,} MB. Send less.", "file_too_large"
            )
    with allocate_directory(caller, "posts", byte_count) as parent:
        directory = parent / "upload"
        directory.mkdir()
        for path, name in sources:
            if _is_zip(name):
                extract_zip(path, directory, max_bytes)
            elif (directory / name).exists():
                raise UserError(f"Two files are named {name}. Remove or rename one.")
            else:
                shutil.copyfile(path, directory / name)
    return Upload(directory, caller.owner_id, max_bytes)


def _resolve_file(path: str, original_name: str, caller: Caller) -> tuple[Path, str]:
    """The uploaded file, and a name for it that is safe in a directory."""
    if not (may_read_upload(caller, path) and (resolved := find_upload(path))):
        raise UserError(EXPIRED_UPLOAD, "upload_expired")
    name = PurePosixPath(original_name.replace("\\", "/")).name
    is_valid = name.strip(".") and name.isprintable() and len(name.encode()) <= 250
    return resolved, name if is_valid else resolved.name


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def require_upload(upload: Upload | None, caller: Caller) -> Upload:
    if upload is None or upload.owner_id != caller.owner_id or not upload.directory.is_dir():
        raise UserError(EXPIRED_UPLOAD, "upload_expired")
    return upload


def fill_preview(upload: Upload, preview: Preview, *, with_labels: bool) -> FileSummary | None:
    """Add what the file contains, or the error that must be resolved before it can be read."""
    reader, summary, failure = None, None, None
    try:
        reader = upload.open_reader(preview.choices)
        summary = summarize_file(reader, PREVIEW_ROW_COUNT, with_labels=with_labels)
    except UserError as error:
        failure, preview.error = error, _format_prompt(error)
    if reader and summary:
        preview.ready = summary.post_count > 0
        preview.headline = _format_headline(summary)
        preview.details = describe_file(reader, summary)
        preview.posts = list(map(_serialize_row, summary.first_rows))
        issue_lists = (
            summary.format_invalid_rows(),
            summary.format_id_conflicts(),
            summary.images.format_errors(),
        )
        preview.issues = [line for lines in issue_lists for line in lines[:MAX_PREVIEW_ISSUES]]
    source = reader.source if reader else None
    preview.fields += build_file_fields(preview.choices, source, failure)
    preview.fields += build_column_fields(preview.choices, source, failure, with_labels)
    preview.fields += build_label_fields(preview.choices, failure)
    return summary


def _format_prompt(error: UserError) -> str:
    if isinstance(error, AmbiguousColumnError):
        return f"{error.cause} Choose it below."
    return ERROR_PROMPTS.get(error.code) or format_page_error(error)


def _format_headline(summary: FileSummary) -> str:
    def format_count(count: int, noun: str) -> str:
        return f"{count:,} {noun}{'' if count == 1 else 's'}"

    headline = format_count(summary.post_count - summary.id_conflict_count, "post")
    if invalid_count := summary.invalid_count + summary.id_conflict_count:
        headline += f" and {format_count(invalid_count, 'bad row')}"
    is_truncated = summary.post_count + summary.invalid_count == PREVIEW_ROW_COUNT
    return f"{headline} in the first {PREVIEW_ROW_COUNT:,} rows" if is_truncated else headline


def _serialize_row(row: Row) -> dict[str, Any]:
    thumbnail = None
    with suppress(ImageError):
        thumbnail = row.post.picture and encode_image_data_url(row.post.picture, THUMBNAIL_SIDE)
    return {"aspects": []} | serialize_post(row.post, thumbnail) | {"picture_name": row.image_name}
