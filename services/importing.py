"""Import a file into a project, atomically, and describe how it was read."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from aspectlens.annotations.db.ingest import AspectsAs, ImportSummary, import_posts
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats import (
    ImageCounts,
    PostReader,
    check_images_matched,
    format_warnings,
)
from aspectlens.annotations.formats.common.source import Row
from aspectlens.annotations.schema import Post
from aspectlens.services.export_report import SpanCounts
from aspectlens.services.exporting import MISSING_PICTURE

MAX_LISTED_ROWS = 1000
MAX_LOCATIONS_IN_ERROR = 30
PREVIEW_POST_COUNT = 6


@dataclass
class FileSummary:
    """Counts and examples of the rows read so far."""

    post_count: int = 0
    labelled_count: int = 0
    spans: SpanCounts = field(default_factory=SpanCounts)
    splits: Counter[str] = field(default_factory=Counter)
    images: ImageCounts = field(default_factory=ImageCounts)
    first_rows: list[Row] = field(default_factory=list)
    invalid_count: int = 0
    invalid_rows: list[Row] = field(default_factory=list)
    id_conflict_count: int = 0  # Valid rows whose id an earlier, different row has.
    id_conflicts: list[str] = field(default_factory=list)

    def add(self, row: Row, reader: PostReader) -> None:
        if row.error:
            self.invalid_count += 1
            if len(self.invalid_rows) < MAX_LISTED_ROWS:
                self.invalid_rows.append(
                    Row(row.location, Post(text=""), row.error, None, row.file_name)
                )
            return
        self.post_count += 1
        self.labelled_count += row.post.aspects is not None
        self.spans.add(row.post)
        if row.post.split:
            self.splits[row.post.split] += 1
        is_optional = reader.source is not None and reader.source.has_optional_images
        self.images.add(row.image_name, row.post.picture, is_optional=is_optional)
        if len(self.first_rows) < PREVIEW_POST_COUNT:
            self.first_rows.append(row)

    def format_invalid_rows(self) -> list[str]:
        lines = [f"{row.file_name}, {row.location}: {row.error}" for row in self.invalid_rows]
        return _append_remainder(lines, self.invalid_count)

    def format_id_conflicts(self) -> list[str]:
        return _append_remainder(self.id_conflicts, self.id_conflict_count)


class InvalidRowsError(UserError):
    def __init__(self, summary: FileSummary) -> None:
        self.lines = summary.format_invalid_rows()
        others = ", ".join(row.location for row in summary.invalid_rows[1:MAX_LOCATIONS_IN_ERROR])
        ellipsis = ", ..." if summary.invalid_count > MAX_LOCATIONS_IN_ERROR else ""
        also = f" Also invalid: {others}{ellipsis}." if others else ""
        fix = "Fix the file, or use {option}." if summary.post_count else "No row could be read."
        super().__init__(
            f"Nothing was imported. {self.lines[0].rstrip('.')}.{also} {fix}",
            "invalid_rows",
            Option("skip_bad") if summary.post_count else None,
        )


@dataclass(frozen=True)
class ImportReport:
    headline: str
    details: list[str]
    issues: list[str]  # Each skipped row, conflict and unusable image.
    file_summary: FileSummary
    summary: ImportSummary


def summarize_file(
    reader: PostReader, limit: int | None = None, *, with_labels: bool = True
) -> FileSummary:
    """Read up to `limit` rows without importing them."""
    summary = FileSummary()
    content_hashes: dict[str, int] = {}
    for row in islice(reader.iter_rows(require_polarities=with_labels), limit):
        summary.add(row, reader)
        if row.error:
            continue
        summary.images.check_header(row.image_name, row.post.picture)
        content_hash = hash((row.post.text, row.image_name))
        post_id = row.post.id if with_labels else None  # Only an import needs unique ids.
        if post_id and content_hashes.setdefault(post_id, content_hash) != content_hash:
            summary.id_conflict_count += 1
            if len(summary.id_conflicts) < MAX_LISTED_ROWS:
                summary.id_conflicts.append(
                    f"{row.file_name}, {row.location}: an earlier row has the id {post_id[:60]} "
                    "with another text or picture, so this row would be left out."
                )
    return summary


def import_file(
    store: Store,
    project: str,
    reader: PostReader,
    *,
    aspects_as: AspectsAs | None = None,
    skip_bad: bool = False,
    allow_missing_images: bool = False,
    on_row: Callable[[], object] = lambda: None,
) -> ImportReport:
    file_summary = FileSummary()

    def iter_valid_posts() -> Iterator[Post]:
        for row in reader.iter_rows():
            file_summary.add(row, reader)
            on_row()
            # After an invalid row, the rest is only validated, so that one error lists them all.
            if not row.error and (skip_bad or not file_summary.invalid_count):
                yield _record_image_name(row)
        if file_summary.invalid_count and not (skip_bad and file_summary.post_count):
            raise InvalidRowsError(file_summary)

    def check_images(summary: ImportSummary) -> None:
        images = file_summary.images
        images.mark_damaged(images.found - summary.images_found)
        for failure in summary.image_errors:
            images.add_error(failure.name, failure.reason)
        images.check(allow_missing_images)
        if not allow_missing_images:
            check_images_matched(reader)

    scheme = reader.files[0][1].scheme
    summary = import_posts(
        store, project, iter_valid_posts(), aspects_as=aspects_as, scheme=scheme, check=check_images
    )
    conflicts = [f"Post {item.row:,}, id {item.id}: {item.reason}." for item in summary.conflicts]
    return ImportReport(
        _format_headline(project, file_summary, summary),
        describe_file(reader, file_summary) + _describe_changes(summary),
        file_summary.format_invalid_rows()
        + _append_remainder(conflicts, summary.conflict_count)
        + file_summary.images.format_errors(),
        file_summary,
        summary,
    )


def _record_image_name(row: Row) -> Post:
    post = row.post
    columns = post.model_extra if post.model_extra is not None else {}
    if post.picture_name is not None:
        columns["source_picture_name"] = post.picture_name
    missing_name = columns.pop(MISSING_PICTURE, None)
    post.picture_name = row.image_name or (str(missing_name) if missing_name else None)
    return post


def _append_remainder(lines: list[str], total: int) -> list[str]:
    return [*lines, f"And {total - len(lines):,} more."] if total > len(lines) else lines


def _format_headline(project: str, file_summary: FileSummary, summary: ImportSummary) -> str:
    parts = [f"{summary.added:,} added", f"{summary.already_present:,} already present"]
    if summary.conflict_count:
        parts.append(f"{summary.conflict_count:,} in conflict with the project and left out")
    if file_summary.invalid_count:
        parts.append(f"{file_summary.invalid_count:,} bad and skipped")
    return f"Posts imported into {project}: {', '.join(parts)}."


def describe_file(reader: PostReader, summary: FileSummary) -> list[str]:
    """How the file was interpreted: a sentence for each choice that the user might change."""
    lines = [f"Read {path.name} as {file_format.name}." for path, file_format in reader.files]
    if reader.source and (roles := reader.source.roles):
        assigned = [
            role if role == name else f"{role} from {name!r}" for role, name in roles.items()
        ]
        others = list(
            dict.fromkeys(k for row in summary.first_rows for k in row.post.get_columns())
        )
        kept = f" Other columns: {', '.join(others[:20])}." if others else ""
        lines.append(f"Columns: {', '.join(assigned)}.{kept}")
    if summary.labelled_count:
        lines.append(f"{summary.spans} in {summary.labelled_count:,} posts.")
    if summary.splits:
        splits = ", ".join(f"{count:,} {name}" for name, count in sorted(summary.splits.items()))
        lines.append(f"Splits: {splits}.")
    if summary.images.found or summary.images.unusable:
        lines.append(f"{summary.images}.")
    lines += format_warnings(reader.warnings)
    if reader.source and reader.source.has_empty_span_lists:
        option = reader.options.format_option(Option("empty_as_none"))
        lines.append(f"If someone did find no aspects in all of those, use {option}.")
    return lines


def _describe_changes(summary: ImportSummary) -> list[str]:
    counts = {
        "posts that came with labels": summary.labelled,
        "posts that came with suggestions": summary.suggested,
        "retweets and other duplicates, which share their original's label": summary.duplicates,
        "posts with a duplicate in another split; no duplicate of a dev or test post is trained "
        "on": summary.split_overlaps,
        "posts already present that got their picture": summary.images_attached,
        "posts already present that got their labels": summary.labels_added,
    }
    return format_warnings(+Counter(counts))
