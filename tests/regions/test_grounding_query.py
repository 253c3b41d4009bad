import pytest

from aspectlens.models.lens.grounding_query import build_queries
from tests.regions.helpers import build_example, get_spans


def build_single_query(text, phrase, aspect_type=None):
    example = build_example(text, {phrase: {}})
    return build_queries(example, get_spans(example), [aspect_type])[0]


def test_a_terms_query_is_independent_of_its_sentence():
    texts = ["The pizza was great", "worst pizza EVER @dominos #fail", "Wow. pizza!!"]
    assert len({build_single_query(text, "pizza", "term") for text in texts}) == 1


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("I love Apple so much", "Apple", 1),
        ("I love apple pie", "apple", -1),
        ("thanks @apple", "apple", 1),
        ("Apple is great", "Apple", 0),
        ("So good. Apple is great", "Apple", 0),
        ("I LOVE APPLE", "APPLE", 0),
        ("i love apple", "apple", 0),
        ("Love it #apple", "apple", 0),
    ],
)
def test_spelling_gives_the_entity_evidence_when_the_type_is_unknown(text, phrase, expected):
    assert build_single_query(text, phrase).entity_evidence == expected


def test_hashtags_and_handles_are_split_into_words():
    query = build_single_query("Go #RedBull_Racing", "RedBull_Racing", "entity")
    assert query == ("a photo of red bull racing.", "red bull racing logo", 1)
