"""Every common image format loads, and each row resolves to its own image."""

from pathlib import Path

import pytest
from PIL import Image

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import count_images
from aspectlens.annotations.images import ImageError, load_image
from tests.formats.helpers import encode_image, make_image, read_file, read_warnings, to_json_lines

RED, WHITE, GREY = (255, 0, 0), (255, 255, 255), (128, 128, 128)


def is_close_colour(pixel, colour):
    return all(abs(actual - expected) < 40 for actual, expected in zip(pixel, colour, strict=True))


@pytest.mark.parametrize(
    ("image_format", "mode", "colour", "options", "expected"),
    [
        *(
            (image_format, "RGB", RED, {}, RED)
            for image_format in ("JPEG", "PNG", "WEBP", "GIF", "HEIF", "BMP")
        ),
        ("JPEG", "CMYK", (0, 255, 255, 0), {}, RED),
        ("TIFF", "CMYK", (0, 255, 255, 0), {}, RED),
        ("JPEG", "L", 128, {}, GREY),
        ("PNG", "1", 1, {}, WHITE),
        ("PNG", "I;16", 32768, {}, GREY),
        ("TIFF", "I;16B", 32768, {}, GREY),
        ("PNG", "RGBA", (0, 0, 0, 0), {}, WHITE),
        ("WEBP", "RGBA", (0, 0, 0, 0), {}, WHITE),
        ("PNG", "LA", (0, 0), {}, WHITE),
        ("PNG", "RGB", RED, {"transparency": RED}, WHITE),
        ("GIF", "P", 0, {"transparency": 0}, WHITE),
        ("GIF", "RGB", RED, {"save_all": True, "append_images": [Image.new("RGB", (64, 32))]}, RED),
        ("MPO", "RGB", RED, {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}, RED),
    ],
)
def test_a_kind_of_image_loads_as_it_looks(image_format, mode, colour, options, expected):
    loaded = load_image(encode_image(Image.new(mode, (64, 32), colour), image_format, **options))
    assert (loaded.mode, loaded.size, loaded.info) == ("RGB", (64, 32), {})
    assert is_close_colour(loaded.getpixel((30, 15)), expected)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "HEIF", "TIFF"])
def test_a_rotated_image_is_turned_upright_once(image_format):
    image = Image.new("RGB", (80, 40), WHITE)
    image.paste(RED, (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6
    loaded = load_image(encode_image(image, image_format, exif=exif.tobytes()))
    assert loaded.size == (40, 80)
    assert is_close_colour(loaded.getpixel((32, 6)), RED)


def test_a_fifty_megapixel_photo_loads_and_a_larger_than_allowed_one_is_refused():
    assert load_image(encode_image(Image.new("L", (8160, 6144)), "JPEG")).width == 1600
    with pytest.raises(ImageError, match="megapixels"):
        load_image(encode_image(Image.new("1", (12000, 11000)), "PNG"))


@pytest.mark.parametrize(
    "name",
    [
        "Café 1.JPG",
        "cafe\u0301 1.jpg",
        "Café 1",
        "photos\\Café 1.JPG",
        "C:\\Users\\ada\\Desktop\\Café 1.JPG",
        "https://example.org/media/Caf%C3%A9%201.JPG?size=large",
    ],
)
def test_a_image_is_found_in_the_given_directory_however_the_row_names_it(write_file, name):
    image_path = write_file("given/photos/Café 1.JPG", make_image())
    table = write_file("posts.jsonl", to_json_lines({"text": "hi", "picture": name}))
    assert read_file(table, image_directory=image_path.parents[1])[0].picture == str(image_path)


def test_a_row_never_gets_another_rows_image_of_the_same_name(write_file):
    image_path = write_file("given/dogs/1.jpg", make_image())
    table = write_file("posts.csv", "text,image\na cat,cats/1.jpg\na dog,dogs/1.jpg\n")
    with pytest.raises(UserError, match="cats and dogs"):
        read_file(table, image_directory=image_path.parents[1])


@pytest.mark.parametrize("cell", ["a, b.jpg; c.png", "a, b.jpg|c.png", "['a, b.jpg', 'c.png']"])
def test_of_several_images_the_first_is_used_and_that_is_said(write_file, cell):
    image_path = write_file("a, b.jpg", make_image())
    table = write_file("posts.tsv", f"text\tAttachment\thas_photo\tavatar\nhi\t{cell}\t1\tme.jpg\n")
    assert read_file(table)[0].picture == str(image_path)
    assert "several pictures" in read_warnings(table)


def test_images_are_counted_and_stop_the_work_when_most_are_unusable(write_file):
    write_file("pictures/a.jpg", make_image())
    write_file("b.jpg", "not a picture")
    names = ["a.jpg", "b.jpg", "gone.jpg", "https://example.org/d.jpg", "N/A", ""]
    posts = read_file(
        write_file("posts.csv", "text,photo\n" + "".join(f"hi,{name}\n" for name in names))
    )
    assert Path(posts[0].picture).is_file()
    counts = count_images(posts)
    assert (counts.found, counts.damaged, counts.missing, counts.urls) == (1, 1, 1, 1)
    with pytest.raises(UserError, match="--pictures"):
        counts.check()
    counts.check(allow_missing=True)
    count_images(posts[:2]).check()
