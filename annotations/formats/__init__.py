"""Every file format that posts are read from or written to."""

from aspectlens.annotations.formats.common.image_paths import ImageCounts, count_images
from aspectlens.annotations.formats.common.options import ReadOptions
from aspectlens.annotations.formats.reader import (
    PostReader,
    check_images_matched,
    format_warnings,
    read_posts,
    read_records,
)
from aspectlens.annotations.formats.registry import FORMATS, WRITABLE_FORMATS
from aspectlens.annotations.formats.writer import write_posts

__all__ = [
    "FORMATS",
    "WRITABLE_FORMATS",
    "ImageCounts",
    "PostReader",
    "ReadOptions",
    "check_images_matched",
    "count_images",
    "format_warnings",
    "read_posts",
    "read_records",
    "write_posts",
]
