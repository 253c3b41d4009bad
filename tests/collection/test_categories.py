"""Zero-shot categories, with the real sentence encoder."""

import numpy as np
import pytest

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.services.categories.assignment import assign_categories
from aspectlens.services.categories.definitions import load_categories
from aspectlens.services.categories.findings import _embed_context, embed_findings
from aspectlens.services.categories.terms import get_entity_key, get_term_key
from tests.collection.helpers import make_post

CATEGORIES = ["luggage: lost or damaged bags", "delays: late departures, waiting", "food"]


def test_terms_and_implicit_aspects_get_the_category_that_fits_or_none():
    posts = [
        make_post(
            "United lost my suitcase. Took off three hours late.",
            ("United", "negative", None, "entity"),
            ("suitcase", "negative", "lost"),
            implicit="three hours late",
        ),
        make_post("The pasta was tasty", ("pasta", "positive", "tasty")),
        make_post("An elegant theorem of algebra", ("theorem", "positive", "elegant")),
        Post(text="", error="The text is empty."),
    ]
    first, second, third, failed = assign_categories(posts, load_categories(CATEGORIES))
    assert [aspect.category for aspect in first.aspects] == [None, "luggage"]
    assert first.implicit_aspects[0].category == "delays"
    assert (second.aspects[0].category, third.aspects[0].category) == ("food", None)
    assert failed == posts[3]
    assert posts[0].aspects[1].category is None


def test_an_embedding_does_not_depend_on_the_other_posts():
    post = make_post("The seat was cramped", ("seat", "negative", "cramped"))
    other = make_post("What a very long wait at the gate we had", ("wait", "negative", "long"))
    alone = embed_findings([post])
    _embed_context.cache_clear()
    assert np.array_equal(embed_findings([other, post])[1:], alone)


@pytest.mark.parametrize(
    "variants",
    [
        "speaker|speakers|Speakers|#speaker",
        "head phones|headphone|Head-Phones",
        "battery|batteries|battery's",
        "movie|movies",
        "box|boxes",
        "glass|glasses",
        "dish|dishes",
        "shoe|shoes",
        "size|sizes",
        "case|cases",
        "menu|menus",
        "bus|buses",
        "TV|TVs",
        "knife|knives",
        "wi-fi|WiFi|wi fi",
    ],
)
def test_variants_of_a_term_share_a_key(variants):
    assert len({get_term_key(variant) for variant in variants.split("|")}) == 1


def test_different_terms_and_names_keep_different_keys():
    terms = ["plan", "plane", "car", "care", "book", "booking", "new", "news", "C++", "C#"]
    assert len(set(map(get_term_key, terms))) == len(terms)
    assert get_entity_key("#NewYork") == get_entity_key("new york")
    assert get_entity_key("Windows") != get_entity_key("Window")


def test_a_categories_file_is_read_as_an_editor_saves_it(tmp_path):
    path = tmp_path / "categories.txt"
    path.write_bytes("\ufeffprice\r\n\r\n  café : hours: 9 to 5 \r\n".encode())
    loaded = [(category.name, category.description) for category in load_categories(path)]
    assert loaded == [("price", ""), ("café", "hours: 9 to 5")]
    assert load_categories({"price": "", "café": "hours: 9 to 5"}) == load_categories(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "is empty"),
        (b"price\nPrice: cost", "listed twice"),
        (b"price\n: cost", "Category 2 has no name"),
        (b"x" * 101, "too long"),
        ("café".encode("utf-16"), "not UTF-8"),
        ("\n".join(map(str, range(201))).encode(), "more than 200"),
        (None, "cannot be read"),
    ],
    ids=["empty", "duplicate", "unnamed", "long", "encoding", "many", "missing"],
)
def test_an_invalid_categories_file_is_refused_with_its_cause(tmp_path, content, message):
    path = tmp_path / "categories.txt"
    if content:
        path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_categories(path)
