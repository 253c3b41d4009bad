"""Spreadsheets as people save them: the same result as a clean one, or a question."""

import datetime

import pytest
from openpyxl import Workbook

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import write_posts
from aspectlens.annotations.formats.common.options import AmbiguousInputError
from aspectlens.annotations.schema import Post
from tests.formats.helpers import (
    get_spans,
    get_terms,
    read_errors,
    read_file,
    read_warnings,
    to_json_lines,
)

CLEAN = 'id,text,likes\n007,"crème brûlée, superb",3\n8,12345,4\n'
TABLE_VARIANTS = {
    "clean": CLEAN,
    "a byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "id;text;likes\n007;crème brûlée, superb;3\n8;12345;4\n",
    "a sep line": "sep=;\nid;text;likes\n007;crème brûlée, superb;3\n8;12345;4",
    "tabs": "id\ttext\tlikes\n007\tcrème brûlée, superb\t3\n8\t12345\t4\n",
    "a title": "Reviews, March 2024\nExported by:,Ada\n,,\n" + CLEAN,
    "a title that names a column": "Reviews,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "another case and spaces": CLEAN.replace("id,text", " ID , Text "),
    "another name": CLEAN.replace("text", "Review Text"),
    "spaces after commas": 'id, text, likes\n007, "crème brûlée, superb", 3\n8, 12345, 4\n',
    "empty columns": ',id,text,likes,,\n,007,"crème brûlée, superb",3,,\n,8,12345,4,,\n',
    "a totals row": CLEAN + "Total,,7\n",
    "a totals row under the text": CLEAN + ",Total,7\n",
    "a units row": CLEAN.replace("likes\n", "likes\n,,count\n"),
    "a second header": CLEAN.replace("likes\n", "likes\nID,What did you think?,Likes\n"),
    "two files joined": CLEAN.replace("8,", "\ufeffid,text,likes\n8,"),
}


def write_workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
@pytest.mark.parametrize("name", ["posts.csv", "posts.txt"])
def test_a_table_reads_alike_however_it_was_saved(write_file, name, variant):
    assert [item.to_record() for item in read_file(write_file(name, TABLE_VARIANTS[variant]))] == [
        {"id": "007", "text": "crème brûlée, superb", "likes": "3"},
        {"id": "8", "text": "12345", "likes": "4"},
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_unmarked_encoding_must_be_named(write_file, encoding):
    path = write_file("posts.csv", CLEAN.encode(encoding))
    with pytest.raises(AmbiguousInputError, match="--encoding"):
        read_file(path)
    assert read_file(path, encoding=encoding)[0].text == "crème brûlée, superb"
    with pytest.raises(AmbiguousInputError, match="not a text encoding"):
        read_file(path, encoding="zlib")


@pytest.mark.parametrize(
    "content",
    [
        "title,Kommentar\nHi,gut\n",
        "tweet,comment\na,b\n",
        "text,Text\na,b\n",
        "Loved it,5\nMeh,2\n",
    ],
)
def test_which_column_is_the_text_is_asked_and_never_guessed(write_file, content):
    with pytest.raises(AmbiguousInputError, match="--column"):
        read_file(write_file("posts.csv", content))


def test_a_value_that_names_a_column_is_not_taken_for_the_header(write_file):
    path = write_file("posts.csv", "Kommentar;Typ\nsehr gut;photo\nschlecht;text\nna ja;text\n")
    with pytest.raises(AmbiguousInputError, match="Kommentar"):
        read_file(path)
    assert len(read_file(path, columns={"text": "kommentar"})) == 3


def test_a_table_without_a_header_keeps_its_first_row(write_file):
    path = write_file("posts.csv", "1,Loved it\n2,Meh\n")
    loaded = read_file(path, columns={"text": "2", "id": "1"})
    assert [(item.id, item.text) for item in loaded] == [("1", "Loved it"), ("2", "Meh")]


def test_one_column_needs_no_quotes(write_file):
    path = write_file("posts.csv", 'text\nGood, cheap; fast\n"Best" pizza\n"Quoted, this"\n')
    assert [p.text for p in read_file(path)] == [
        "Good, cheap; fast",
        '"Best" pizza',
        "Quoted, this",
    ]


def test_quotes_in_an_unquoted_tsv_are_text_and_swallow_no_rows(write_file):
    texts = ['"Best pizza', "plain", 'ever"', '"Wow" indeed', '"cut off…']
    path = write_file(
        "posts.tsv", "id\ttext\n" + "".join(f"{n}\t{t}\n" for n, t in enumerate(texts))
    )
    assert [item.text for item in read_file(path)] == texts


def test_invalid_rows_are_listed_by_line_and_invalidate_no_others(write_file):
    content = (
        'id,text,note\n1,"two\nlines",\n2,"unclosed,\n3,fine,\n4,"a",b,c\n5,,\n6,Good, cheap,\n'
    )
    errors = read_errors(write_file("posts.csv", content))
    assert list(errors) == ["line 4", "line 6", "line 8"]
    assert "quote" in errors["line 4"]
    assert "4 cells" in errors["line 8"]


def test_columns_named_like_our_keys_stay_the_users_own(write_file):
    (post,) = read_file(
        write_file("posts.csv", "text,model,error,aspect,label\nbad cam,Pixel,E4,cam,neg\n")
    )
    assert (post.model, get_terms(post)) == (None, [("cam", "negative")])
    assert post.model_extra == {"source_model": "Pixel", "source_error": "E4"}


def test_another_programs_apostrophe_is_kept(write_file):
    assert (
        read_file(write_file("posts.csv", "id,text\n1,'@ada said so'\n"))[0].text
        == "'@ada said so'"
    )


def test_an_id_that_is_not_the_rows_own_is_only_a_column(write_file):
    comments = write_file("comments.csv", "post_id,comment\n1,first\n1,second\n")
    assert [item.id for item in read_file(comments)] == [None, None]
    rounded = write_file("rounded.csv", "id,text\n1.23457E+18,first\n1.23457E+18,second\n")
    assert [item.id for item in read_file(rounded)] == [None, None]
    assert "rounded" in read_warnings(rounded)


def test_a_whole_posts_sentiment_is_not_an_aspects(write_file):
    (post,) = read_file(
        write_file("posts.csv", "text,label,start,end\nfine,2,2024-01-01,2024-01-02\n")
    )
    assert (post.aspects, post.model_extra["label"]) == (None, "2")


TEA_AND_CAKE = [("tea", "positive"), ("cake", "negative")]
ASPECT_LAYOUTS = {
    "terms": "text,aspect,sentiment\ntea and cake,tea,POS\ntea and cake,Cake,Negative.\n",
    "sorted apart": "id,text,term,label\n1,tea and cake,cake,-\n2,a,a,neu\n1,tea and cake,tea,+\n",
    "offsets": "text,from,to,polarity\ntea and cake,0,3.0,pos\ntea and cake,8,12,neg\n",
    "marks": "sentence,target,label\n$T$ and cake,tea,pos\ntea and $T$,cake,neg\n",
    "merged cells": "id,text,aspect,polarity\n1,tea and cake,tea,pos\n,,cake,neg\n",
    "ids of rows": "id,text,aspect,polarity\n1,tea and cake,tea,pos\n2,tea and cake,cake,neg\n",
    "a stray space": "text,aspect,polarity\ntea and cake,tea,pos\ntea and cake ,cake ,neg\n",
    "signed codes": "text,aspect,polarity\ntea and cake,tea,1\ntea and cake,cake,-1.0\n",
    "pairs in a cell": "text,aspects\ntea and cake,tea: positive; cake: negative\n",
    "pandas": "text,aspects\ntea and cake,\"[{'term': 'tea', 'sentiment': 'pos'}, "
    "{'term': 'cake', 'sentiment': 'neg'}]\"\n",
    "Label Studio's CSV": 'text;feeling\ntea and cake;[{"start":0,"end":3,"labels":["POS"]},'
    '{"start":8,"end":12,"labels":["NEG"]}]\n',
}


@pytest.mark.parametrize("layout", ASPECT_LAYOUTS)
def test_aspects_are_read_in_the_layouts_that_people_use(write_file, layout):
    first = read_file(write_file("posts.csv", ASPECT_LAYOUTS[layout]))[0]
    assert (first.text, get_terms(first)) == ("tea and cake", TEA_AND_CAKE)


def test_a_column_that_differs_between_a_posts_rows_goes_to_the_aspect(write_file):
    rows = ["tea and cake,tea,pos,drink,Ada", "tea and cake,cake,neg,food,Ada"]
    content = "\n".join(["text,aspect,label,topic,by", *rows])
    (post,) = read_file(write_file("posts.csv", content))
    assert post.model_extra == {"by": "Ada"}
    assert [item.model_extra for item in post.aspects] == [{"topic": "drink"}, {"topic": "food"}]


def test_a_term_is_placed_on_a_whole_word_or_not_at_all(write_file):
    rows = ["steam and tea,tea,pos", "tea or tea,tea,neg", "steam,tea,neg", "nice,price,neg"]
    path = write_file("posts.csv", "\n".join(["text,aspect,polarity", *rows]))
    errors = read_errors(path)
    assert list(errors) == ["line 3", "line 4", "line 5"]
    assert "start and end" in errors["line 3"]
    assert get_spans(read_file(write_file("one.csv", f"text,aspect,polarity\n{rows[0]}"))[0]) == [
        (10, 13, "positive")
    ]


def test_codes_with_two_readings_and_unknown_names_are_asked_about(write_file):
    codes = write_file("codes.csv", "text,aspect,label\ntea,tea,0\ncake,cake,1\njam,jam,2\n")
    with pytest.raises(
        AmbiguousInputError, match=r"'0' \(1\), '1' \(1\), '2' \(1\).*line 2.*--label"
    ):
        read_file(codes)
    mapped = read_file(codes, labels={"0": "neg", "1": "none", "2": "drop"})
    assert [get_terms(item) for item in mapped] == [[("tea", "negative")], [("cake", None)], []]
    with pytest.raises(UserError, match="'good' is not a polarity"):
        read_file(codes, labels={"0": "good"})


def test_a_workbook_keeps_numbers_dates_and_would_be_formulas_as_text(tmp_path):
    rows = [
        ["Posts of March"],
        [],
        [None, "ID", "Tweet", "Date"],
        [None, 17.0, 12345, datetime.datetime(2024, 3, 1)],
        [None, "007", "=) so good", None],
    ]
    path = write_workbook(tmp_path / "posts.xlsx", About=[["Collected by Ada"]], Posts=rows)
    assert [item.to_record() for item in read_file(path)] == [
        {"id": "17", "text": "12345", "Date": "2024-03-01"},
        {"id": "007", "text": "=) so good", "Date": ""},
    ]
    assert "other sheets than Posts" in read_warnings(path)


def test_which_sheet_is_asked_when_several_hold_posts(tmp_path):
    path = write_workbook(
        tmp_path / "posts.xlsx", May=[["text"], ["one"]], June=[["text"], ["two"]]
    )
    with pytest.raises(AmbiguousInputError, match=r"May, June.*--sheet"):
        read_file(path)
    assert read_file(path, sheet="june")[0].text == "two"


@pytest.mark.parametrize("cell", ["[{'term': 'tea', 'x': {1}}]", "[{'term': 'tea\\ud800'}]", "[1"])
def test_a_list_that_no_record_could_hold_is_a_invalid_row(write_file, cell):
    assert "JSON" in read_errors(write_file("posts.tsv", f"text\taspects\ntea\t{cell}\n"))["line 2"]


PROSE = ["The soup was cold but the bread was lovely", "Our waiter was rude to everyone"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("rating,verified_reviews,feedback", "5,{},1"),
        ("stars,Kommentar,feedback", "5,{},Yes"),
        ("Review Title,Review Content,Company Response", "Hm,{},Thank you for writing to us"),
        ("Timestamp,What could we do better?,Age", "2024-03-05,{},41"),
        ("Stars, Review Content", '5, "{}"'),
        ("content,description", "https://example.org/a,{}"),
    ],
)
def test_the_text_column_is_chosen_by_its_values_too(write_file, header, row):
    path = write_file("posts.csv", "\n".join([header, *map(row.format, PROSE)]))
    assert [post.text for post in read_file(path)] == PROSE


@pytest.mark.parametrize(
    "content",
    [
        f"Q1,Q2,Age\n{PROSE[0]},{PROSE[1]},41\n",
        f"{PROSE[0]},5\n{PROSE[1]},2\n",
        f"bad,Awful\nbad,{PROSE[1]}\n",
        "feedback,rating\n1,5\n0,2\n",
    ],
)
def test_values_that_do_not_identify_one_text_column_are_an_error(write_file, content):
    with pytest.raises(AmbiguousInputError, match="--column"):
        read_file(write_file("posts.csv", content))


@pytest.mark.parametrize("has_import_ids", [True, False])
def test_a_surveys_extra_header_rows_are_left_out_and_counted(write_file, has_import_ids):
    rows = ["StartDate,ResponseId,Q1", "Start Date,Response ID,What could we do better next time?"]
    rows += [",".join(['"{""ImportId"":""x""}"'] * 3)] * has_import_ids
    rows += [f"2024-03-0{day} 10:00:00,R_{day},{text}" for day, text in enumerate(PROSE, 1)]
    path = write_file("survey.csv", "\n".join(rows))
    assert [post.text for post in read_file(path)] == PROSE
    assert f"extra header rows, left out: {1 + has_import_ids}" in read_warnings(path)


def test_a_first_post_with_unknown_values_is_no_header_row(write_file):
    rows = [
        "text,stars,date",
        f"{PROSE[0]},unknown,unknown",
        "Good,5,2024-01-02",
        "Bad,1,2024-01-03",
    ]
    assert len(read_file(write_file("posts.csv", "\n".join(rows)))) == 3


def test_a_row_without_text_is_skipped_unless_it_has_a_label(write_file):
    path = write_file("posts.csv", "text,aspect,label,stars\ntea,tea,pos,5\n,,,4\n,jam,neg,1\n")
    assert list(read_errors(path)) == ["line 3, line 4"]
    with pytest.raises(UserError, match="no row has a text"):
        read_file(write_file("empty.csv", "text,stars\n,4\n"))


def test_a_category_column_describes_the_aspect_unless_the_aspect_has_its_own(write_file):
    (post,) = read_file(write_file("a.csv", "text,aspect,label,Category\ntea,tea,pos,drink\n"))
    assert (post.aspects[0].category, post.model_extra) == ("drink", {})
    content = "text,aspect,label,category,aspect_category\ntea,tea,pos,Grocery,drink\n"
    (post,) = read_file(write_file("b.csv", content))
    assert (post.aspects[0].category, post.model_extra) == ("drink", {"category": "Grocery"})


def test_terms_without_offsets_are_located_whatever_their_number(write_file):
    terms = [f"item {number}" for number in range(2000)]
    record = {"text": ", ".join(terms), "aspects": terms}
    (post,) = read_file(write_file("a.jsonl", to_json_lines(record)))
    assert [aspect.text for aspect in post.aspects] == terms


def write_opinion_table(path, format_name):
    opinion = {"start": 11, "end": 15, "polarity": "negative"}
    aspect = {"start": 0, "end": 6, "polarity": "negative", "aspect_type": "term"}
    post = Post(
        text="Coffee was cold, never again",
        aspects=[aspect | {"opinions": [opinion], "box": (0, 0, 0.5, 0.5)}],
        implicit_aspects=[{"start": 17, "end": 28, "polarity": "negative"}],
    )
    write_posts([post], path, format_name)
    return post


@pytest.mark.parametrize("format_name", ["csv", "csv-aspects"])
@pytest.mark.parametrize("change_case", [str.upper, lambda line: line.replace("_", " ").title()])
def test_label_columns_are_read_in_any_case_and_spacing(tmp_path, format_name, change_case):
    expected = write_opinion_table(path := tmp_path / "labels.csv", format_name)
    header, rows = path.read_text("utf-8-sig").split("\n", 1)
    path.write_text(f"{change_case(header)}\n{rows}")
    (post,) = read_file(path)
    assert (post.aspects, post.implicit_aspects) == (expected.aspects, expected.implicit_aspects)


def test_a_totals_row_added_to_an_export_is_skipped(tmp_path):
    expected = write_opinion_table(path := tmp_path / "labels.csv", "csv-aspects")
    path.write_text(path.read_text("utf-8-sig") + "Total,,,,,,17,34\n")
    assert [post.aspects for post in read_file(path)] == [expected.aspects]
    write_posts([Post(id="Total", text="17")], path, "csv")
    assert [post.text for post in read_file(path)] == ["17"]


def test_placeholder_texts_without_an_aspect_column_are_ambiguous(tmp_path):
    path = tmp_path / "reordered.csv"
    path.write_text("a,b,text\ntea,positive,The $T$ was hot\ncake,negative,The $T$ was dry\n")
    with pytest.raises(AmbiguousInputError, match=r"has \$T\$ in its texts"):
        read_file(path)
    posts = read_file(path, columns={"aspect": "a", "polarity": "b"})
    assert [post.text for post in posts] == ["The tea was hot", "The cake was dry"]
    assert read_file(path, columns={"aspect": ""})[0].text == "The $T$ was hot"


def test_aspect_types_are_read_in_any_case_beside_a_term_column(write_file):
    rows = "Cold soup!,soup,negative,Term\nNever again,Never again,negative,IMPLICIT\n"
    first, second = read_file(write_file("a.csv", "Text,Term,Polarity,Aspect Type\n" + rows))
    assert first.aspects[0].aspect_type == "term"
    assert (second.aspects, second.implicit_aspects[0].text) == ([], "Never again")
