"""Importing a file into a project, and exporting it."""

import csv
import json
import subprocess
import sys
from io import BytesIO
from zipfile import ZipFile

import pytest
from PIL import Image

from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.errors import UserError
from tests.formats.helpers import (
    export_path,
    get_terms,
    import_path,
    make_image,
    read_file,
    to_json_lines,
)
from tests.helpers import ROOT
from tests.store.helpers import (
    add_users,
    get_counts,
    get_labels,
    list_post_ids,
    make_aspect,
    save_aspects,
)

HEADER = "index\t#1 Label\t#2 ImageID\t#3 String\t#3 String\n"
TRAIN = (
    f"{HEADER}1\t2\t10.jpg\t$T$ meets Omar\tLena\n2\t1\t10.jpg\tLena meets $T$\tOmar\n"
    '3\t0\t9.jpg\t" Cold $T$ "\tsoup\n4\t0\t9.jpg\t" Cold $T$ "\tsoup\n'
    "5\t1\t11.jpg\tRain in $T$\tLisbon\n"
)
DEV = f"{HEADER}1\t2\t11.jpg\tRain in $T$\tLisbon\n"


@pytest.fixture
def benchmark(write_file, tmp_path):
    write_file("set/train.tsv", TRAIN)
    write_file("set/dev.tsv", DEV)
    for name, colour in (("9", "red"), ("10", "green"), ("11", "blue")):
        write_file(f"set/images/{name}.jpg", make_image(colour, "PNG" if name == "11" else "JPEG"))
    return tmp_path / "set"


def test_a_line_ending_is_exported_unchanged(store, write_file, tmp_path):
    import_path(store, write_file("a.csv", 'text\r\n"Nice room\r\nbad wifi"\r\n'))
    save_aspects(
        store, *add_users(store, "ada"), *list_post_ids(store), make_aspect(15, 19, "negative")
    )
    for name in ("out.jsonl", "out.csv", "out.xlsx", "out.xml"):
        export_path(store, tmp_path / name)
        (post,) = read_file(tmp_path / name)
        assert (post.text, get_terms(post)) == ("Nice room\r\nbad wifi", [("wifi", "negative")])


def test_only_a_saved_post_is_exported_and_the_states_are_counted_apart(
    store, write_file, tmp_path
):
    import_path(store, write_file("a.txt", "saved\nskipped\nnever opened\n"))
    (ada,), (first, second, _) = add_users(store, "ada"), list_post_ids(store)
    save_aspects(store, ada, first)
    save_aspects(store, ada, second, kind="skip")
    report = export_path(store, tmp_path / "out.jsonl")
    (record,) = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert (record["text"], record["aspects"]) == ("saved", [])
    assert record["split"] in ("train", "dev", "test")
    assert report.omitted == {"skipped": 1, "unlabelled": 1}


def test_importing_again_adds_nothing_and_keeps_the_label(store, write_file):
    path = write_file("a.csv", "text,image\ntea time,a.jpg\nsoup,\nrain,\n")
    write_file("a.jpg", make_image())
    write_file("b.jpg", make_image("blue"))
    import_path(store, path)
    save_aspects(store, *add_users(store, "ada"), list_post_ids(store)[0], make_aspect(0, 3))
    assert "0 added, 3 already present" in import_path(store, path).headline
    assert list(get_labels(store).values()) == [[("tea", "positive")]]
    others = write_file("b.csv", "id,text,image\n,tea time,b.jpg\n9,soup,\n")
    assert import_path(store, others).summary.added == 2


def test_a_invalid_row_stops_everything_unless_it_may_be_skipped(store, write_file):
    good = [{"text": f"post {number}"} for number in range(1200)]
    path = write_file(
        "a.jsonl", to_json_lines(*good, {"text": ["a list"]}, {"text": "fine"}) + "{broken\n"
    )
    with pytest.raises(UserError, match=r"line 1201: text: .*line 1203.*--skip-bad"):
        import_path(store, path)
    assert list_projects(store) == []
    report = import_path(store, path, skip_bad=True)
    assert (get_counts(store), len(report.issues)) == ({"unlabelled": 1201}, 2)


def test_an_id_that_comes_again_with_other_text_is_listed(store, write_file):
    import_path(store, write_file("a.csv", "id,text\n1,tea\n"))
    report = import_path(store, write_file("b.csv", "id,text\n1,coffee\n2,cake\n"))
    assert "1 in conflict" in report.headline
    assert "id 1" in report.issues[0]


def test_missing_images_stop_an_import_and_can_be_attached_later(store, write_file, tmp_path):
    path = write_file(
        "a.csv", "text,image\ntea,a.jpg\nsoup,https://example.org/b.jpg\nrain,cut.jpg\n"
    )
    write_file("cut.jpg", make_image()[:400])
    with pytest.raises(UserError, match=r"0 found, 1 missing, 1 given only as a URL, 1 damaged"):
        import_path(store, path)
    assert list_projects(store) == []
    import_path(store, path, allow_missing_images=True)
    export_path(store, tmp_path / "out" / "early.jsonl", content="posts")
    early = read_file(tmp_path / "out" / "early.jsonl")[0]
    assert (early.picture, early.missing_picture) == (None, "a.jpg")

    write_file("later/a.jpg", make_image())
    write_file("later/b.jpg", make_image("blue"))
    summary = import_path(store, path, {"image_directory": tmp_path / "later"}).summary
    assert (summary.added, summary.images_attached) == (0, 2)


def test_an_unedited_benchmark_comes_back_byte_for_byte(store, benchmark, tmp_path):
    import_path(store, benchmark)
    export_path(store, tmp_path / "out", format="tombert")
    assert (tmp_path / "out" / "train.tsv").read_text() == TRAIN
    assert (tmp_path / "out" / "dev.tsv").read_text() == DEV
    assert (tmp_path / "out" / "pictures" / "9.jpg").read_bytes() == make_image("red")
    assert import_path(store, tmp_path / "out").summary.already_present == 5


def test_a_corrected_benchmark_differs_only_in_the_corrected_rows(store, benchmark, tmp_path):
    import_path(store, benchmark)
    save_aspects(
        store, *add_users(store, "ada"), list_post_ids(store)[0], make_aspect(11, 15, "negative")
    )
    export_path(store, tmp_path / "out", format="tombert")
    expected = TRAIN.replace("1\t2\t10.jpg\t$T$ meets Omar\tLena\n2\t1", "2\t0")
    assert (tmp_path / "out" / "train.tsv").read_text() == expected
    with (tmp_path / "out" / "changes.csv").open(encoding="utf-8-sig") as file:
        (change,) = csv.DictReader(file)
    assert (change["picture"], change["now"]) == ("10.jpg", "Omar (11-15): negative")


def test_splits_mixed_into_one_benchmark_file_are_reported(store, benchmark, tmp_path):
    import_path(store, benchmark)
    assert "without their split" in " ".join(
        export_path(store, tmp_path / "a.tsv", format="tombert").format_lines()
    )
    assert not export_path(store, tmp_path / "a.tsv", format="tombert", split="dev").losses


def test_an_export_replaces_no_image_and_confuses_none(store, write_file, tmp_path):
    for directory, colour in (("cats", "red"), ("dogs", "blue"), ("out/pictures", "green")):
        write_file(f"{directory}/1.jpg", make_image(colour))
    import_path(store, write_file("a.csv", "text,image\ncat,cats/1.jpg\ndog,dogs/1.jpg\n"))
    export_path(store, tmp_path / "out" / "posts.jsonl", content="posts")
    exported = [(tmp_path / item.picture).read_bytes() for item in read_file(tmp_path / "out")]
    assert exported == [make_image("red"), make_image("blue")]
    assert (tmp_path / "out/pictures/1.jpg").read_bytes() == make_image("green")


def test_a_zip_has_a_card_images_without_location_and_no_names(store, write_file, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[1] = "N"
    write_file("home.jpg", make_image(exif=exif))
    assert Image.open(tmp_path / "home.jpg").getexif().get_ifd(0x8825)
    import_path(store, write_file("a.csv", "id,text,image,likes\n007,tea time,home.jpg,3\n"))
    (ada,), (first,) = add_users(store, "adalovelace"), list_post_ids(store)
    save_aspects(store, ada, first, make_aspect(0, 3))
    save_aspects(store, ada, first, make_aspect(0, 3, "negative"))
    export_path(store, tmp_path / "out.zip", content="responses", anonymous=True)
    with ZipFile(tmp_path / "out.zip") as archive_file:
        files = {name: archive_file.read(name) for name in archive_file.namelist()}
    assert sorted(files) == ["README.md", "pictures/home.jpg", "posts.jsonl"]
    assert not Image.open(BytesIO(files["pictures/home.jpg"])).getexif()
    assert not any(b"adalovelace" in content for content in files.values())
    history = [(p.id, p.likes, p.current, *get_terms(p)) for p in read_file(tmp_path / "out.zip")]
    assert history == [
        ("007", "3", False, ("tea", "positive")),
        ("007", "3", True, ("tea", "negative")),
    ]
    with pytest.raises(UserError, match="no columns for annotators"):
        export_path(store, tmp_path / "out.txt", content="responses", format="conll")


def test_the_commands_import_from_a_pipe_export_and_fail_in_one_line(home, tmp_path):
    def run(*arguments, piped=""):
        command = [sys.executable, "-m", "aspectlens", *map(str, arguments), "--project", "p"]
        return subprocess.run(command, input=piped, cwd=ROOT, capture_output=True, text=True)

    table = "Kommentar;aspect;label\ngood tea;tea;gut\n"
    refused = run("import", "-", "--format", "csv", "--column", "text=Kommentar", piped=table)
    assert refused.returncode == 1
    assert refused.stderr.count("\n") == 1
    assert "--label gut=" in refused.stderr
    options = ["--format", "csv", "--column", "text=Kommentar", "--label", "gut=positive"]
    assert "1 added" in run("import", "-", *options, "--split", "dev", piped=table).stdout
    assert run("export", "--out", tmp_path / "out.csv").returncode == 0
    (post,) = read_file(tmp_path / "out.csv")
    assert (post.split, get_terms(post)) == ("dev", [("tea", "positive")])


def test_a_formats_library_loads_only_when_it_is_used(write_file):
    script = (
        "import sys; from aspectlens.annotations.formats import read_posts;"
        "list(read_posts(sys.argv[1]));"
        "print(sorted({'spacy', 'pyarrow', 'openpyxl', 'torch', 'PIL'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", script, write_file("a.csv", "text\nhi\n")]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == "[]\n"


@pytest.mark.parametrize("unlabelled", [1, 450])
def test_our_export_of_another_tools_file_keeps_its_labels_and_hides_its_names(
    store, write_file, tmp_path, unlabelled
):
    tasks = [{"text": f"post {n}", "_input_hash": n} for n in range(unlabelled)]
    labelled = {"spans": [{"start": 0, "end": 3, "label": "POS"}], "_annotator_id": "adalovelace"}
    import_path(
        store,
        write_file(
            "a.jsonl", to_json_lines(*tasks, {"text": "tea", "answer": "accept"} | labelled)
        ),
    )
    export_path(store, tmp_path / "out.jsonl", content="posts", anonymous=True)
    assert get_terms(read_file(tmp_path / "out.jsonl")[-1]) == [("tea", "positive")]
    assert "adalovelace" not in (tmp_path / "out.jsonl").read_text()
