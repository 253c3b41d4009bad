"""Export then import gives the same spans in every format, and what is lost is reported."""

import csv
import re
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from aspectlens.annotations.formats import WRITABLE_FORMATS, write_posts
from aspectlens.annotations.formats.registry import (
    ALL_FEATURES,
    ASPECT_LABEL_FIELDS,
    LABEL_FEATURES,
)
from aspectlens.annotations.schema import ASPECT_TYPES, POLARITIES, Aspect, Post
from tests.formats.helpers import (
    FUZZ_ROUNDS,
    get_spans,
    get_terms,
    make_image,
    make_post,
    read_file,
    round_trip,
)

TOKEN_FORMATS = ["tombert", "tombert-txt", "vlp", "conll", "pyabsa", "pyabsa-atepc", "aste", "acos"]
OFFSET_FORMATS = [name for name in WRITABLE_FORMATS if name not in (*TOKEN_FORMATS, "asqp")]
POLARITY_REQUIRED_FORMATS = ("tombert", "tombert-txt", "pyabsa", "aste", "acos")
TEXT_FRAGMENTS = [
    *" ,;|\"'=+-@#\\<>&\t\n\r\xa0\u2028\x85",
    "\r\n",
    "🎉",
    "👨‍🔧",
    "e\u0301",
    "قهوة",
    "好",
]
TEXT_FRAGMENTS += [
    "tea",
    "O",
    "007",
    "1e5",
    "NULL",
    "_x000D_",
    "IMGID:",
    "&amp;",
    '""',
    "text",
    "  ",
]

quick_settings = settings(
    max_examples=FUZZ_ROUNDS // 2,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@st.composite
def draw_posts(draw, polarities=(*POLARITIES, None)):
    text = draw(st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=1, max_size=12).map("".join))
    text += "" if text.strip() else "x"
    edges = sorted(draw(st.sets(st.integers(0, len(text)), max_size=6)))
    aspects = [
        (start, end, draw(st.sampled_from(polarities)))
        for start, end in pairwise(edges)
        if text[start:end] == text[start:end].strip() and draw(st.booleans())
    ]
    return make_post(text, *aspects)


def remove_spacing(post):
    """The text and its spans, counted in characters other than white space."""

    def count_characters(offset):
        return len("".join(post.text[:offset].split()))

    return "".join(post.text.split()), [
        (count_characters(s), count_characters(e), p) for s, e, p in get_spans(post)
    ]


@pytest.mark.parametrize("name", OFFSET_FORMATS)
@quick_settings
@given(posts=st.lists(draw_posts(), min_size=1, max_size=4))
def test_offset_formats_keep_text_spans_and_ids(tmp_path, name, posts):
    for number, item in enumerate(posts):
        item.id = f"00{number}"
    loaded, losses = round_trip(tmp_path, posts, name)
    assert [(p.id, p.text, get_spans(p)) for p in loaded] == [
        (p.id, p.text, get_spans(p)) for p in posts
    ]
    assert not losses


@pytest.mark.parametrize("name", TOKEN_FORMATS)
@quick_settings
@given(data=st.data())
def test_token_formats_keep_spans_and_report_respacing(tmp_path, name, data):
    polarities = POLARITIES if name in POLARITY_REQUIRED_FORMATS else (*POLARITIES, None)
    posts = data.draw(draw_posts(polarities).filter(lambda item: item.aspects))
    first = make_post("The tea was fine", (4, 7, "neutral"))
    (_, loaded), losses = round_trip(tmp_path, [first, posts], name)
    assert remove_spacing(loaded) == remove_spacing(posts)
    assert ("respaced" in losses) == (loaded.text != posts.text)


@pytest.mark.parametrize("name", OFFSET_FORMATS + TOKEN_FORMATS)
def test_spans_stay_where_they_were_marked(tmp_path, name):
    posts = [
        make_post("tea was hot, later the tea was cold", (23, 26, "negative")),
        make_post("Thanks Lena Omar", (7, 11, "positive"), (12, 16, "positive")),
        make_post("the   soup\t was  cold", (6, 10, "negative")),
        make_post("#LoveLisbon", (5, 11, "positive")),
        make_post("tea was hot , later the tea was cold", (0, 3, "positive"), (24, 27, "negative")),
    ]
    loaded, losses = round_trip(tmp_path, posts, name)
    assert [get_terms(item) for item in loaded] == [get_terms(item) for item in posts]
    assert get_spans(loaded[0]) == [(23, 26, "negative")]
    if name in OFFSET_FORMATS:
        assert get_spans(loaded[3]) == [(5, 11, "positive")]
    else:
        assert loaded[3].text == "#Love Lisbon"
        assert "respaced" in losses


def test_each_aspect_starts_with_a_b_tag_on_its_own_word(tmp_path):
    posts = [
        make_post("Thanks Lena Omar", (7, 11, "positive"), (12, 16, "positive"), picture="1.jpg"),
        make_post("the   soup\t was  cold", (6, 10, "negative")),
    ]
    write_posts(posts, tmp_path / "out.txt", "conll")
    assert (tmp_path / "out.txt").read_text() == (
        "IMGID:1\nThanks\tO\nLena\tB-POS\nOmar\tB-POS\n\n"
        "IMGID:\nthe\tO\nsoup\tB-NEG\nwas\tO\ncold\tO\n\n"
    )


@pytest.mark.parametrize("name", WRITABLE_FORMATS)
def test_a_format_keeps_its_declared_features_and_reports_the_rest(tmp_path, name):
    (tmp_path / "a.jpg").write_bytes(make_image())
    boxes = [(0.1, 0.2, 0.5, 0.9), (0.5, 0.5, 1, 1)]
    opinion = {"start": 13, "end": 17, "polarity": "negative"}
    aspects = [
        Aspect(
            start=0, end=3, polarity="positive", boxes=boxes, aspect_type="term", category="drink"
        ),
        Aspect(start=8, end=12, polarity="negative", pictured=False, opinions=[opinion], topic="x"),
    ]
    fields = {"picture": str(tmp_path / "a.jpg"), "split": "dev", "complete": False, "by": "Ada"}
    fields["implicit_aspects"] = [{"start": 19, "end": 30, "polarity": "negative"}]
    post = Post(id="a", text="tea and cake cold, never again", aspects=aspects, **fields)
    loaded, losses = round_trip(tmp_path, [post, Post(id="b", text="not labelled")], name)
    first, (tea, cake) = loaded[0], loaded[0].aspects
    features = {
        "id": (first.id == "a", "their id"),
        "picture": (str(first.picture).endswith("/a.jpg"), "their picture"),
        "columns": (first.model_extra.get("by") == "Ada", "other columns"),
        "complete": (not first.complete, "complete"),
        "unlabelled": (loaded[-1].aspects is None, "unlabelled"),
        "implicit_aspects": (bool(first.implicit_aspects), "implicit aspects"),
        "aspect_keys": (cake.model_extra.get("topic") == "x", "other keys"),
        "box": (tea.box == boxes[0], "boxes"),
        "boxes": (tea.boxes == boxes, "boxes"),
        "pictured": (cake.pictured is False, "not pictured"),
        "aspect_type": (tea.aspect_type == "term", "aspect_type"),
        "category": (tea.category == "drink", "aspects' category"),
        "opinions": (bool(cake.opinions), "aspects' opinions"),
    }
    assert {*features, "split"} == ALL_FEATURES
    for feature, (is_kept, loss) in features.items():
        assert is_kept == (feature in WRITABLE_FORMATS[name].features), feature
        assert is_kept != (loss in losses), feature
    assert (first.split == "dev") == ("split" in WRITABLE_FORMATS[name].features)


@st.composite
def draw_labelled_posts(draw):
    """Posts in which every label field is absent, empty or filled."""
    post = draw(draw_posts())
    words = [match.span() for match in re.finditer(r"\S+", post.text)]
    spans = st.builds(
        lambda offsets, polarity: {"start": offsets[0], "end": offsets[1], "polarity": polarity},
        st.sampled_from(words),
        st.sampled_from([*POLARITIES, None]),
    )
    span_lists = st.none() | st.lists(spans, max_size=3, unique_by=lambda span: span["start"])
    categories = st.sampled_from([None, "food", 'A#B "é" <&>', "=1", "007"])
    boxes = st.sampled_from([(0, 0, 1, 1), (0.1, 0.2, 0.5, 0.9), (0.25, 0.333, 0.3, 0.5)])
    record = post.to_record()
    for aspect in record["aspects"]:
        own_boxes = draw(st.lists(boxes, max_size=3))
        values = {
            "box": own_boxes[0] if own_boxes else None,
            "boxes": own_boxes or None,
            "pictured": draw(st.sampled_from([None, bool(own_boxes)])),
            "aspect_type": draw(st.sampled_from([None, *ASPECT_TYPES])),
            "category": draw(categories),
            "opinions": draw(span_lists),
        }
        assert values.keys() == set(ASPECT_LABEL_FIELDS)
        aspect |= values
    record["implicit_aspects"] = draw(span_lists)
    for span in record["implicit_aspects"] or ():
        span["category"] = draw(categories)
    return Post.model_validate(record)


@pytest.mark.parametrize(
    "name", [name for name in WRITABLE_FORMATS if WRITABLE_FORMATS[name].features >= LABEL_FEATURES]
)
@quick_settings
@given(posts=st.lists(draw_labelled_posts(), min_size=1, max_size=3), has_column=st.booleans())
def test_every_label_field_survives_a_round_trip(tmp_path, name, posts, has_column):
    for number, post in enumerate(posts):
        post.id = str(number)
        if has_column:
            post.category = "Grocery"
    loaded, losses = round_trip(tmp_path, posts, name)
    assert [post.to_record() for post in loaded] == [post.to_record() for post in posts]
    assert not losses


@pytest.mark.parametrize("name", POLARITY_REQUIRED_FORMATS[:3])
def test_a_row_for_each_aspect_reports_posts_and_spans_that_have_no_row(tmp_path, name):
    posts = [make_post("tea or cake", (0, 3, "neutral"), (7, 11, None)), make_post("ok then")]
    loaded, losses = round_trip(tmp_path, posts, name)
    assert [get_terms(item) for item in loaded] == [[("tea", "neutral")]]
    assert "spans without a polarity" in losses
    assert "posts without aspects" in losses


@pytest.mark.parametrize("name", ["jsonl", "csv", "xlsx-aspects", "parquet", "label-studio"])
def test_predictions_never_come_back_as_labels(tmp_path, name):
    predicted = Aspect(start=0, end=3, polarity="positive", confidence=0.9)
    posts = [
        Post(text="tea", aspects=[predicted], model="lens"),
        make_post("ok then", model="lens"),
    ]
    loaded, _ = round_trip(tmp_path, posts, name)
    assert [item.model for item in loaded] == ["lens", "lens"]


def test_a_standard_reader_finds_one_row_and_the_identical_text(tmp_path):
    text = 'Good, "cheap" food\nslow bar'
    write_posts([make_post(text, (14, 18, "positive"), id="1")], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert list(row) == ["id", "text", "picture", "split", "aspects"]
    assert row["text"] == text


FORMULAS = ["=1+1", "+44 20", "-great-", "@ada hi", "'=quoted", "\t=tab", "#N/A"]


@pytest.mark.parametrize("name", ["csv", "tsv", "csv-aspects", "xlsx", "xlsx-aspects"])
def test_text_that_looks_like_a_formula_stays_text_and_comes_back(tmp_path, name):
    posts = [make_post(text, (0, 2, "neutral"), id=text, **{"=column": text}) for text in FORMULAS]
    loaded, _ = round_trip(tmp_path, posts, name)
    assert [(p.id, p.text, p.model_extra["=column"]) for p in loaded] == [
        (t, t, t) for t in FORMULAS
    ]
    path = tmp_path / f"out{WRITABLE_FORMATS[name].suffix}"
    if name.startswith("xlsx"):
        cells = [cell for row in load_workbook(path).active for cell in row]
        assert {cell.data_type for cell in cells} == {"s", "n"}
    else:
        with path.open(newline="") as file:
            rows = list(csv.reader(file, delimiter="\t" if name == "tsv" else ","))
        assert not [cell for row in rows for cell in row if cell[:1] in tuple("=+-@\t")]


def test_a_text_too_long_for_excel_is_reported_and_never_cut(tmp_path):
    loaded, losses = round_trip(tmp_path, [make_post("long " * 8000), make_post("short")], "xlsx")
    assert [item.text for item in loaded] == ["short"]
    assert "32,767" in losses


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def iter_failing_posts():
        yield make_post("new")
        raise OSError("The disk is full")

    write_posts([make_post("old")], tmp_path / "out.jsonl")
    with pytest.raises(OSError, match="full"):
        write_posts(iter_failing_posts(), tmp_path / "out.jsonl")
    assert [path.name for path in tmp_path.iterdir()] == ["out.jsonl"]
    assert read_file(tmp_path / "out.jsonl")[0].text == "old"


def test_datasets_opens_our_parquet_with_its_images_and_we_open_its(tmp_path):
    import datasets

    (tmp_path / "a.jpg").write_bytes(make_image())
    posts = [
        make_post("tea", (0, 3, "positive"), picture=str(tmp_path / "a.jpg"), meta={"by": "Ada"}),
        make_post("no picture", likes=3),
    ]
    write_posts(posts, tmp_path / "out.parquet")
    options = {"data_files": str(tmp_path / "out.parquet"), "cache_dir": str(tmp_path / "cache")}
    rows = datasets.load_dataset("parquet", split="train", **options)
    assert rows[0]["picture"].size == (24, 16)
    assert rows[0]["aspects"][0]["polarity"] == "positive"
    assert (rows[1]["picture"], rows[1]["aspects"], rows[1]["likes"]) == (None, [], 3)

    dataset = datasets.Dataset.from_dict({"text": ["tea or tea"], "span": ["tea"], "ordinal": [1]})
    dataset = dataset.add_column("label", [0], feature=datasets.ClassLabel(names=["POS", "NEG"]))
    dataset.to_parquet(tmp_path / "theirs.parquet")
    assert get_spans(read_file(tmp_path / "theirs.parquet")[0]) == [(7, 10, "positive")]


def test_spacy_opens_our_docbin_and_we_open_its(tmp_path):
    import spacy
    from spacy.tokens import DocBin
    from spacy.training import Corpus

    posts = make_post("🎉  great pizza, #LoveLisbon", (9, 14, "positive"), (21, 27, "neutral"))
    write_posts([posts], tmp_path / "out.spacy")
    nlp = spacy.blank("en")
    (example,) = Corpus(tmp_path / "out.spacy")(nlp)
    assert example.reference.text == posts.text
    assert [(item.text, item.label_) for item in example.reference.ents] == get_terms(posts)

    doc = nlp("The soup was cold")
    doc.spans["sc"] = [doc.char_span(4, 8, "NEG")]
    DocBin(docs=[doc, nlp("not labelled")]).to_disk(tmp_path / "theirs.spacy")
    assert [get_terms(item) for item in read_file(tmp_path / "theirs.spacy")] == [
        [("soup", "negative")],
        None,
    ]
