"""Nested JSON, gzip and the exports of particular sites. All samples are synthetic."""

import gzip
import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.column_sample import AmbiguousColumnError
from tests.formats.helpers import import_path, make_image, read_file, read_warnings, to_json_lines

TEXTS = ["The café’s soup was cold 😞", "I love the screen on this phone"]
REPLY = "Thank you so much for your visit"


def build_items(build_item):
    return [build_item(text, number) for number, text in enumerate(TEXTS, 1)]


def escape_as_latin1(text):
    return text.encode().decode("latin-1")


def build_tweet(text, number):
    media = [{"media_url_https": f"https://example.org/media/p{number}.jpg"}]
    tweet = {"id_str": f"100{number}", "full_text": text, "created_at": "Tue Mar 05 2024"}
    return {"tweet": tweet | {"extended_entities": {"media": media}}}


X_ARCHIVE = f"window.YTD.tweets.part0 = {json.dumps(build_items(build_tweet), indent=2)}"
SITE_EXPORTS = {
    "X archive": X_ARCHIVE,
    "X stream": to_json_lines(
        {"id_str": "1", "text": "The café’s…", "extended_tweet": {"full_text": TEXTS[0]}},
        {"id_str": "2", "text": TEXTS[1], "user": {"id_str": "9", "description": REPLY}},
    ),
    "X API": json.dumps(
        {
            "data": build_items(lambda text, n: {"id": str(n), "text": text}),
            "includes": {"tweets": [{"id": "7", "text": REPLY}]},
        }
    ),
    "Reddit listing": json.dumps(
        {"data": {"children": build_items(lambda t, n: {"data": {"title": t, "selftext": ""}})}}
    ),
    "Bluesky": json.dumps(
        {
            "feed": build_items(
                lambda text, n: {
                    "post": {"record": {"text": text}, "author": {"description": REPLY}},
                    "reply": {"parent": {"record": {"text": REPLY}}},
                }
            )
        }
    ),
    "YouTube": json.dumps(
        {
            "items": build_items(
                lambda t, n: {"snippet": {"textDisplay": f"<b>{t}", "textOriginal": t}}
            )
        }
    ),
    "GeoJSON": json.dumps(
        {"features": build_items(lambda text, n: {"properties": {"review_text_published": text}})}
    ),
    "App Store": json.dumps(
        {
            "feed": {
                "entry": build_items(
                    lambda t, n: {"title": {"label": "Hm"}, "content": {"label": t}}
                )
            }
        }
    ),
    "Instagram": json.dumps(
        [
            {
                "media": [
                    {"uri": "a.jpg", "creation_timestamp": 1, "title": escape_as_latin1(TEXTS[0])}
                ]
            },
            {"media": [{"uri": "b.jpg", "creation_timestamp": 1, "title": ""}], "title": TEXTS[1]},
        ]
    ),
    "Facebook": json.dumps(
        build_items(lambda text, n: {"timestamp": n, "data": [{"post": escape_as_latin1(text)}]})
    ),
    "Amazon": to_json_lines(
        {"summary": "Five Stars", "answers": [{"text": REPLY}]},
        *build_items(lambda text, n: {"reviewText": text, "summary": "Hm"}),
    ),
    "a reply with a status": json.dumps(
        {"message": "ok", "result": {"reviews": build_items(lambda text, n: {"body": text})}}
    ),
}


@pytest.mark.parametrize("site", SITE_EXPORTS)
@pytest.mark.parametrize("is_compressed", [False, True])
def test_the_posts_of_a_sites_export_are_found(write_file, site, is_compressed):
    content = SITE_EXPORTS[site].encode()
    path = (
        write_file("a.json.gz", gzip.compress(content))
        if is_compressed
        else write_file("a.txt", content)
    )
    assert [post.text for post in read_file(path)] == TEXTS


def test_an_x_archive_gives_ids_dates_and_images(tmp_path):
    with ZipFile(tmp_path / "archive.zip", "w") as archive:
        archive.writestr("data/tweets.js", X_ARCHIVE)
        archive.writestr("data/account.js", "window.YTD.account.part0 = []")
        archive.writestr("assets/emoji.json", "[]")
        archive.writestr("data/tweets_media/1001-p1.jpg", make_image())
    first, second = read_file(tmp_path / "archive.zip")
    assert (first.id, first.model_extra["tweet.created_at"]) == ("1001", "Tue Mar 05 2024")
    assert Path(first.picture).read_bytes() == make_image()
    assert second.picture == "https://example.org/media/p2.jpg"


def test_a_sites_image_urls_do_not_stop_an_import(store, write_file):
    assert import_path(store, write_file("tweets.js", X_ARCHIVE)).summary.added == 2


def test_a_reddit_post_is_its_title_and_body(write_file):
    bodies = ["It broke", "[removed]", ""]
    records = to_json_lines(*({"title": "My hinge", "selftext": body} for body in bodies))
    table = "\n".join(["title,selftext", *(f"My hinge,{body}" for body in bodies)])
    for path in (write_file("a.jsonl", records), write_file("a.csv", table)):
        assert [post.text for post in read_file(path)] == [
            "My hinge\n\nIt broke",
            *["My hinge"] * 2,
        ]


def test_a_truncated_retweet_is_completed(write_file):
    original = {"user": {"screen_name": "ada"}, "extended_tweet": {"full_text": TEXTS[1]}}
    record = {"id_str": "1", "text": "RT @ada: I love…", "retweeted_status": original}
    assert read_file(write_file("a.jsonl", to_json_lines(record)))[0].text == f"RT @ada: {TEXTS[1]}"


def test_a_labelled_text_is_never_replaced_by_a_sites_other_text(write_file):
    record = {"id_str": "1", "text": "tea…", "extended_tweet": {"full_text": "x"}, "aspects": []}
    assert read_file(write_file("a.jsonl", to_json_lines(record)))[0].text == "tea…"


def test_an_ambiguous_nested_text_is_chosen_by_the_suggested_path(write_file):
    items = build_items(
        lambda text, n: {"answers": {"pros": text, "cons": "It is much too heavy"[n:]}}
    )
    path = write_file("a.json", json.dumps({"rows": items}))
    with pytest.raises(AmbiguousColumnError, match=r"--column text=answers\.pros") as raised:
        read_file(path)
    assert "answers.cons" in raised.value.header
    for column in ("answers.pros", "rows.answers.pros", "rows.0.answers.pros", "pros"):
        assert [post.text for post in read_file(path, columns={"text": column})] == TEXTS


def test_the_user_chooses_between_two_lists_of_texts(write_file):
    reply = {"posts": [{"text": TEXTS[0]}], "comments": [{"text": TEXTS[1]}]}
    path = write_file("a.json", json.dumps(reply))
    with pytest.raises(AmbiguousColumnError, match="several lists"):
        read_file(path)
    assert [post.text for post in read_file(path, columns={"text": "comments.text"})] == TEXTS[1:]
    assert "the list 'comments'" in read_warnings(path, columns={"text": "comments.text"})


def build_url(name):
    return f"https://example.org/v/{name}.jpg?size=large"


@pytest.mark.parametrize(
    "build_fields",
    [
        lambda n: {"displayUrl": build_url(f"own{n}"), "images": []},
        lambda n: {
            "photos": [{"image": build_url(f"own{n}")}],
            "user": {"avatar": build_url("place")},
        },
        lambda n: {"photo_id": f"own{n}", "rating": 5},
        lambda n: {"id": f"own{n}", "rating": 5},
        lambda n: {"imageUrl": build_url("place"), "attached": [build_url(f"own{n}")]},
    ],
)
def test_the_column_that_names_the_supplied_images_is_found(write_file, build_fields):
    paths = [
        write_file(f"given/{name}.jpg", make_image()) for name in ("own1", "own2", "place", "5")
    ]
    records = build_items(lambda text, number: {"text": text} | build_fields(number))
    posts = read_file(write_file("a.json", json.dumps(records)), image_directory=paths[0].parent)
    assert [post.picture for post in posts] == list(map(str, paths[:2]))


def test_a_review_never_gets_the_places_photo(write_file):
    directory = write_file("given/place.jpg", make_image()).parent
    rows = build_items(lambda text, number: f"r{number},p1,{build_url('place')},,{text}")
    path = write_file(
        "a.csv", "\n".join(["reviewId,placeId,imageUrl,reviewImageUrls/0,text", *rows])
    )
    assert [post.picture for post in read_file(path, image_directory=directory)] == [None, None]


def test_supplied_images_that_match_no_row_are_an_error(store, write_file):
    options = {"image_directory": write_file("given/a.jpg", make_image()).parent}
    path = write_file("a.csv", "text\nhi\n")
    with pytest.raises(UserError, match=r"No row names.*--column picture="):
        import_path(store, path, options)
    assert list_projects(store) == []
    assert import_path(store, path, options, allow_missing_images=True).summary.added == 1
