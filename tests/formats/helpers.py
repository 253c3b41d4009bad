"""Build posts and files, and read them."""

import json
import os
from io import BytesIO

import pillow_heif
from PIL import Image

from aspectlens.annotations.formats import WRITABLE_FORMATS, PostReader, ReadOptions, write_posts
from aspectlens.annotations.schema import Aspect, Post
from aspectlens.services.exporting import ExportOptions, export_project
from aspectlens.services.importing import import_file

FUZZ_ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))  # Raise it for a deeper search.


def make_post(text, *aspects, **fields):
    """Each aspect is (start, end, polarity)."""
    spans = [Aspect(start=start, end=end, polarity=polarity) for start, end, polarity in aspects]
    return Post(text=text, aspects=spans, **fields)


def read_file(path, **options):
    return list(PostReader(path, ReadOptions(**options)).iter_posts())


def read_errors(path, **options):
    rows = PostReader(path, ReadOptions(**options)).iter_rows()
    return {row.location: row.error for row in rows if row.error}


def read_warnings(path, **options):
    reader = PostReader(path, ReadOptions(**options))
    list(reader.iter_rows())
    return " ".join(f"{text}: {count}" for text, count in reader.warnings.items())


def round_trip(directory, posts, format_name):
    """The posts after writing and reading them, and the reported losses."""
    path = directory / f"out{WRITABLE_FORMATS[format_name].suffix}"
    losses = write_posts(posts, path, format_name)
    return read_file(path), " ".join(losses)


def import_path(store, path, read_options=None, **options):
    return import_file(store, "p", PostReader(path, ReadOptions(**read_options or {})), **options)


def export_path(store, path, **options):
    return export_project(store, "p", path, ExportOptions(**options))


def get_terms(post):
    return None if post.aspects is None else [(x.text, x.polarity) for x in post.aspects]


def get_spans(post):
    return None if post.aspects is None else [(x.start, x.end, x.polarity) for x in post.aspects]


def to_json_lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def encode_image(image, image_format, **options):
    content = BytesIO()
    if image_format == "HEIF":
        pillow_heif.from_pillow(image).save(content, **options)
    else:
        image.save(content, image_format, **options)
    content.seek(0)
    return content


def make_image(colour="red", image_format="JPEG", **options):
    return encode_image(Image.new("RGB", (24, 16), colour), image_format, **options).getvalue()
