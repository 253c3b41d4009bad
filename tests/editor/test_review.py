"""The Review page."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.accounts import add_user, remove_user
from aspectlens.ui.web.files import build_image_url
from tests.editor.editor_page import PASSWORD, EditorPage, build_span, build_suggested_post
from tests.helpers import create_http_client


def build_tea_span(polarity, **fields):
    return {"start": 0, "end": 3, "polarity": polarity} | fields


@pytest.fixture
def review(page, team, request):
    return EditorPage(page, team, request.node.name, root="#review")


def test_filters_and_deciding_a_dispute(review, team):
    texts = ["tea is hot", "tea is cold", "tea is spam", *(f"filler {n}" for n in range(50))]
    review.add_posts(*map(build_suggested_post, texts), annotators_per_post=2)
    add_user(team.store, "former", PASSWORD, "annotator")
    for user, polarity in (("first", "negative"), ("former", "neutral")):
        review.save_as(user, 0, build_tea_span("positive"))
        review.save_as(user, 1, build_tea_span(polarity))
    remove_user(team.store, "former")

    root = review.open("reviewer", "review").root
    rows = root.locator(".rv-row .al-text")
    expect(rows).to_have_count(50)
    expect(root.get_by_label("Category")).to_be_hidden()
    review.get_button("Show more").click()
    expect(rows).to_have_count(53)
    root.get_by_label("Annotator").select_option(index=2)
    expect(root.get_by_label("Annotator").locator(":checked")).to_contain_text("former")
    expect(rows).to_have_text(["tea is hot", "tea is cold"])
    root.get_by_label("Annotator").select_option("")
    root.get_by_label("Polarity").select_option("positive")
    expect(rows).to_have_text(["tea is hot"])
    root.get_by_label("Polarity").select_option("")
    root.get_by_label("Search").fill("TEA is")
    expect(rows).to_have_count(3)

    review.get_button("Disputed").click()
    expect(rows).to_have_text(["tea is cold"])
    cards = root.locator(".rv-detail .rv-answer")
    expect(cards.locator(".rv-chip")).to_contain_text(["negative", "neutral"])
    expect(review.get_button("Erase…")).to_have_count(0)
    cards.last.get_by_role("button", name="Use this").dblclick()
    expect(root.locator(".rv-history")).to_contain_text("reviewer decided")
    cards.last.get_by_role("button", name="Use this").click()
    assert review.get_stored_labels()[1] == [(0, 3, "neutral")]
    assert len(review.get_histories()[1]) == 3

    review.get_button("Open in the editor").click()
    review.expect_text("tea is cold")
    review.press("3")
    review.get_button("← Back to the list").click()
    review.get_button("1 unsaved edit").click()
    expect(review.marks).to_be_visible()
    expect(review.marks).to_have_attribute("data-polarity", "positive")
    review.press("Enter")
    expect(root.locator(".rv-history li")).to_have_count(4)
    expect(review.saves).to_have_text("All saved")
    assert review.get_stored_labels()[1] == [(0, 3, "positive")]


def test_field_differences_are_side_by_side_in_the_detail_and_the_editor(review):
    text = "tea was cold and weak, never again"
    posts = map(build_suggested_post, (text, "tea is cheap"))
    settings = {"label_opinions": True, "label_implicit_aspects": True, "annotators_per_post": 2}
    review.add_posts(*posts, categories=[{"name": "drinks"}, {"name": "price"}], **settings)
    implicit_aspect = build_span(text, "never again", "negative")
    for user, words, implicit_aspects in (
        ("first", "cold", [implicit_aspect]),
        ("second", "weak", []),
    ):
        fields = {"category": "drinks", "opinions": [build_span(text, words, "negative")]}
        aspect = build_tea_span("negative", **fields)
        review.save_as(user, 0, aspect, implicit_aspects=implicit_aspects)
        review.save_as(user, 1, build_tea_span("positive", category="price"))

    root = review.open("reviewer", "review").root
    differences = root.locator(".rv-answer [data-differs] bdi").filter(visible=True)
    expected_differences = ["opinions: “cold” −", "opinions: “weak” −"]
    expect(differences).to_have_text(expected_differences)
    expect(root.locator(".rv-missing")).to_have_text("never again is not marked")

    review.get_button("Open in the editor").click()
    review.expect_text(text)
    expect(differences).to_have_text(expected_differences)
    expect(review.tags).to_contain_text("Starting from: first")
    review.get_button("Start from this").last.click()
    expect(review.text.locator(".ed-opinion")).to_have_text("weak")
    review.press("Enter")
    decided = review.get_stored_posts()[0]
    assert [opinion.text for opinion in decided.aspects[0].opinions] == ["weak"]
    assert (decided.aspects[0].category, decided.implicit_aspects) == ("drinks", [])

    root.get_by_label("Category", exact=True).select_option("price")
    expect(root.locator(".rv-row .al-text")).to_have_text(["tea is cheap"])


def test_an_admin_clears_a_flag_and_erases_a_post_with_its_duplicates(review, team, tmp_path):
    image_path = tmp_path / "unshared.png"
    Image.effect_noise((64, 64), 50).save(image_path)
    texts = ["this tea is spam", "RT @ana: this tea is spam"]
    review.add_posts(*(build_suggested_post(text, picture=str(image_path)) for text in texts))
    review.save_as("first", 0, kind="flag", comment="<b>odd</b>")

    root = review.open("admin", "review").root
    review.get_button("Flagged").click()
    expect(root.locator(".rv-history q")).to_have_text("<b>odd</b>")
    image_url = root.locator(".rv-detail img").get_attribute("src")
    assert image_url.startswith(build_image_url(""))
    review.get_button("Clear the flag").click()
    expect(root.locator(".rv-history")).to_contain_text("admin cleared the flag")
    questions = []
    review.page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    review.get_button("Erase…").click()
    expect(root).to_contain_text("No post matches")
    assert "this post and 1 duplicate of it" in questions[0]
    assert "up to 30 days" in questions[0]
    assert review.get_post_ids() == []
    assert create_http_client(team, "admin", PASSWORD).get(image_url).status_code == 404


def test_likely_errors_show_the_label_beside_the_prediction(page, server):
    review = EditorPage(page, server, "likely errors", root="#review")
    texts = ["The pasta was wonderful and delicious.", "The staff was rude and horrible."]
    aspects = [{"start": 4, "end": 9, "polarity": "negative"}]
    review.add_posts(*(Post(text=text, aspects=aspects, split="train") for text in texts))
    review.open(tab="review").get_button("Likely mistakes").click()
    expect(review.root.locator(".rv-row .al-text")).to_have_text(texts[:1])
    review.root.locator(".rv-answer", has_text="The model").get_by_text("Use this").click()
    expect(review.root).to_contain_text("The model contradicts no label")
    assert review.get_stored_labels() == [[(4, 9, "positive")], [(4, 9, "negative")]]
