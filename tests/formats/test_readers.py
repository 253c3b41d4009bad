"""Benchmarks, other tools' exports, JSON and folders. All samples are synthetic."""

import csv
import json
import warnings

import pytest

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import PostReader, read_posts, read_records
from aspectlens.annotations.formats.common.options import AmbiguousInputError
from tests.formats.helpers import (
    get_spans,
    get_terms,
    make_image,
    read_errors,
    read_file,
    read_warnings,
    to_json_lines,
)

TEXT = "Ada loves New York"
EXPECTED = [("Ada", "neutral"), ("New York", "positive")]
SENTENCES = ["$T$ loves New York", "Ada loves $T$"]


def make_region(start, end, label, **fields):
    return {"type": "labels", "value": {"start": start, "end": end, "labels": [label]}, **fields}


def make_task(*answers, text=TEXT, **fields):
    return {"data": {"text": text}, "annotations": list(answers), **fields}


REGIONS = [make_region(0, 3, "Neutral"), make_region(10, 18, "Positive")]
TERMS = [{"from": 0, "to": 1, "polarity": "NEU"}, {"from": 2, "to": 4, "polarity": "POS"}]
TARGETS = [{"from": 0, "to": 3, "polarity": 4.0}, {"from": 10, "to": 18, "polarity": 6.0}]
SPANS = [{"start": 0, "end": 3, "label": "NEU"}, {"start": 10, "end": 18, "label": "POS"}]
ENTITIES = [
    {"start_offset": s["start"], "end_offset": s["end"], "label": s["label"]} for s in SPANS
]
SAMPLES = [
    (
        "tombert",
        "a.tsv",
        "index\t#1 ImageID\t#2 String\t#2 String\n"
        f"1\t1\t7.jpg\t{SENTENCES[0]}\tAda\n2\t2\t7.jpg\t{SENTENCES[1]}\tNew York\n",
    ),
    (
        "tombert",
        "a.csv",
        "Twitter-15;;;;\n index ; #1 Label;#2 ImageID;#3 String;#3 String\n"
        f'1;1;7.jpg;"{SENTENCES[0]}";Ada\n;;;;\n2;2.0;7.jpg;{SENTENCES[1]};New York\n',
    ),
    (
        "tombert-txt",
        "a.txt",
        f"{SENTENCES[0]}\nAda\n0\n7.jpg\n{SENTENCES[1]} \nNew York\n1\n7.jpg\n",
    ),
    ("vlp", "a.json", json.dumps([{"words": TEXT.split(), "aspects": TERMS}], indent=2)),
    (
        "conll",
        "a.txt",
        "IMGID:7\nAda\tB-NEU\tB-AE\nloves\tO\tB-OE\nNew\tB-POS\tO\nYork\tI-POS\tO\n",
    ),
    (
        "conll",
        "a.txt",
        "-DOCSTART- -X- O\nAda -X- _ S-neu\nloves -X- _ O\nNew -X- _ B-pos\nYork -X- _ E-pos\n",
    ),
    (
        "semeval",
        "a.xml",
        f'<Reviews><Review><sentences><sentence id="1"><text>{TEXT}</text><Opinions>'
        '<Opinion target="NULL" category="A#B" polarity="negative" from="0" to="0"/>'
        '<Opinion target="New York" category="C#D" polarity="positive" from="10" to="18"/>'
        '<Opinion target="Ada" polarity="neutral" from="0" to="3"/>'
        "</Opinions></sentence></sentences></Review></Reviews>",
    ),
    ("pyabsa", "a.txt", f"{SENTENCES[0]}\nAda\nNeutral\n{SENTENCES[1]}\nNew York\nPositive\n"),
    (
        "pyabsa-atepc",
        "a.dat",
        "Ada B-ASP Neutral\nloves O -999\nNew B-ASP -999\nYork I-ASP -999\n\n"
        "Ada O -100\nloves O -100\nNew B-ASP Positive\nYork I-ASP Positive\n",
    ),
    ("newsmtsc", "a.jsonl", to_json_lines({"sentence_normalized": TEXT, "targets": TARGETS})),
    ("label-studio", "a.json", json.dumps([make_task({"result": REGIONS})])),
    (
        "label-studio",
        "a.json",
        json.dumps(
            [{"text": TEXT, "x": [r["value"] for r in REGIONS], "annotation_id": 1, "annotator": 1}]
        ),
    ),
    (
        "doccano",
        "a.jsonl",
        to_json_lines({"data": TEXT, "label": [[10, 18, "POS"], [0, 3, "NEU"]]}),
    ),
    ("doccano", "a.jsonl", to_json_lines({"text": TEXT, "entities": ENTITIES, "relations": []})),
    ("prodigy", "a.jsonl", to_json_lines({"text": TEXT, "spans": SPANS, "answer": "Accept"})),
    (
        "kef",
        "a.txt",
        "".join(
            f"{sentence}\n{term}\n{code}\nperson\n7.jpg\nbig old\ncity park\n"
            for sentence, (term, _), code in zip(SENTENCES, EXPECTED, "01", strict=True)
        ),
    ),
    ("aste", "a.txt", f"{TEXT}####[([0], [1], 'NEU'), ([2, 3], [1], 'POS')]\n"),
    ("acos", "a.tsv", f"{TEXT}\t0,1 A#B 1 -1,-1\t2,4 C#D 2 1,2\n"),
    ("asqp", "a.txt", f"{TEXT}####{[[term, 'a b', label, 'NULL'] for term, label in EXPECTED]}\n"),
    ("argilla", "a.jsonl", to_json_lines({"text": TEXT, "q.responses": [SPANS]})),
    (
        "argilla",
        "a.json",
        json.dumps([{"fields": {"text": TEXT}, "responses": {"q": [{"value": SPANS}]}}]),
    ),
    ("jsonl", "a.json", json.dumps({"data": [{"Tweet": TEXT, "aspects": SPANS}], "meta": {}})),
]


@pytest.mark.parametrize(("name", "file_name", "content"), SAMPLES)
@pytest.mark.parametrize("saved_on_windows", [False, True])
def test_a_format_is_recognised_and_read(write_file, name, file_name, content, saved_on_windows):
    if saved_on_windows:
        content = content.replace("\n", "\r\n").encode("utf-8-sig")
    reader = PostReader(write_file(file_name, content))
    (post,) = reader.iter_posts()
    assert (reader.files[0][1].name, post.text, get_terms(post)) == (name, TEXT, EXPECTED)
    assert post.complete == (name != "newsmtsc")


def test_acl14_marks_its_first_placeholder_and_only_teaches_polarity(write_file):
    (post,) = read_file(write_file("train.raw", "$T$ , oh $T$\ntea\n-1\n"))
    assert (post.text, get_spans(post)) == ("tea , oh tea", [(0, 3, "negative")])
    assert (post.complete, post.split) == (False, "train")


def test_a_code_outside_a_benchmarks_own_is_asked_about(write_file):
    with pytest.raises(AmbiguousInputError, match="'2'"):
        read_file(write_file("a.txt", "$T$ is hot\ntea\n2\n7.jpg\n"))
    with pytest.raises(AmbiguousInputError, match="0/1/2"):
        read_file(write_file("a.apc", "$T$ is hot\ntea\n1\n"))


def test_a_lost_line_invalidates_one_example_only(write_file):
    path = write_file("a.txt", "$T$ is hot\ntea\n$T$ is cold\nsoup\nNegative\n")
    assert list(read_errors(path, format="pyabsa")) == ["line 1"]


def test_semeval_conflict_is_a_span_without_polarity(write_file):
    xml = (
        '<?xml version="1.0" encoding="windows-1252"?><sentences><sentence id="1"><text>café</text>'
        '<aspectTerm term="café" polarity="conflict" from="0" to="4"/></sentence></sentences>'
    )
    assert get_terms(read_file(write_file("a.xml", xml.encode("cp1252")))[0]) == [("café", None)]


def test_entity_labels_are_listed_until_mapped_and_keep_their_name(write_file):
    path = write_file(
        "a.jsonl", to_json_lines({"text": TEXT, "label": [[0, 3, "PER"], [10, 18, "LOC"]]})
    )
    with pytest.raises(AmbiguousInputError, match=r"'PER' \(1\), 'LOC' \(1\)"):
        read_file(path)
    (post,) = read_file(path, labels={"loc": "positive", "*": "none"})
    assert get_terms(post) == [("Ada", None), ("New York", "positive")]
    assert post.aspects[0].model_extra == {"source_label": "PER"}


def test_another_tools_overlapping_spans_are_kept_aside_and_counted(write_file):
    path = write_file(
        "a.jsonl", to_json_lines({"text": TEXT, "label": [[14, 18, "NEG"], [10, 18, "POS"]]})
    )
    (post,) = read_file(path)
    assert get_terms(post) == [("New York", "positive")]
    assert post.model_extra["overlapping_aspects"][0]["start"] == 14
    assert "overlap" in read_warnings(path)


@pytest.mark.parametrize("start", [9, 11])
def test_offsets_that_count_an_emoji_twice_are_recognised(write_file, start):
    text = "🎉🎉 great pizza here"
    quoted = make_region(start, start + 5, "POS")
    quoted["value"]["text"] = "pizza"
    doccano = write_file(
        "a.jsonl", to_json_lines({"text": text, "label": [[start, start + 5, "POS"]]})
    )
    studio = write_file("a.json", json.dumps([make_task({"result": [quoted]}, text=text)]))
    assert (
        get_spans(read_file(doccano)[0]) == get_spans(read_file(studio)[0]) == [(9, 14, "positive")]
    )


def test_label_studio_answers_that_are_not_one_label_are_not_taken_as_one(write_file):
    first, second = {"result": REGIONS}, {"result": REGIONS[:1]}
    choice = {
        "id": "r",
        "type": "choices",
        "value": {"start": 0, "end": 3, "choices": ["Negative"]},
    }
    tasks = [
        make_task(),
        make_task({"result": [], "was_cancelled": True}),
        make_task(first, second),
        make_task({"result": [{"type": "choices", "value": {"choices": ["Positive"]}}]}),
        make_task({"result": []}),
        make_task(first, second | {"ground_truth": True}),
        make_task({"result": [choice, make_region(0, 3, "Person", id="r")]}),
        make_task(predictions=[first | {"model_version": "m1"}]),
    ]
    posts = read_file(write_file("a.json", json.dumps(tasks)))
    assert [get_terms(item) for item in posts[:5]] == [None, None, None, None, []]
    assert len(posts[2].model_extra["disputed_answers"]) == 2
    assert [get_terms(item) for item in posts[5:7]] == [[("Ada", "neutral")], [("Ada", "negative")]]
    assert (posts[7].model, get_terms(posts[7])) == ("m1", EXPECTED)


def test_a_label_studio_span_that_lost_an_edge_is_a_invalid_row(write_file):
    assert read_errors(
        write_file("a.json", json.dumps([make_task({"result": [make_region(None, 3, "POS")]})]))
    )


def test_only_what_a_prodigy_annotator_accepted_is_a_label(write_file):
    answers = [{"answer": item, "spans": SPANS} for item in ("reject", "ignore")]
    tasks = [
        {"text": TEXT, "_input_hash": 1} | item for item in (*answers, {"answer": "accept"}, {})
    ]
    assert [
        get_terms(item) for item in read_file(write_file("a.jsonl", to_json_lines(*tasks)))
    ] == [
        None,
        None,
        [],
        None,
    ]


def test_invalid_json_lines_are_named_by_line_and_field(write_file):
    content = to_json_lines(
        {"text": "fine", "picture": float("nan")},
        {"text": " "},
        {"id": 3, "text": "tea", "aspects": [{"start": 2, "end": 9}], "by": "Ada"},
        {"words": "none"},
        ["a list"],
        {"text": "tea", "split": "holdout"},
    )
    path = write_file("a.jsonl", content + '{"text": "cut\n{"text": "\\ud83d"}\n')
    causes = ["outside its text", "JSON object", "split:", "JSON", "JSON"]
    errors = read_errors(path)
    assert list(errors) == [f"line {number}" for number in (3, 5, 6, 7, 8)]
    assert "without text, skipped (line 2, line 4): 2" in read_warnings(path)
    assert all(cause in problem for cause, problem in zip(causes, errors.values(), strict=True))
    with pytest.raises(UserError, match=r"a\.jsonl, line 3"):
        read_file(path)
    posts = list(read_posts(path, keep_invalid=True))
    assert [bool(item.error) for item in posts] == [False] + [True] * 7
    assert (posts[2].id, posts[2].text, posts[2].by) == ("3", "tea", "Ada")


def test_a_long_json_list_is_read_across_chunks_and_a_cut_one_is_refused(write_file):
    content = json.dumps([{"text": f"post {n} ]" + "é" * 99} for n in range(900)], indent=1)
    assert read_file(write_file("a.json", content))[-1].text.startswith("post 899 ")
    with pytest.raises(UserError, match="record 900 is not valid JSON"):
        read_file(write_file("cut.json", content[:-20]))


def test_plain_text_is_a_post_a_line_whatever_it_holds(write_file):
    texts = ['"Hi", said Ada', "Nice post, review, thanks", "[ad] 1\u2028b", "Plan B"]
    assert [item.text for item in read_file(write_file("a.txt", " \r\n\n".join(texts)))] == texts


@pytest.mark.parametrize("content", ["", "id,text\n"])
def test_a_file_without_posts_says_so(write_file, content):
    with pytest.raises(UserError, match="holds no posts"):
        read_file(write_file("a.csv", content))


def test_images_with_same_named_texts(write_file, tmp_path):
    for name in ("10.JPG", "2.png", "alone.jpg", "__MACOSX/._2.png"):
        write_file(f"set/{name}", make_image())
    for name in ("10", "2", "3", "README"):
        write_file(f"set/{name}.txt", f"post {name}\r\n")
    errors = [(p.id, p.text, (p.picture or "")[-3:]) for p in read_file(tmp_path / "set")]
    assert errors == [("2", "post 2", "png"), ("3", "post 3", ""), ("10", "post 10", "JPG")]
    assert "no .txt" in read_warnings(tmp_path / "set")


def test_a_name_gives_a_split_only_to_a_benchmark_or_to_one_of_a_set(write_file, tmp_path):
    test_path = write_file("set/test.csv", "text\nheld out\n")
    assert read_file(test_path)[0].split is None
    write_file("set/train.csv", "text,split\nlearn\nown,Validation\n")
    assert read_file(test_path)[0].split == "test"
    assert [item.split for item in read_file(tmp_path / "set")] == ["train", "dev", "test"]
    write_file("set/other.csv", "text\nmore\n")
    with pytest.raises(AmbiguousInputError, match=r"other\.csv"):
        read_file(tmp_path / "set")


def test_kef_files_give_adjective_noun_pairs_and_no_entity_type(write_file):
    content = "$T$ waves\nAda\n1\nperson\n7.jpg\nshiny big\nhair eyes\n"
    (post,) = read_file(write_file("train.txt", content))
    assert (post.anps, post.split) == (["shiny hair", "big eyes"], "train")
    assert "person" not in json.dumps(post.to_record())


@pytest.mark.parametrize(
    "line",
    [
        "It is hot####It=O is=O hot=O",
        "__label__positive Nice tea",
        "The [B-ASP]tea[E-ASP] is hot $LABEL$ Positive",
        'INFO {"text": "Nice tea"}',
    ],
)
def test_labelled_or_structured_lines_are_plain_text_only_on_request(write_file, line):
    path = write_file("a.txt", f"{line}\n" * 2)
    with pytest.raises(AmbiguousInputError, match="--format text"):
        read_file(path)
    assert [post.text for post in read_file(path, format="text")] == [line, line]


def test_records_in_memory_are_read_like_a_file():
    records = [{"Review": "Nice tea", "stars": 5}, {"Review": float("nan"), "stars": 1}]
    assert [post.to_record() for post in read_records(records)] == [
        {"text": "Nice tea", "stars": 5}
    ]
    assert [bool(post.error) for post in read_records(records, keep_invalid=True)] == [False, True]


def test_each_interface_words_the_options_of_an_error(write_file):
    path = write_file("a.csv", "text,aspect,label\n{option} tea,tea,{option}\n")
    with pytest.raises(UserError) as raised:
        read_file(path)
    assert (raised.value.code, raised.value.option.name) == ("unknown_labels", "label")
    message = raised.value.format_message(lambda option: option.name.upper())
    assert "'{option}' (1)" in message
    assert "as in LABEL; LABEL keeps" in message


def test_reading_changes_no_global_state(write_file):
    state = (csv.field_size_limit(), list(warnings.filters))
    path = write_file("a.csv", f"text,notes\nhi,{'x' * 200_000}\n")
    assert len(read_file(path)[0].notes) == 200_000
    assert (csv.field_size_limit(), warnings.filters) == state
    assert state[0] < 200_000
