from pathlib import Path

import pytest
from PIL import ExifTags, Image, PngImagePlugin
from pillow_heif import from_pillow

from aspectlens.annotations.db.image_store import get_display_path, get_image_path, store_image
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.annotations.workflow.queue import lease_tasks
from tests.store.helpers import write_image


def build_location_metadata(kind):
    if kind == "exif":
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret place"
        return {"exif": exif.tobytes()}
    if kind == "pnginfo":
        text = PngImagePlugin.PngInfo()
        text.add_text("Location", "secret place")
        return {"pnginfo": text}
    return {kind: b"secret place"}


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [
        *((suffix, "exif") for suffix in ("jpg", "png", "webp", "heic")),
        *(("jpg", "xmp"), ("webp", "xmp"), ("jpg", "comment"), ("gif", "comment")),
        ("png", "pnginfo"),
    ],
)
def test_location_metadata_is_removed(sqlite_store, tmp_path, suffix, kind):
    source = tmp_path / f"a.{suffix}"
    image = Image.new("RGB", (40, 20), "red")
    (from_pillow(image) if suffix == "heic" else image).save(
        source, **build_location_metadata(kind)
    )
    assert b"secret place" in source.read_bytes()
    name = store_image(sqlite_store, source)
    stored = get_image_path(sqlite_store, name)
    assert b"secret place" not in stored.read_bytes()
    assert Image.open(stored).size == ((20, 40) if kind == "exif" else (40, 20))
    assert store_image(sqlite_store, stored) == name  # An export can be imported again.


def test_an_image_without_metadata_is_stored_unchanged_and_displayed_downscaled(
    sqlite_store, tmp_path
):
    source = Path(write_image(tmp_path, "big.jpg", size=(3200, 100)))
    name = store_image(sqlite_store, source)
    assert get_image_path(sqlite_store, name).read_bytes() == source.read_bytes()
    assert Image.open(get_display_path(sqlite_store, name)).size == (1600, 50)
    with pytest.raises(UserError, match="not in the store"):
        get_image_path(sqlite_store, "../aspectlens.db")


def test_unusable_images_are_named_in_the_summary_and_the_task(sqlite_store, tmp_path):
    complete = Path(write_image(tmp_path, "complete.jpg", size=(400, 400))).read_bytes()
    (tmp_path / "cut.jpg").write_bytes(complete[: len(complete) // 2])
    (tmp_path / "empty.jpg").touch()
    names = ("missing.jpg", "empty.jpg", "cut.jpg")
    rows = [Post(text="post", picture=str(tmp_path / name)) for name in names]
    summary = import_posts(sqlite_store, "p", rows)
    assert summary.images_missing == 3
    assert tuple(failure.name for failure in summary.image_errors) == names
    tasks = lease_tasks(sqlite_store, "p", get_local_user(sqlite_store))
    tasks.sort(key=lambda task: task.post_id)
    for name, task in zip(names, tasks, strict=True):
        assert task.picture is None and name in task.image_warning
