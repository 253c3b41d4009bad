"""Export a project: one file, a directory of splits, or a zip with images and a data card."""

import csv
import filecmp
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from aspectlens.annotations.db.projects import get_project
from aspectlens.annotations.db.queries import StoredPost, iter_responses, iter_stored_posts
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.image_paths import is_file, is_image_name, is_url
from aspectlens.annotations.formats.delimited import escape_formula
from aspectlens.annotations.formats.writer import choose_format, fit_post, write_fitted_posts
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import SPLITS, Aspect, ImplicitAspect, Post, Span, Split
from aspectlens.services.export_report import (
    CARD_NAME,
    CARD_SIGNATURE,
    Content,
    ExportReport,
    build_data_card,
)

MISSING_PICTURE = "missing_picture"  # Under "picture", such a name would stop `train`.
PARTIAL = "partial"
IMAGE_DIRECTORY = "pictures"
UNCONVERTED_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif")
# The columns in which other tools' exports name their annotators.
ANNOTATOR_COLUMN = re.compile(r"(source_)?(annotator|completed_by|_annotator_id|_session_id)", re.I)
CHANGE_COLUMNS = ("split", "id", "picture", "text", "imported", "now")
STATE_DESCRIPTIONS = {"disputed": "in dispute", PARTIAL: "waiting for more annotators"}

RowWriter = Callable[[Iterable[str]], object]


@dataclass(frozen=True)
class ExportOptions:
    format: str | None = None
    content: Content = "labels"
    split: Split | None = None
    anonymous: bool = False


def export_project(
    store: Store,
    project: str,
    output_path: Path,
    options: ExportOptions | None = None,
    on_post: Callable[[], object] = lambda: None,
) -> ExportReport:
    """`output_path` is a file, with pictures/ beside it; a directory; or a .zip."""
    options = options or ExportOptions()
    settings = get_project(store, project)
    file_format = choose_format(output_path, options.format)
    if options.content == "responses" and "columns" not in file_format.features:
        raise UserError(
            f"{file_format.name} has no columns for annotators and history. "
            "Export responses as jsonl, csv, xlsx or parquet.",
            "unsupported_content",
        )
    has_split_files = file_format.is_benchmark or file_format.find_hook("write_splits")
    is_directory = output_path.is_dir() or (has_split_files and not output_path.suffix)
    is_zip = output_path.suffix.lower() == ".zip"
    directory = output_path if is_directory and not is_zip else output_path.parent
    directory.mkdir(parents=True, exist_ok=True)
    # Files are written here and then renamed, and the next start deletes what a kill leaves.
    with store.create_temp_directory(directory) as temp_directory:
        exporter = _Exporter(
            store, settings, options, ExportReport(file_format), on_post, temp_directory
        )
        if is_zip:
            exporter.write_zip(output_path)
        elif is_directory:
            exporter.write_directory(output_path)
        else:
            exporter.write_file(output_path)
    return exporter.report


@dataclass
class _Exporter:
    store: Store
    project: Project
    options: ExportOptions
    report: ExportReport
    on_post: Callable[[], object]
    temp_directory: Path
    annotator_numbers: dict[str, int] = field(default_factory=dict)
    categories: dict[str, None] = field(default_factory=dict)  # Those in use, in order.

    def write_zip(self, path: Path) -> None:
        directory, temp_path = self.temp_directory / "files", self.temp_directory / "export.zip"
        directory.mkdir()
        self.write_directory(directory)
        self._write_card(directory)
        with ZipFile(temp_path, "w", ZIP_DEFLATED) as archive:
            for file in sorted(directory.rglob("*.*")):
                method = ZIP_STORED if is_image_name(file.name) else ZIP_DEFLATED
                archive.write(file, file.relative_to(directory), method)
        temp_path.replace(path)

    def write_directory(self, directory: Path) -> None:
        file_format = self.report.format
        paths: dict[Split | None, Path] = {
            self.options.split: directory / f"posts{file_format.suffix}"
        }
        if file_format.is_benchmark or file_format.find_hook("write_splits"):
            paths = {
                split: directory
                / f"{file_format.split_file_names.get(split, split)}{file_format.suffix}"
                for split in ([self.options.split] if self.options.split else SPLITS)
            }
        self._write_files(paths, directory / "changes.csv", is_directory=True)
        if self.report.split_files:
            self._write_card(directory)

    def write_file(self, path: Path) -> None:
        self._write_files({self.options.split: path}, path.with_name(f"{path.stem}.changes.csv"))
        if "split" not in self.report.format.features and len(self.report.splits) > 1:
            loss = "posts written without their split; export to a directory for a file each"
            self.report.losses[loss] = self.report.splits.total()

    def _write_card(self, directory: Path) -> None:
        path = directory / CARD_NAME
        if path.exists() and CARD_SIGNATURE.encode() not in path.read_bytes():
            path = path.with_suffix(".new.md")  # The existing one is the user's own.
        card = build_data_card(self.project, self.options.content, self.report)
        path.write_text(card, encoding="utf-8")

    def _write_files(
        self, paths: dict[Split | None, Path], changes_path: Path, is_directory: bool = False
    ) -> None:
        report, directory = self.report, changes_path.parent
        temp_paths = {split: self.temp_directory / f"{split}.data" for split in paths}
        temp_changes_path = self.temp_directory / "changes.csv"
        write_splits = report.format.find_hook("write_splits") if is_directory else None
        with temp_changes_path.open("w", encoding="utf-8-sig", newline="") as file:
            write_change = csv.writer(file).writerow
            write_change(CHANGE_COLUMNS)
            if write_splits:
                posts = self._iter_posts(self.options.split, directory, write_change)
                write_splits(posts, temp_paths, report.losses)
            for split, temp_path in {} if write_splits else temp_paths.items():
                posts = self._iter_posts(split, directory, write_change)
                if (head := list(islice(posts, 1))) or len(paths) == 1:
                    write_fitted_posts(chain(head, posts), temp_path, report.format, report.losses)
        for split, path in paths.items():
            if temp_paths[split].exists():
                temp_paths[split].replace(path)
                report.files.append(path.name)
                if write_splits and split:
                    report.split_files[split] = path.name
        if report.change_count or _is_changes_file(changes_path):
            temp_changes_path.replace(changes_path)
            report.files.append(changes_path.name)
        if write_config := report.format.find_hook("write_config"):
            names = dict.fromkeys(category.name for category in self.project.categories)
            report.files.append(write_config(directory, names | self.categories).name)

    def _iter_stored_posts(self, split: Split | None) -> Iterator[StoredPost]:
        if self.options.content == "responses":
            return iter_responses(self.store, self.project.name, split, self.options.anonymous)
        return iter_stored_posts(self.store, self.project.name, split, labelled_only=False)

    def _iter_posts(
        self, split: Split | None, directory: Path, write_change: RowWriter
    ) -> Iterator[Post]:
        """The posts to write. Each is counted in the report, and its image is copied."""
        report, content = self.report, self.options.content
        for stored in self._iter_stored_posts(split):
            self.on_post()
            is_unlabelled = stored.post.aspects is None
            if content != "responses" and (stored.changed or (is_unlabelled and stored.imported)):
                report.change_count += 1
                write_change(_build_change_row(stored))
            if is_unlabelled and content == "labels":
                report.omitted[STATE_DESCRIPTIONS.get(stored.state, stored.state)] += 1
                continue
            is_partial = stored.state == PARTIAL and not is_unlabelled and content != "responses"
            self._set_columns(stored, is_partial)
            if post := fit_post(stored.post, report.format, report.losses):
                self._count_post(post, is_partial)
                if "picture" in report.format.features:
                    self._export_image(post, stored.picture_name, directory)
                yield post

    def _set_columns(self, stored: StoredPost, is_partial: bool) -> None:
        post, features = stored.post, self.report.format.features
        columns = post.model_extra if post.model_extra is not None else {}
        if not stored.own_id and "id" not in features:
            post.id = None  # A generated id is no loss.
        if is_partial and "columns" in features:
            if PARTIAL in columns:
                columns[f"source_{PARTIAL}"] = columns[PARTIAL]
            columns[PARTIAL] = True
        if self.options.anonymous:
            self._number_imported_annotators(columns)

    def _count_post(self, post: Post, is_partial: bool) -> None:
        report, features = self.report, self.report.format.features
        report.splits[post.split or "train"] += 1
        report.spans.add(post, "opinions" in features, "implicit_aspects" in features)
        report.partial_count += is_partial
        spans: list[Aspect | ImplicitAspect] = [
            *(post.aspects or ()),
            *(post.implicit_aspects or ()),
        ]
        self.categories |= {span.category: None for span in spans if span.category}

    def _number_imported_annotators(self, columns: dict[str, Any]) -> None:
        numbers = self.annotator_numbers
        for key in filter(ANNOTATOR_COLUMN.fullmatch, list(columns)):
            if columns[key] and (key, self.options.content) != ("annotator", "responses"):
                columns[key] = f"imported-{numbers.setdefault(str(columns[key]), len(numbers) + 1)}"

    def _export_image(self, post: Post, name: str | None, directory: Path) -> None:
        reference = self.report.format.image_reference
        if post.picture and is_file(post.picture):
            self.report.image_count += 1
            if reference != "embedded":
                copy = self._copy_image(Path(post.picture), name or "", directory / IMAGE_DIRECTORY)
                post.picture = copy if reference == "name" else f"{IMAGE_DIRECTORY}/{copy}"
        elif name and (reference == "name" or (self.report.format.displays_urls and is_url(name))):
            post.picture = name
        else:
            post.picture = None
            if name:
                setattr(post, MISSING_PICTURE, name)

    def _copy_image(self, stored_path: Path, imported_name: str, directory: Path) -> str:
        """Copy under the imported name, unless another image has it. No file is replaced."""
        imported = PurePosixPath(re.sub(r"(://.*?)[?#].*", r"\1", imported_name).replace("\\", "/"))
        stem = imported.stem if is_image_name(imported.name) else imported.name
        stem = re.sub(r"[^\w.()@+=~ -]", "_", stem).strip(". ")
        stem = stem.encode()[:200].decode(errors="ignore") or stored_path.stem
        # A PNG that was imported as .jpg keeps that name, but a HEIC was converted.
        is_unconverted = imported.suffix.lower() in UNCONVERTED_SUFFIXES
        directory.mkdir(exist_ok=True)
        path = directory / f"{stem}{imported.suffix if is_unconverted else stored_path.suffix}"
        if path.exists() and not filecmp.cmp(stored_path, path, shallow=False):
            path = directory / stored_path.name
        if not path.exists():
            temp_path = shutil.copyfile(stored_path, self.temp_directory / "image")
            shutil.move(temp_path, path)
        return path.name


def _build_change_row(stored: StoredPost) -> list[str]:
    post, imported = stored.post, stored.imported
    labels = (
        _format_label(imported.aspects, imported.implicit_aspects) if imported else "",
        _format_label(post.aspects, post.implicit_aspects),
    )
    cells = (post.split, post.id, stored.picture_name, post.text, *labels)
    return [escape_formula(cell or "") for cell in cells]


def _format_label(aspects: list[Aspect] | None, implicit: list[ImplicitAspect] | None) -> str:
    if aspects is None:
        return "no final label"
    spans = [*map(_format_span, aspects), *(f"implicit {_format_span(x)}" for x in implicit or ())]
    return "; ".join(spans) or "no aspects"


def _format_span(span: Span) -> str:
    parts = [f"{span.text} ({span.start}-{span.end}): {span.polarity or 'no polarity'}"]
    if isinstance(span, Aspect | ImplicitAspect) and span.category:
        parts.append(f"category {span.category}")
    if isinstance(span, Aspect):
        parts += filter(None, [span.aspect_type])
        parts += [f"opinion {_format_span(opinion)}" for opinion in span.opinions or ()]
    return ", ".join(parts)


def _is_changes_file(path: Path) -> bool:
    """An earlier export's list of changes must not stay beside a file that it does not describe."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return ",".join(CHANGE_COLUMNS).encode() in file.readline(200)
