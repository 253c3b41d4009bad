import json

import pytest

import aspectlens
from aspectlens.services.evaluation.evaluate import REVIEW_SET_MAPPING, TWITTER15_MAPPING
from tests.retraining.conftest import make_reviews

pytestmark = pytest.mark.usefixtures("without_export")


def test_train_rows_are_scored_only_on_request(general_model):
    def get_scored_rows(posts, **options):
        scores = aspectlens.evaluate(posts, general_model, **options)
        return scores["split"], scores["posts"]

    assert get_scored_rows(make_reviews(5, 3, 2)) == ("test", 2)
    assert get_scored_rows(make_reviews(5, 3)) == ("dev", 3)
    assert get_scored_rows(make_reviews(5, 3), split="train") == ("train", 5)
    with pytest.raises(aspectlens.UserError, match="add --split all"):
        get_scored_rows(make_reviews(5))


def test_a_triplet_file_is_scored_as_a_review_set(general_model, tmp_path):
    (path := tmp_path / "test.txt").write_text(
        "we so my pizza great at in on####[([3], [4], 'POS')]\n"
        "the a is soup cold and but very####[([3], [4], 'NEG'), ([3], [7], 'POS')]\n"
    )
    scores = aspectlens.evaluate(path, general_model)
    assert (scores["scheme"], scores["mapping"]) == ("general", REVIEW_SET_MAPPING)
    assert (scores["pair_f1"], scores["triplet_f1"]) == (100, 80)


def test_a_twitter15_file_gets_its_scheme_and_mapping(tmp_path):
    words = "Well done # Messi , great goal @ FCBarcelona".split()  # noqa: SIM905
    aspect = {"from": 2, "to": 4, "polarity": "POS", "term": words[2:4]}
    record = {"words": words, "image_id": "1.jpg", "aspects": [aspect], "opinions": []}
    (path := tmp_path / "test.json").write_text(json.dumps([record]))
    scores = aspectlens.evaluate(path, allow_missing_pictures=True)
    assert (scores["model"], scores["scheme"]) == ("lens-benchmarks", "twitter")
    assert (scores["mapping"], scores["aspect_f1"]) == (TWITTER15_MAPPING, 100)


def test_overlapping_given_targets_are_all_scored(general_model, tmp_path):
    targets = [
        {"from": 0, "to": 5, "mention": "pizza", "polarity": 6.0},
        {"from": 0, "to": 10, "mention": "pizza soup", "polarity": 2.0},
    ]
    record = {"sentence_normalized": "pizza soup great", "targets": targets}
    (path := tmp_path / "devtest_mt.jsonl").write_text(json.dumps(record) + "\n")
    scores = aspectlens.evaluate(path, general_model)
    assert (scores["posts"], scores["aspects"]) == (1, 2)


def test_categories_are_assigned_by_description_and_scored(general_model):
    posts = make_reviews(test=10, fields=["category"])
    categories = {"food": "pizza, soup and other dishes", "comfort": "wifi and internet access"}
    assert aspectlens.evaluate(posts, general_model)["category_accuracy"] == 0
    scores = aspectlens.evaluate(posts, general_model, categories=categories)
    assert scores["category_accuracy"] == 100
    predictions = aspectlens.predict(posts, general_model, categories=categories)
    expected = [post.aspects[0].category for post in posts]
    assert [post.aspects[0].category for post in predictions] == expected
