from itertools import pairwise

import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.models.features import WINDOW_TOKEN_COUNT, build_examples
from aspectlens.models.tokenization import load_tokenizer, split_words
from tests.tiny_backbones import build_tiny_roberta

PARTS = [
    "tea",
    "Ünï",
    "e\u0301",
    "👩‍👩‍👧",
    "🇵🇹",
    "👍🏽",
    "#",
    "'s",
    ".",
    "أحب",
    " ",
    " ",
    "\r\n",
    "x" * 40,
]
texts = st.lists(st.sampled_from(PARTS), max_size=250).map("".join)
deterministic = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def get_forms(text):
    return [word.form for word in split_words(text)]


def test_tokenised_and_typed_text_give_the_same_forms():
    typed = "RT @ann: Obama’s #MCM isn't bad, (really)! https://t.co/a1"
    assert get_forms(typed) == get_forms("RT @ ann : Obama ' s # MCM isn ' t bad , ( really ) !")


def test_a_post_of_only_a_link_still_has_a_word():
    assert len(get_forms("https://example.org/a")) == 1


def test_html_entities_are_decoded_and_keep_their_offsets():
    text = "Ben &amp; Jerry&#39;s caf&eacute; &amp;amp; R&D &unknown;"
    assert get_forms(text) == get_forms("Ben & Jerry's café & R&D &unknown;")
    covered = [text[word.start : word.end] for word in split_words(text)]
    assert covered[:6] == ["Ben", "&amp;", "Jerry", "&#39;s", "caf&eacute;", "&amp;amp;"]
    assert len(split_words("&nbsp;")) == 3


@deterministic
@given(texts)
def test_words_are_in_order_and_never_cut_a_run_of_letters_or_an_emoji(text):
    words = split_words(text)
    assert all(left.end <= right.start for left, right in pairwise(words))
    assert "".join(text[w.start : w.end] for w in words).replace(" ", "") == "".join(text.split())
    edges = {edge for word in words for edge in word[:2]}
    for cluster in regex.finditer("👩‍👩‍👧|👍🏽|e\u0301|tea", text):
        assert not edges & set(range(cluster.start() + 1, cluster.end()))


@deterministic
@given(texts, st.data())
def test_window_cores_cover_each_word_and_each_aspect_once(text, data):
    offsets = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=12)))
    aspects = [Aspect(start=a, end=b) for a, b in zip(offsets[::2], offsets[1::2], strict=False)]
    windows = build_examples(Post(text=text, aspects=aspects), load_tokenizer(build_tiny_roberta()))
    assert [window.words[i] for window in windows for i in window.core_range] == split_words(text)
    assert all(len(window.input_ids) <= WINDOW_TOKEN_COUNT + 2 for window in windows)
    assert sum(len(window.targets) for window in windows) == (len(aspects) if windows else 0)
    assert all(
        0 <= t.first <= t.last < len(window.words) for window in windows for t in window.targets
    )
