"""A reader returns the labels that people gave, and invents none."""

import json

import pytest

from aspectlens.annotations.formats import write_posts
from aspectlens.annotations.schema import MAX_ASPECT_COUNT
from tests.formats.helpers import (
    get_spans,
    get_terms,
    make_post,
    read_errors,
    read_file,
    read_warnings,
    to_json_lines,
)

EMOJI_TEXT = "😍😍😍😍 tea was lovely"  # 9-12 is "tea" in UTF-16 units and "was" in code points.
TEXT = "The soup was cold"


def make_span(label="NEG", start=4, end=8):
    return {"start": start, "end": end, "label": label}


@pytest.mark.parametrize(
    ("keys", "term", "is_reported"),
    [
        ({"Comments": []}, "tea", False),
        ({}, "tea", True),
        ({"offsets": "code points"}, "was", False),
    ],
)
def test_doccano_counts_utf16_units(write_file, keys, term, is_reported):
    task = {"text": EMOJI_TEXT, "label": [[9, 12, "POS"]]} | keys
    path = write_file("a.jsonl", to_json_lines(task))
    assert get_terms(read_file(path)[0]) == [(term, "positive")]
    assert ("either way" in read_warnings(path)) == is_reported


def test_a_doccano_export_counts_utf16_units(tmp_path):
    write_posts([make_post(EMOJI_TEXT, (5, 8, "positive"))], tmp_path / "a.jsonl", "doccano")
    assert json.loads((tmp_path / "a.jsonl").read_text())["label"] == [[9, 12, "positive"]]


def test_doccanos_empty_list_is_a_label_only_on_request(write_file):
    path = write_file("a.jsonl", to_json_lines({"text": TEXT, "label": [], "Comments": []}))
    assert read_file(path)[0].aspects is None
    assert "left unlabelled: 1" in read_warnings(path)
    assert read_file(path, empty_as_none=True)[0].aspects == []


def read_semeval(write_file, opinions, attributes=""):
    xml = f"<sentences><sentence {attributes}><text>{TEXT}</text>{opinions}</sentence></sentences>"
    return read_file(write_file("a.xml", xml))[0]


def test_a_semeval_sentence_without_targets_is_no_complete_label_of_no_aspects(write_file):
    opinion = '<Opinion category="FOOD#QUALITY" polarity="negative" {}/>'
    assert read_semeval(write_file, opinion.format("")).aspects is None
    assert read_semeval(write_file, "", 'OutOfScope="TRUE"').aspects is None
    implied = read_semeval(write_file, opinion.format('target="NULL" from="0" to="0"'))
    assert not implied.complete
    (span,) = implied.implicit_aspects
    assert (span.text, span.polarity, span.category) == (TEXT, "negative", "FOOD#QUALITY")
    assert read_semeval(write_file, "").to_record()["aspects"] == []


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["positive", "negative", "positive"], None), (["negative", "negative"], "negative")],
)
def test_one_target_with_two_polarities_has_neither(write_file, labels, expected):
    opinions = "".join(f'<Opinion target="soup" polarity="{x}" from="4" to="8"/>' for x in labels)
    assert get_terms(read_semeval(write_file, opinions)) == [("soup", expected)]


def test_a_graded_label_is_kept_and_its_mapping_is_reported(write_file):
    path = write_file("a.csv", f"text,aspect,label\n{TEXT},soup,Very Negative\n")
    (aspect,) = read_file(path)[0].aspects
    assert (aspect.polarity, aspect.source_label) == ("negative", "Very Negative")
    assert "'very negative' read as negative" in read_warnings(path)


def test_a_span_with_white_space_at_an_edge_is_reported_as_shifted(write_file):
    def write_span(name, start, end):
        record = {"text": TEXT, "aspects": [make_span(start=start, end=end)]}
        return write_file(name, to_json_lines(record))

    assert "probably shifted" in read_errors(write_span("shifted.jsonl", 3, 7))["line 1"]
    padded = write_span("padded.jsonl", 4, 9)
    assert get_spans(read_file(padded)[0]) == [(4, 8, "negative")]
    assert "probably shifted" in read_warnings(padded)


def test_a_rotated_box_has_its_upright_extent(write_file):
    value = {"x": 30, "y": 20, "width": 30, "height": 20, "rotation": 90}
    results = [
        {"id": "a", "value": {"start": 4, "end": 8, "labels": ["NEG"]}},
        {"id": "b", "original_width": 1000, "original_height": 500, "value": value},
        {"type": "relation", "from_id": "b", "to_id": "a"},
    ]
    task = {"data": {"text": TEXT}, "annotations": [{"result": results}]}
    # 300 by 100 pixels at (300, 100), turned clockwise, covers x 200-300 and y 100-400.
    assert read_file(write_file("a.json", json.dumps([task])))[0].aspects[0].box == (
        0.2,
        0.2,
        0.3,
        0.8,
    )


ANSWERS = [(1, "ada", "NEG"), (2, "ada", "NEG"), (1, "ben", "POS"), (2, "ben", "Negative")]
TASK_TEXTS = {1: TEXT, 2: "The beer was flat"}
MULTI_ANNOTATOR_FILES = {
    "prodigy.jsonl": to_json_lines(
        *(
            {"text": TASK_TEXTS[task], "_input_hash": task, "_annotator_id": user}
            | {"spans": [make_span(label)], "answer": "accept"}
            for task, user, label in ANSWERS
        )
    ),
    "min.json": json.dumps(
        [
            {"id": task, "text": TASK_TEXTS[task], "annotator": user, "annotation_id": number}
            | {"label": [{"start": 4, "end": 8, "labels": [label]}]}
            for number, (task, user, label) in enumerate(ANSWERS, 1)
        ]
    ),
    "studio.tsv": "id\ttext\tannotator\tannotation_id\tlabel\n"
    + "".join(
        f"{task}\t{TASK_TEXTS[task]}\t{user}\t{number}\t{json.dumps([make_span(label)])}\n"
        for number, (task, user, label) in enumerate(ANSWERS, 1)
    ),
    "argilla.jsonl": to_json_lines(
        *(
            {"text": text, "q.responses": [[make_span(x)] for t, _, x in ANSWERS if t == task]}
            for task, text in TASK_TEXTS.items()
        )
    ),
}


@pytest.mark.parametrize("name", MULTI_ANNOTATOR_FILES)
def test_two_annotators_give_one_disputed_post_and_one_agreed(write_file, name):
    disputed, agreed = read_file(write_file(name, MULTI_ANNOTATOR_FILES[name]))
    assert (disputed.aspects, get_terms(agreed)) == (None, [("beer", "negative")])
    polarities = [answer[0]["polarity"] for answer in disputed.disputed_answers]
    assert polarities == ["negative", "positive"]


def test_only_a_submitted_argilla_response_is_a_label(write_file):
    keys = [
        {"q.responses": [[]], "q.responses.status": ["submitted"]},
        {"q.responses": [[make_span()]], "q.responses.status": ["draft"]},
        {"mood.responses": [[]], "q.responses": None},
        {"q.suggestion": [make_span()], "q.suggestion.agent": "m1"},
    ]
    posts = read_file(write_file("a.jsonl", to_json_lines(*({"text": TEXT} | x for x in keys))))
    assert list(map(get_terms, posts)) == [[], None, None, [("soup", "negative")]]
    assert [post.model for post in posts] == [None, None, None, "m1"]


def test_own_keys_named_like_label_fields_are_kept_and_reported(write_file):
    aspect = make_span() | {"opinions": ["cold"], "aspect_type": "dish", "category": "food"}
    record = {"text": TEXT, "aspects": [aspect], "implicit_aspects": "price"}
    path = write_file("a.jsonl", to_json_lines(record))
    (post,) = read_file(path)
    assert post.model_extra == {"source_implicit_aspects": "price"}
    assert post.aspects[0].model_extra == {
        "source_opinions": ["cold"],
        "source_aspect_type": "dish",
    }
    assert post.aspects[0].category == "food"
    for key in ("opinions", "aspect_type", "implicit_aspects"):
        assert f"kept as source_{key}: 1" in read_warnings(path)


def test_a_post_with_more_aspects_than_a_save_allows_is_an_invalid_row(write_file):
    def make_record(count):
        return {"text": "x" * count, "aspects": [[n, n + 1, "POS"] for n in range(count)]}

    content = to_json_lines(make_record(MAX_ASPECT_COUNT), make_record(MAX_ASPECT_COUNT + 1))
    assert list(read_errors(write_file("a.jsonl", content))) == ["line 2"]
