"""ASTE, ACOS and ASQP: opinions, categories and implicit aspects. All samples are synthetic."""

import json

import pytest

from aspectlens.annotations.formats import write_posts
from aspectlens.annotations.formats.asqp import MAX_EMPTY_RUN
from tests.formats.helpers import get_terms, make_post, read_errors, read_file, read_warnings

TEXT = "tasty but overpriced fish tacos , never ever again"
QUADRUPLES = [
    ((3, 5), (0, 1), "POS", "FOOD#QUALITY"),
    ((3, 5), (2, 3), "NEG", "FOOD#PRICE"),
    ((3, 5), (-1, -1), "POS", "FOOD#QUALITY"),
    ((-1, -1), (-1, -1), "NEU", "PLACE#GENERAL"),
    ((-1, -1), (6, 9), "NEG", "PLACE#GENERAL"),
]
LABELS = {"POS": "positive", "NEG": "negative", "NEU": "neutral"}


def get_words(word_range):
    return TEXT.split()[slice(*word_range)] or ["NULL"]


def build_range(word_range):
    return {"from": word_range[0], "to": word_range[1], "term": get_words(word_range)}


ACOS_QUADRUPLES = [
    {"aspect": build_range(a), "category": category, "opinion": build_range(o), "sentiment": label}
    for a, o, label, category in QUADRUPLES
]
ASQP_QUADRUPLES = [
    [" ".join(get_words(a)), category, LABELS[label], " ".join(get_words(o))]
    for a, o, label, category in QUADRUPLES
]
TRIPLETS = [([3, 4], [0], "POS"), ([3, 4], [2], "NEG"), ([-1], [6, 8], "NEG")]
FILES = {
    "acos": json.dumps([{"raw_words": TEXT, "task": "ACOS", "quadruples": ACOS_QUADRUPLES}]),
    "asqp": f"{TEXT}####{ASQP_QUADRUPLES}\n",
    "aste": f"{TEXT}####{TRIPLETS}####Food\n",
}


def describe_spans(spans):
    return [(span.text, span.polarity) for span in spans]


@pytest.mark.parametrize("name", FILES)
def test_tuples_become_aspects_with_opinions_and_implicit_aspects(write_file, name):
    (post,) = read_file(write_file("dev.txt", FILES[name]))
    (aspect,) = post.aspects
    assert (post.split, aspect.text, aspect.polarity) == ("dev", "fish tacos", None)
    assert describe_spans(aspect.opinions) == [("tasty", "positive"), ("overpriced", "negative")]
    assert describe_spans(post.implicit_aspects)[-1] == ("never ever again", "negative")
    if name != "aste":
        assert (aspect.category, aspect.opinions[1].category) == ("FOOD#QUALITY", "FOOD#PRICE")
        assert describe_spans(post.implicit_aspects)[0] == (TEXT, "neutral")


@pytest.mark.parametrize("name", FILES)
def test_an_unedited_file_is_written_back_unchanged(write_file, tmp_path, name):
    losses = write_posts(read_file(write_file("a.txt", FILES[name])), tmp_path / "out", name)
    assert ((tmp_path / "out").read_text(), losses) == (FILES[name], {})


def test_aste_v2_lists_every_index_and_does_not_label_implicit_aspects(write_file, tmp_path):
    line = f"{TEXT}####[([3, 4], [6, 7, 8], 'NEG')]\n"
    (post,) = read_file(write_file("a.txt", line))
    assert (post.aspects[0].opinions[0].text, post.implicit_aspects) == ("never ever again", None)
    write_posts([post], tmp_path / "out.txt", "aste")
    assert (tmp_path / "out.txt").read_text() == line


def test_an_index_outside_the_text_invalidates_its_line_only(write_file):
    lines = ["good tea####[([1], [0], 'POS')]", "good tea####[([2], [0], 'POS')]", "no labels"]
    assert list(read_errors(write_file("a.txt", "\n".join(lines)))) == ["line 2", "line 3"]


def test_asqp_terms_are_located_nearest_to_each_other_whatever_their_spacing(write_file):
    text = "tea came late , but the tea isn ' t bad"
    quadruples = [["tea", "a", "positive", "isn't bad"], ["T_NULL", "b", "negative", "late"]]
    path = write_file("a.txt", f"{text}####{quadruples}")
    (post,) = read_file(path)
    assert (post.aspects[0].start, post.aspects[0].opinions[0].text) == (24, "isn ' t bad")
    assert describe_spans(post.implicit_aspects) == [("late", "negative")]
    assert "more than once" in read_warnings(path)


def test_an_asqp_term_that_is_not_in_the_text_is_kept_aside(write_file):
    (post,) = read_file(write_file("a.txt", "good tea####[['coffee', 'a', 'positive', 'good']]"))
    assert (post.aspects, post.complete) == ([], False)
    assert post.unlocated_quadruples == [["coffee", "a", "positive", "good"]]


def test_a_long_run_of_empty_asqp_lines_is_not_a_complete_label(write_file):
    lines = [
        "ok####[]",
        "tea####[['tea', 'a', 'neutral', 'NULL']]",
        *["ok####[]"] * (MAX_EMPTY_RUN + 1),
    ]
    posts = read_file(write_file("a.txt", "\n".join(lines)))
    assert [post.complete for post in posts] == [True, True, *[False] * (MAX_EMPTY_RUN + 1)]


@pytest.mark.parametrize("name", ["aste", "asqp"])
def test_what_a_line_cannot_hold_is_reported(tmp_path, name):
    posts = [make_post("tea #### jam"), make_post("tea or jam", (0, 3, "neutral"), (7, 10, None))]
    losses = " ".join(write_posts(posts, tmp_path / "out.txt", name))
    assert list(map(get_terms, read_file(tmp_path / "out.txt"))) == [[("tea", "neutral")]]
    assert all(cause in losses for cause in ("####", "without a polarity", "never labelled"))
