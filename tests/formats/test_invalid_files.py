"""Limits, zips that point elsewhere, and damaged files of every format."""

import gzip
import json
import os
import random
import subprocess
import sys
import zlib
from contextlib import suppress
from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile, ZipInfo

import pytest
from openpyxl import Workbook

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import (
    FORMATS,
    WRITABLE_FORMATS,
    PostReader,
    ReadOptions,
    write_posts,
)
from aspectlens.annotations.formats.common import archive
from aspectlens.annotations.images import ImageError, load_image
from aspectlens.annotations.schema import Opinion
from tests.formats.helpers import (
    FUZZ_ROUNDS,
    make_image,
    make_post,
    read_errors,
    read_file,
    to_json_lines,
)
from tests.formats.test_readers import SAMPLES
from tests.formats.test_site_exports import SITE_EXPORTS
from tests.formats.test_tables import ASPECT_LAYOUTS
from tests.helpers import ROOT

MEMORY_CAP = 500 * 2**20
SPLICES = [b"\0", b"\n", b"\r", b"\t", b'"', b",", b"[", b"{", b"}", b"<", b"-1", b"$T$", b"\xff"]
SPLICES += [b"9" * 30, b" ", "²".encode(), b"B-", b"\\ud800", b"..", b"1e999"]
UNEXPECTED_VALUES = [None, True, -1, 10**30, 1.5, float("inf"), "", "x", "\0", [], [[]], [None], {}]
UNEXPECTED_VALUES += [
    {"start": []},
    [{"start": {}}],
    [[1, 2, {}]],
    [{"text": "Ada", "ordinal": -9}],
]


def write_zip(path, entries, method=ZIP_DEFLATED):
    with ZipFile(path, "w", method) as archive_file:
        for name, content in entries.items():
            archive_file.writestr(name, content)
    return path


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "..\\out.txt", "C:/out.txt"])
def test_a_zip_entry_that_points_outside_is_refused(tmp_path, name):
    path = write_zip(tmp_path / "a.zip", {name: "x", "posts.csv": "text\nhi\n"})
    with pytest.raises(UserError, match="points outside"):
        archive.extract_zip(path, tmp_path / "inside", 10**6)
    assert not list(tmp_path.rglob("out.txt"))


def test_an_upload_reads_no_image_outside_itself(write_file, tmp_path):
    secret = write_file("secret.jpg", make_image())
    upload_directory = tmp_path / "upload"
    upload_directory.mkdir()
    (upload_directory / "made-link.jpg").symlink_to(secret)
    link = ZipInfo("link.jpg")
    link.external_attr = 0o120777 << 16
    names = [
        str(secret),
        "../secret.jpg",
        f"file://{secret}",
        "made-link.jpg",
        "link.jpg",
    ]
    records = to_json_lines(*({"text": "hi", "picture": name} for name in names))
    path = write_zip(tmp_path / "a.zip", {"posts.jsonl": records, link: str(secret)})
    archive.extract_zip(path, upload_directory, 10**6)
    path = upload_directory / "posts.jsonl"
    *outside, unpacked_link = read_file(path, upload_directory=upload_directory)
    assert [(item.picture, bool(item.warning)) for item in outside] == [(None, True)] * 4
    with pytest.raises(ImageError):
        load_image(unpacked_link.picture)


def test_a_zip_is_refused_past_its_limits_before_anything_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ENTRIES", 3)
    cases = {
        "entries": write_zip(tmp_path / "many.zip", dict.fromkeys("abcd", "")),
        "unpacks to": write_zip(tmp_path / "large.zip", {"a": "x" * 20_000}),
        "nested": write_zip(tmp_path / "deep.zip", {"a/" * 40 + "b": ""}),
        "compression": write_zip(tmp_path / "bzip.zip", {"a": "x"}, ZIP_BZIP2),
    }
    for cause, path in cases.items():
        with pytest.raises(UserError, match=cause):
            archive.extract_zip(path, tmp_path / "inside", 10_000)
    assert not (tmp_path / "inside").exists()


def test_a_text_at_the_limit_is_read_and_one_over_it_is_a_invalid_row(write_file):
    path = write_file("a.csv", f"text\n{'x' * 100_000}\n{'x' * 100_001}\n")
    assert list(read_errors(path)) == ["line 3"]


CAPPED_READ_SCRIPT = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import read_posts
from aspectlens.annotations.images import load_image
for path in sys.argv[1:]:
    try:
        load_image(path) if path.endswith(".png") else list(read_posts(path))
        print("read")
    except UserError as error:
        print(error)
"""


def test_files_past_a_limit_are_refused_under_a_memory_cap(write_file, tmp_path):
    huge = bytearray(make_image(image_format="PNG"))
    huge[16:24] = (60_000).to_bytes(4) * 2
    huge[29:33] = zlib.crc32(huge[12:29]).to_bytes(4)
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    endless = write_file("endless.jsonl", '{"text": "' + "x" * 100_000)
    os.truncate(endless, 4 * 2**30)  # A sparse file, which takes no room.
    causes = {
        write_file("huge.png", bytes(huge)): "megapixels",
        endless: "limit of 10,000,000 characters",
        write_file("deep.jsonl", '{"text": "a", "x": ' + "[" * 10**6): "nested deeper",
        write_file("deep.json", "[" * 10**6): "nested deeper",
        write_file("deep.xml", "<a>" * 10**6): "nested XML",
        write_file("wide.xml", "<sentence>" + "<a/>" * 10**6): "elements",
        write_file("long.xml", "<sentence><text>" + "x" * 12 * 10**6): "limit of 10,000,000",
        write_file(
            "laughs.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e9;</a>'
        ): "entities",
        write_file("marks.apc", "$T$" * 10**5 + "\n" + "x" * 10**5 + "\npos\n"): "limit of 100,000",
        write_file("wide.csv", "text" + ",c" * 10**5 + "\nhi\n"): "columns",
        write_file("quotes.csv", "id,text\n" + 'x","y\n' * 10**5): "quote",
        write_file("bomb.txt.gz", gzip.compress((b" " * 10**5 + b"\n") * 300)): "unpacks to",
        write_file("cut.json.gz", gzip.compress(b'{"text": "hi"}')[:-9]): "cannot be unpacked",
        write_zip(tmp_path / "bomb.zip", {"posts.txt": b"\n" * 30 * 10**6}): "unpacks to",
        write_zip(
            tmp_path / "bomb.xlsx", {"xl/sharedStrings.xml": b" " * 30 * 10**6}
        ): "unpacks to",
    }
    command = [sys.executable, "-c", CAPPED_READ_SCRIPT, *map(str, causes)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    for message, cause in zip(process.stdout.splitlines(), causes.values(), strict=True):
        assert cause in message


def test_a_docbin_and_a_parquet_file_are_refused_past_the_unpacked_size(tmp_path):
    for name in ("a.spacy", "a.parquet"):
        write_posts([make_post("word " * 2000)], tmp_path / name)
        with pytest.raises(UserError, match="Split it"):
            read_file(tmp_path / name, max_unpacked_bytes=1000)


def test_a_small_file_that_repeats_a_large_value_is_refused(tmp_path):
    write_posts([make_post("word " * 2000)] * 300, tmp_path / "a.parquet")
    book = Workbook()
    for row in range(1, 30):
        book.active.cell(row, 1, "text")
        book.active.cell(row, 16_000).number_format = "@"
    book.save(tmp_path / "a.xlsx")
    for name in ("a.parquet", "a.xlsx"):
        with pytest.raises(UserError, match="over the limit"):
            read_file(tmp_path / name, max_unpacked_bytes=10**6)


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        new = [b"", rng.choice(SPLICES), content[other : other + 30], rng.randbytes(1)]
        content[at : at + rng.choice([0, 1, 1, 8, 60])] = rng.choice(new)
    return bytes(content)


def replace_random_value(value, rng):
    """The same JSON with one value, at any depth, of another type."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(UNEXPECTED_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value = value.copy()
    value[key] = replace_random_value(value[key], rng)
    return value


def assert_read_or_refused(path, format_name):
    """Whatever a file holds, it gives posts that can be written again, or a one-line message."""
    options = ReadOptions(format=format_name, labels={"*": "none"})
    try:
        for row in PostReader(path, options).iter_rows():
            assert "\n" not in (row.error or "")
            json.dumps(row.post.to_record(), ensure_ascii=False).encode()
    except UserError as error:
        assert str(error)
    except Exception as error:
        raise AssertionError(f"{format_name}: {path.read_bytes()[:1500]!r}") from error


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "pairs"])
def test_fuzzed_files_are_read_or_refused(write_file, tmp_path, name):
    seeds = [content.encode() for format_name, _, content in SAMPLES if format_name == name]
    seeds += [item.encode() for item in ASPECT_LAYOUTS.values() if name in ("csv", "text")]
    seeds += [b"$T$ is hot\ntea\n-1\n"] * (name == "acl14")
    seeds += [item.encode() for item in SITE_EXPORTS.values() if name == "jsonl"]
    suffix = FORMATS[name].suffix or ".txt"
    if name in WRITABLE_FORMATS:
        labelled = make_post(
            "🎉 tea, cake", (2, 5, "positive"), (7, 11, "negative"), picture="a.jpg"
        )
        labelled.aspects[0].box = (0.1, 0.2, 0.5, 0.9)
        labelled.aspects[1].opinions = [Opinion(start=0, end=1, text="🎉", polarity="negative")]
        labelled.aspects[1].category = "food"
        write_posts(
            [labelled, make_post("ok", id="2", split="dev")], tmp_path / f"seed{suffix}", name
        )
        seeds.append((tmp_path / f"seed{suffix}").read_bytes())
    rng = random.Random(name)
    for _ in range(FUZZ_ROUNDS):
        seed = rng.choice(seeds)
        content = corrupt_bytes(seed, rng)
        if seed[:1] in b"[{" and name != "aste" and rng.random() < 0.7:
            parsed = json.loads(seed if seed[:1] == b"[" else seed.splitlines()[0])
            content = json.dumps(replace_random_value(parsed, rng))
        assert_read_or_refused(
            write_file(f"fuzzed{suffix}", content), rng.choice([name, name, None])
        )


def test_fuzzed_zips_are_read_or_refused(write_file, tmp_path):
    entries = {"set/posts.csv": "text,image\nhi,a.jpg\n", "set/pictures/a.jpg": "x"}
    seed, rng = write_zip(tmp_path / "seed.zip", entries).read_bytes(), random.Random(0)
    for _ in range(FUZZ_ROUNDS):
        assert_read_or_refused(write_file("fuzzed.zip", corrupt_bytes(seed, rng)), None)


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "GIF", "HEIF", "TIFF", "BMP"])
def test_fuzzed_images_are_loaded_or_refused(format_name):
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"
    seed, rng = make_image(image_format=format_name, exif=exif), random.Random(format_name)
    for _ in range(FUZZ_ROUNDS):
        with suppress(ImageError):
            assert load_image(BytesIO(corrupt_bytes(seed, rng))).mode == "RGB"
