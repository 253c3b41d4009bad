"""Resolve the image that a row names, and count the results."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.common.options import AmbiguousInputError, ReadOptions
from aspectlens.annotations.schema import Post

IMAGE_SUFFIX = r"\.(?:jpe?g|jfif|png|webp|gif|hei[cf]|avif|bmp|tiff?)"
URL = re.compile(r"(?:https?|ftp|s3|gs)://|www\.|pic\.twitter\.com/", re.IGNORECASE)
DEFAULT_DIRECTORIES = ("pictures", "images", "img", "photos", "media", "tweets_media")
SYSTEM_FILES = ("thumbs.db", "desktop.ini")
MAX_LISTED_IMAGES = 1000


def is_url(name: str) -> bool:
    return URL.match(name) is not None


def is_image_name(name: str) -> bool:
    return re.search(rf"{IMAGE_SUFFIX}$", name, re.IGNORECASE) is not None


def iter_visible_files(directory: Path) -> Iterator[Path]:
    """Every file below `directory`, sorted, except those of macOS, Windows, Office and git."""
    for parent, children, names in os.walk(directory):
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if not name.startswith((".", "~$")) and name.lower() not in SYSTEM_FILES:
                yield Path(parent, name)


def is_file(path: str | Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a name that is too long.


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _get_written_path(name: str) -> str:
    path = name.replace("\\", "/")
    if is_url(name) or path.startswith("file://"):
        return unquote(re.split("[?#]", path.removeprefix("file://"))[0])
    return path


class ImageFinder:
    """Looks at the path that the row gives, then by file name in the user's image directory."""

    def __init__(self, base: Path, options: ReadOptions, package: Path | None = None) -> None:
        if options.image_directory and not options.image_directory.is_dir():
            raise UserError(
                f"{options.image_directory} is not a directory. Check the path in {{option}}.",
                "invalid_option",
                Option("pictures"),
            )
        image_directory = options.image_directory and options.image_directory.absolute()
        self._bases = [image_directory, base] if image_directory else [base]
        self._search_directory = image_directory or package
        self._default_directories = [base / name for name in DEFAULT_DIRECTORIES]
        self._upload_directory = options.upload_directory and options.upload_directory.resolve()
        self._named_parents: dict[str, str] = {}

    def find_image(self, name: str, post_id: str | None = None) -> str | None:
        """The path of the existing file that `name` refers to."""
        written = _get_written_path(name)
        paths = [] if is_url(name) else [base / written for base in self._bases]
        path = next(filter(self._is_readable, paths), None)
        path = path or self._find_by_name(PurePosixPath(written))
        if not path and post_id and is_url(name):  # X's archive prefixes the post's id.
            path = self._find_by_name(PurePosixPath(f"{post_id}-{PurePosixPath(written).name}"))
        return str(path) if path else None

    def resolve_missing_image(self, name: str) -> str | None:
        """The path or URL to report for an image that was not found. None for an upload."""
        if self._upload_directory:
            return None
        return name if is_url(name) else str(self._bases[0] / _get_written_path(name))

    def check_unique_parent(self, path: str, name: str) -> None:
        """cats/1.jpg and dogs/1.jpg cannot both be the only 1.jpg that was supplied."""
        parent = _normalize_name(PurePosixPath(name.replace("\\", "/")).parent.name)
        if not (self._search_directory and parent):
            return
        if (first_parent := self._named_parents.setdefault(path, parent)) != parent:
            raise AmbiguousInputError(
                f"Rows name {Path(path).name} in the directories {first_parent[:60]} and "
                f"{parent[:60]}, but only one such picture was given. Keep the directories' names.",
                "ambiguous_image",
            )

    def _is_readable(self, path: Path) -> bool:
        is_allowed = self._upload_directory is None or (
            "\0" not in str(path)
            and Path(os.path.realpath(path)).is_relative_to(self._upload_directory)
        )
        return is_allowed and is_file(path)

    def _find_by_name(self, written: PurePosixPath) -> Path | None:
        matches = [Path(path) for path in self._index.get(_normalize_name(written.name), ())]
        if parent := _normalize_name(written.parent.name):
            in_parent = [path for path in matches if _normalize_name(path.parent.name) == parent]
            matches = in_parent or (matches if self._search_directory else [])
        return matches[0] if len(matches) == 1 and self._is_readable(matches[0]) else None

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        searched = self._search_directory
        for directory in [searched] if searched else self._default_directories:
            for path in iter_visible_files(directory):
                if is_image_name(path.name):
                    index[_normalize_name(path.name)].append(str(path))
                    index[_normalize_name(path.stem)].append(str(path))
        return index


@dataclass
class ImageCounts:
    found: int = 0
    missing: int = 0
    urls: int = 0
    damaged: int = 0  # Files that exist but cannot be decoded, or are over a limit.
    post_count: int = 0
    optional: int = 0  # Missing images and URLs that come from a site's metadata.
    errors: dict[str, str] = field(default_factory=dict)  # Name -> cause, for the first images.
    first_url: str = ""

    def add(self, name: str | None, path: str | None, *, is_optional: bool = False) -> None:
        """Count a post, whose image `name` resolved to `path`."""
        self.post_count += 1
        if not name:
            return
        if path and is_file(path):
            self.found += 1
            return
        self.optional += is_optional
        if is_url(name):
            self.urls += 1
            self.first_url = self.first_url or name[-120:]
        else:
            self.missing += 1
            self.add_error(name, "The file is missing.")

    def check_header(self, name: str | None, path: str | None) -> None:
        """Count an image that `add` found as damaged if its header cannot be read."""
        from aspectlens.annotations.images import ImageError, check_image_header

        if name and path and is_file(path):
            try:
                check_image_header(path)
            except ImageError as error:
                self.mark_damaged(1)
                self.add_error(name, str(error))

    def mark_damaged(self, count: int) -> None:
        self.found -= count
        self.damaged += count

    def add_error(self, name: str, cause: str) -> None:
        if len(self.errors) < MAX_LISTED_IMAGES:
            self.errors.setdefault(name[-120:], cause)

    @property
    def unusable(self) -> int:
        return self.missing + self.urls + self.damaged

    def __str__(self) -> str:
        counts = f"{self.found:,} found, {self.missing:,} missing"
        counts += f", {self.urls:,} given only as a URL"
        return f"Pictures: {counts}" + (f", {self.damaged:,} damaged" if self.damaged else "")

    def format_errors(self) -> list[str]:
        return [f"Picture {name}: {cause}" for name, cause in self.errors.items()]

    def check(self, allow_missing: bool = False) -> None:
        """Raise if most images are unusable, unless they are optional or a minority's URLs."""
        minority_urls = self.urls if self.urls * 2 <= self.post_count else 0
        if self.unusable - max(self.optional, minority_urls) > self.found and not allow_missing:
            name, cause = next(iter(self.errors.items()), (self.first_url, "URLs are not fetched."))
            raise MissingImagesError(
                f"{self}. Most are unusable, such as {name}: {cause}", Option("pictures")
            )


class MissingImagesError(UserError):
    def __init__(self, cause: str, option: Option) -> None:
        super().__init__(
            f"{cause} Say where they are with {{option}}, or go on without them: {{option}}.",
            "missing_images",
            option,
            Option("allow_missing_pictures"),
        )


def count_images(posts: Iterable[Post]) -> ImageCounts:
    counts = ImageCounts()
    for post in posts:
        counts.add(post.picture, post.picture)
        counts.check_header(post.picture, post.picture)
    return counts
