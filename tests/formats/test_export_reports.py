"""An export's counts, splits and data card describe what was written."""

from xml.etree.ElementTree import parse
from zipfile import ZipFile

import pytest
import yaml

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import get_project, update_project
from aspectlens.annotations.formats import WRITABLE_FORMATS, PostReader
from aspectlens.annotations.schema import Post
from aspectlens.services.exporting import ExportOptions, export_project
from aspectlens.services.importing import summarize_file
from tests.formats.helpers import export_path, import_path, make_image, make_post, read_file
from tests.store.helpers import add_users, list_post_ids, make_aspect, save_aspects


@pytest.mark.parametrize("name", WRITABLE_FORMATS)
def test_the_counts_are_of_what_was_written(store, write_file, tmp_path, name):
    posts = [
        make_post("tea or cake", (0, 3, "neutral"), (7, 11, None)),
        make_post("ok then", picture=str(write_file("a.jpg", make_image()))),
        make_post("a $T$ #### mark", (0, 1, "positive")),
        make_post("long " * 8000, (0, 4, "negative")),
        Post(text="not labelled"),
    ]
    import_posts(store, "p", posts, split="train")
    path = tmp_path / "out" / f"posts{WRITABLE_FORMATS[name].suffix}"
    report = export_path(store, path, format=name, content="posts")
    loaded = read_file(path, format=name)
    assert report.splits.total() == len(loaded)
    assert report.spans.polarities.total() == sum(len(post.aspects or ()) for post in loaded)
    assert report.image_count == sum(post.picture is not None for post in loaded)
    assert (path.parent / "pictures").exists() == (report.image_count > 0 and name != "parquet")


def test_a_partial_train_label_is_marked_and_a_partial_test_label_is_left_out(store, tmp_path):
    import_posts(store, "p", [Post(text=f"post for {x}", split=x) for x in ("train", "test")])
    update_project(store, "p", annotators_per_post=3)
    (user,) = add_users(store, "ada")
    for post_id in list_post_ids(store):
        save_aspects(store, user, post_id, make_aspect())
    report = export_path(store, tmp_path / "out.jsonl")
    assert [(post.split, post.partial) for post in read_file(tmp_path / "out.jsonl")] == [
        ("train", True)
    ]
    assert (report.partial_count, report.omitted) == (1, {"waiting for more annotators": 1})
    assert "partial label" in " ".join(report.format_lines())


def test_datasets_loads_a_parquet_export_with_its_three_splits(store, write_file, tmp_path):
    import datasets

    image_path = str(write_file("a.jpg", make_image()))
    posts = [
        make_post("tea", (0, 3, "positive"), split="train"),
        make_post("jam", split="dev", likes=3, picture=image_path),
        make_post("never again", split="test", implicit_aspects=[{"start": 0, "end": 11}]),
    ]
    import_posts(store, "p", posts)
    export_path(store, tmp_path / "out.zip", format="parquet")
    with ZipFile(tmp_path / "out.zip") as archive:
        archive.extractall(tmp_path / "unzipped")
    export_path(store, tmp_path / "directory", format="parquet")
    for name in ("unzipped", "directory"):
        loaded = datasets.load_dataset(str(tmp_path / name), cache_dir=str(tmp_path / "cache"))
        texts = {split: list(rows["text"]) for split, rows in loaded.items()}
        assert texts == {"train": ["tea"], "validation": ["jam"], "test": ["never again"]}
        assert loaded["validation"][0]["picture"].size == (24, 16)
    assert import_path(store, tmp_path / "directory").summary.already_present == 3


def test_the_card_keeps_the_projects_name_and_guidelines_as_text(store, tmp_path):
    name, guidelines = "<b>x: [y](z)", "```\n<script>alert(1)</script>\n````"
    import_posts(store, name, [make_post("tea")])
    update_project(store, name, guidelines=guidelines)
    export_project(store, name, tmp_path / "out.zip", ExportOptions("label-studio"))
    with ZipFile(tmp_path / "out.zip") as archive:
        _, header, body = archive.read("README.md").decode().split("---\n", 2)
    assert yaml.safe_load(header)["pretty_name"] == name
    assert r"# \<b\>x\: \[y\]\(z\)" in body
    assert f"`````text\n{guidelines}\n`````" in body
    assert "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED" in body


def test_the_label_studio_config_lists_the_categories_and_replaces_no_other(
    store, write_file, tmp_path
):
    post = make_post("tea", (0, 3, "positive"))
    post.aspects[0].category = 'hot & "cold"'
    import_posts(store, "p", [post])
    update_project(store, "p", categories=[{"name": "price"}])
    own_config = write_file("out/label_config.xml", "<View/>")
    export_path(store, tmp_path / "out" / "tasks.json", format="label-studio")
    assert own_config.read_text() == "<View/>"
    choices = parse(tmp_path / "out" / "label_config.new.xml").find("Choices[@name='category']")
    assert [choice.get("value") for choice in choices] == ["price", 'hot & "cold"']


def test_a_benchmark_sets_a_new_projects_scheme(store, write_file):
    import_path(store, write_file("a.txt", "IMGID:\nAda\tB-POS\nwaves\tO\n"))
    assert get_project(store, "p").scheme == "twitter"


def test_unusable_images_are_named_with_their_cause(store, write_file):
    write_file("empty.jpg", "")
    write_file("cut.jpg", make_image()[:-60])
    path = write_file("a.csv", "text,image\na,gone.jpg\nb,empty.jpg\nc,cut.jpg\n")
    previewed = summarize_file(PostReader(path)).images.format_errors()
    imported = import_path(store, path, allow_missing_images=True).issues
    names = ["Picture gone.jpg", "Picture empty.jpg", "Picture cut.jpg"]
    assert [line.partition(":")[0] for line in imported] == names
    assert [line.partition(":")[0] for line in previewed][:2] == names[:2]


def test_a_preview_lists_two_rows_with_one_id(write_file):
    summary = summarize_file(PostReader(write_file("a.csv", "id,text\n1,tea\n1,tea\n1,jam\n")))
    (line,) = summary.format_id_conflicts()
    assert "line 4" in line
