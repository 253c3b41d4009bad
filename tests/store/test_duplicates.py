import unicodedata
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aspectlens.annotations.annotation import Annotation
from aspectlens.annotations.db.ingest import add_post, import_posts
from aspectlens.annotations.db.queries import iter_stored_posts, list_training_posts
from aspectlens.annotations.duplicates import (
    compute_record_hash,
    compute_seed,
    compute_split,
    compute_text_hash,
    extract_body,
    remove_leaks,
    transfer_annotation,
)
from aspectlens.annotations.schema import SPLITS, Post
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.annotations.workflow.queue import open_task
from tests.store.helpers import get_counts, make_aspect, write_image

TEXTS = [f"Zoë's café & bar number {number} is fine!" for number in range(4)]
VARIANTS = (
    lambda text: text,
    lambda text: f"RT @a: {text}",
    lambda text: f"RT @ a : {text.replace('!', ' !')}",
    lambda text: f"{text} https://t.co/a",
    lambda text: f"{text}pic.twitter.com/b",
    lambda text: f"{text} www.example.org/c",
    lambda text: text.upper(),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.replace("&", "&amp;").replace("'", "’"),
)
DEFAULT_TEST_TEXT = next(
    text for n in count() if compute_split(compute_seed(text := f"post {n}")) == "test"
)


def list_splits(store, project="p"):
    return [item.post.split for item in iter_stored_posts(store, project, labelled_only=False)]


def test_variants_have_one_hash_and_other_texts_have_another():
    assert len({compute_text_hash(variant(text)) for text in TEXTS for variant in VARIANTS}) == 4
    texts = ("https://t.co/a", "https://t.co/b", "awww.nice", "awww.ugly", "ok 😀", "ok 😡")
    assert len(set(map(compute_text_hash, texts))) == len(texts)


def test_records_differ_by_id_image_and_columns_but_not_by_prediction():
    post = Post(text="Great food")
    changes = ({}, {"id": "1"}, {"picture": "a.png"}, {"date": "1 May"}, {"domain": "a.org"})
    assert len({compute_record_hash(post.model_copy(update=change)) for change in changes}) == 5
    predicted = Post(text="Great food", model="lens", aspects=[make_aspect()])
    assert compute_record_hash(predicted) == compute_record_hash(post)


def test_the_default_split_of_a_text_is_stable():
    splits = [compute_split(compute_seed(f"post {n}")) for n in range(2000)]
    assert (splits.count("dev"), splits.count("test")) == (219, 186)


def test_variants_share_a_split(store):
    rows = [Post(text=variant(f"{n} {TEXTS[0]}")) for variant in VARIANTS for n in range(40)]
    import_posts(store, "p", rows)
    splits = list_splits(store)
    assert splits == splits[:40] * len(VARIANTS)
    assert set(splits) == set(SPLITS)


def test_importing_again_into_another_split_adds_nothing(store):
    rows = [Post(text=f"post {n}") for n in range(40)]
    import_posts(store, "p", rows)
    splits = list_splits(store)
    summary = import_posts(store, "p", rows, split="train")
    assert (summary.added, summary.already_present) == (0, splits.count("train"))
    assert [row.row for row in summary.conflicts] == [
        number for number, split in enumerate(splits, 1) if split != "train"
    ]
    assert summary.conflicts and list_splits(store) == splits


def test_a_train_duplicate_of_an_unlabelled_test_post_is_counted_and_not_trained_on(store):
    import_posts(store, "p", [Post(text="Messi was superb", split="test")])
    rows = [
        Post(text="RT @a: Messi was superb", aspects=[]),
        *[Post(text="Fine", aspects=[], caption="A cat.", anps=["big cat"], stars=5)] * 2,
    ]
    assert import_posts(store, "p", rows, split="train").split_overlaps == 1
    (post,) = list_training_posts(store, "p")
    assert (post.text, post.get_columns()) == ("Fine", {"caption": "A cat.", "anps": ["big cat"]})


def test_posts_selected_by_a_model_never_enter_dev_or_test(sqlite_store):
    import_posts(sqlite_store, "p", [Post(text="Messi wins", split="test")])
    rows = [Post(text=DEFAULT_TEST_TEXT), Post(text="x", split="dev"), Post(text="MESSI WINS")]
    summary = import_posts(sqlite_store, "p", rows, model_selected=True)
    assert [conflict.row for conflict in summary.conflicts] == [3]
    assert list_splits(sqlite_store) == ["test", "train", "train"]


def test_a_post_sent_for_correction_is_added_once_to_train(store, tmp_path):
    image = write_image(tmp_path)
    post = Post(text=DEFAULT_TEST_TEXT, picture=image, model="lens", aspects=[make_aspect()])
    post_id = add_post(store, "p", post)
    assert add_post(store, "p", post) == post_id
    task = open_task(store, post_id, get_local_user(store))
    assert (task.split, task.suggestion.annotation.aspects[0].text) == ("train", "post")
    assert get_counts(store) == {"unlabelled": 1}


OPTIONAL_SPLITS = st.sampled_from([None, *SPLITS])
ROWS = st.builds(
    lambda index, variant, **fields: Post(text=variant(TEXTS[index]), **fields),
    index=st.integers(0, len(TEXTS) - 1),
    variant=st.sampled_from(VARIANTS),
    id=st.none() | st.integers(0, 20).map(str),
    split=OPTIONAL_SPLITS,
    aspects=st.sampled_from([None, [], []]),
)
IMPORTS = st.lists(
    st.tuples(st.lists(ROWS, max_size=6), OPTIONAL_SPLITS, st.booleans()), max_size=4
)


def test_no_duplicate_of_a_test_post_is_trained_on_after_any_imports(sqlite_store):
    project_names = map(str, count())

    def get_text_number(post):
        return post.text.casefold().split("number ")[1][0]

    @settings(
        derandomize=True, max_examples=40, deadline=None, suppress_health_check=[*HealthCheck]
    )
    @given(IMPORTS.filter(bool))
    def check_imports(imports):
        project = next(project_names)
        for rows, split, model_selected in imports:
            import_posts(sqlite_store, project, rows, split=split, model_selected=model_selected)
        stored = [item.post for item in iter_stored_posts(sqlite_store, project, None, False)]
        reserved = {get_text_number(post) for post in stored if post.split == "test"}
        expected = {get_text_number(post) for post in stored if post.aspects == []} - reserved
        expected -= {get_text_number(post) for post in stored if post.split == "dev"}
        for posts in (list_training_posts(sqlite_store, project), remove_leaks(stored)):
            labelled = [post for post in posts if post.aspects == []]
            assert not reserved & {get_text_number(p) for p in labelled if p.split != "test"}
            assert {get_text_number(p) for p in labelled if p.split == "train"} == expected

    check_imports()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("aé🎉 \n#", min_size=1).filter(str.strip), st.data())
def test_an_annotation_transfers_to_a_retweet_and_back(text, data):
    text = text.strip()
    start = data.draw(st.integers(0, len(text) - 1))
    span = {"start": start, "end": data.draw(st.integers(start + 1, len(text)))}
    post = Post(text=text, aspects=[span | {"opinions": [span]}], implicit_aspects=[span])
    annotation, retweet = Annotation.from_post(post), f"RT @name: {text} https://t.co/x"
    assert extract_body(retweet) == extract_body(text)
    moved = transfer_annotation(annotation, text, retweet)
    assert len(list(Post(text=retweet, **moved.to_record()).iter_spans())) == 3
    assert transfer_annotation(moved, retweet, text) == annotation


@pytest.mark.parametrize("same_image", [True, False])
def test_boxes_transfer_only_with_the_same_image(same_image):
    boxes = [(0, 0, 0.5, 0.5), (0.5, 0.5, 1, 1)]
    annotation = Annotation.from_post(Post(text="post", aspects=[make_aspect(boxes=boxes)]))
    (aspect,) = transfer_annotation(annotation, "post", "RT @a: post", same_image).aspects
    assert aspect.all_boxes == (boxes if same_image else [])
