"""Unlabelled text: a post on each line, or a .txt file beside each image. Read only."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.directories import METADATA_FILE
from aspectlens.annotations.formats.common.image_paths import is_image_name, iter_visible_files
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.schema import MAX_TEXT_LENGTH


def read(source: Source) -> Iterator[Row]:
    for line_number, line in source.iter_lines():
        if text := line.rstrip():
            yield source.parse_row(f"line {line_number}", lambda text, _: {"text": text}, text)


def read_pairs(source: Source) -> Iterator[Row]:
    if not source.path.is_dir():
        raise UserError(f"{source.path.name} is one file. Give the directory or zip of pairs.")
    text_paths = []
    images_by_stem = defaultdict(list)
    for path in iter_visible_files(source.path):
        if is_image_name(path.name):
            images_by_stem[path.stem].append(path)
        elif path.suffix.lower() == ".txt" and not METADATA_FILE.match(path.name):
            text_paths.append(path)
    has_unique_stems = len({path.stem for path in text_paths}) == len(text_paths)
    used_image_count = 0
    for path in sorted(text_paths, key=_get_natural_sort_key):
        same_stem = images_by_stem.get(path.stem, [])
        images = [image for image in same_stem if image.parent == path.parent]
        images = images or (same_stem if has_unique_stems else [])
        used_image_count += len(images)
        if len(images) > 1:
            source.warnings["posts that have several pictures; the first is used"] += 1
        relative_path = path.relative_to(source.path)
        post_id = path.stem if has_unique_stems else relative_path.with_suffix("").as_posix()
        with replace(source, path=path).open("") as file:
            record: Record = {"id": post_id, "text": file.read(2 * MAX_TEXT_LENGTH).strip()}
        if images:
            record["picture"] = str(images[0])
        yield source.parse_row(str(relative_path), lambda record, _: record, record)
    if unused_count := sum(map(len, images_by_stem.values())) - used_image_count:
        source.warnings["pictures with no .txt file of the same name, left out"] += unused_count


def _get_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
