"""Totals, categories, comparisons, trends and quotes of an analysis."""

import random

import numpy as np
import pytest
from scipy.stats import binomtest, hypergeom

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import NOT_ENGLISH, Post
from aspectlens.services.categories.taxonomy import CategoryEdit
from aspectlens.services.collection.agreement import map_rating_polarities
from aspectlens.services.collection.analysis import rank_post_ids
from aspectlens.services.collection.columns import encode_column
from aspectlens.services.collection.dates import find_date_columns, parse_date
from aspectlens.services.collection.query import Filter, Query, Selection
from aspectlens.services.collection.statistics import bound_tail, compute_interval, find_significant
from tests.collection.helpers import (
    HOTEL_CATEGORIES,
    MARKUP,
    get_counts,
    make_hotel_posts,
    make_post,
    summarize,
)


@pytest.fixture
def hotels(analyse):
    return analyse(make_hotel_posts(), HOTEL_CATEGORIES, date_column="day")


def test_overall_polarity_follows_the_findings_and_entities_are_counted_apart(analyse):
    posts = [
        make_post("Great speakers", ("speakers", "positive")),
        make_post("Bad Speaker, bad speaker", ("Speaker", "negative"), ("speaker", "negative")),
        make_post("Good speakers, bad case", ("speakers", "positive"), ("case", "negative")),
        make_post("Sony, never again", ("Sony", "neutral", None, "entity"), implicit="never again"),
        make_post("Is #sony open?", ("#sony", "neutral", None, "entity")),
        make_post("O som é mau", ("som", "negative"), warning=NOT_ENGLISH),
        Post(text="", error="line 7: The text is empty."),
    ]
    summary = summarize(analyse(posts))
    assert [share.count for share in summary.totals.rows[0].shares] == [2, 1, 1, 1]
    assert get_counts(summary, "term") == {"speakers": [1, 0, 2], "case": [1, 0, 0]}
    assert get_counts(summary, "entity") == {"Sony": [0, 2, 0]}
    assert summary.scope_notes == [
        "Counting 5 posts.",
        "Left out as not in English: 1.",
        "Left out as unreadable: 1.",
    ]


def test_only_retweets_and_duplicate_rows_are_merged(analyse):
    praise = [make_post("Great food", ("food", "positive"), day=f"day {n}") for n in range(50)]
    retweets = [
        make_post(f"RT @ada: {text}", ("food", polarity), day=f"day {n}")
        for n in range(3)
        for text, polarity in (("Great food", "positive"), ("Cold food", "negative"))
    ]
    job = analyse([*retweets, *praise, praise[0]])
    assert get_counts(summarize(job), "term") == {"food": [1, 0, 50]}
    assert get_counts(summarize(job, unique=False), "term") == {"food": [3, 0, 54]}


@pytest.mark.parametrize("posts", [[make_post("Hello")], [Post(text="", error="Empty.")]])
def test_a_collection_without_findings_has_only_totals(analyse, posts):
    summary = summarize(analyse(posts))
    assert (summary.sections, summary.quote_groups) == ({}, [])


def test_a_proposal_joins_related_terms_and_is_named_after_them(analyse):
    terms = ["bag"] * 4 + ["luggage"] * 2 + ["suitcase", "wifi", "wifi", "internet"]
    posts = [
        make_post(f"Bad {term}", (term, "negative"), id=str(n)) for n, term in enumerate(terms)
    ]
    expected = {"bag / luggage": [7, 0, 0], "wifi / internet": [3, 0, 0]}
    assert get_counts(summarize(analyse(posts)), "category") == expected


def test_a_models_trained_categories_are_used_unless_a_list_is_given(analyse):
    post = make_post("Bad wifi, bad bed", ("wifi", "negative"), ("bed", "negative"))
    post.aspects[0].category = "IT"
    assert list(get_counts(summarize(analyse([post])), "category")) == ["IT", "No category"]
    assert list(get_counts(summarize(analyse([post], HOTEL_CATEGORIES)), "category")) == [
        "internet",
        "sleep",
    ]


def test_edits_move_the_counts_with_them(hotels):
    def edit(action, source="", target=""):
        hotels.edit_taxonomy(CategoryEdit(action=action, source=source, target=target))
        return get_counts(summarize(hotels), "category")

    before = get_counts(summarize(hotels), "category")
    assert edit("rename", "internet", "zebra")["zebra"] == before["internet"]
    merged = np.add(before["food"], before["sleep"]).tolist()
    assert edit("merge", "sleep", "food")["food"] == merged
    assert edit("move", "bed", "")["No category"] == before["sleep"]
    assert "people" not in edit("hide", "people")
    assert "staff" not in get_counts(summarize(hotels), "term")
    assert edit("show", "people")["people"] == before["people"]
    edit("add", target="furniture")
    assert edit("move", "bed", "furniture")["furniture"] == before["sleep"]
    with pytest.raises(UserError, match="exists"):
        edit("rename", "zebra", "FOOD")


def test_planted_differences_and_changes_are_stated(hotels):
    summary = summarize(hotels)
    assert (summary.by, summary.rating_column, summary.period) == ("hotel", "stars", "month")
    difference = summary.sections["comparison"].statements[0].text
    assert difference.startswith(f"Criticism of “internet” is higher for “{MARKUP}”")
    changes = [statement.text for statement in summary.sections["trend"].statements]
    assert any(
        text.startswith("Criticism of “food” rose") and "Apr 2024" in text for text in changes
    )
    assert not any("sleep" in text or "people" in text for text in changes)
    assert "on 100%" in summary.sections["agreement"].statements[0].text


def test_shuffled_columns_and_dates_give_no_finding(analyse):
    posts, generator = make_hotel_posts(), random.Random(1)
    for source, name in [("day", "day"), *(("hotel", f"shuffled {n}") for n in range(20))]:
        values = generator.sample([getattr(post, source) for post in posts], len(posts))
        for post, value in zip(posts, values, strict=True):
            setattr(post, name, value)
    job = analyse(posts, HOTEL_CATEGORIES, date_column="day")
    for n in range(20):
        sections = summarize(job, by=f"shuffled {n}").sections
        statements = sections["comparison"].statements + sections["trend"].statements
        assert [statement.selection for statement in statements] == [None, None]


def test_every_number_opens_exactly_its_posts(hotels):
    query = Query(
        filters=[Filter(column="hotel", values=["Bay", MARKUP])],
        first_date="2024-02-10",
        trend_category="food",
    )
    scope = hotels.build_scope(query)
    summary = hotels.summarize(scope)
    expected = sum(post.hotel != "Park" and post.day >= "2024-02-10" for post in make_hotel_posts())
    assert summary.totals.rows[0].post_count == expected
    tables = [
        summary.totals,
        *(table for item in summary.sections.values() for table in item.tables),
    ]
    assert len(tables) == 8
    for row in (row for table in tables for row in table.rows):
        assert len(rank_post_ids(scope, row.selection)) == row.post_count
        for share in row.shares:
            assert len(rank_post_ids(scope, share.selection)) == share.count


def test_quotes_are_distinct_texts_of_their_category(hotels):
    scope = hotels.build_scope(Query())
    groups = hotels.summarize(scope).quote_groups
    post_ids = [quote.post_id for group in groups for quote in group.quotes]
    assert (
        len({post.text for post in hotels.dataset.results.iter_posts(post_ids)})
        == len(post_ids)
        > 6
    )
    for group in groups:
        assert {quote.post_id for quote in group.quotes} <= set(
            rank_post_ids(scope, group.share.selection)
        )


def test_intervals_match_scipy_and_a_lone_borderline_difference_is_not_significant():
    for count, total in ((0, 7), (3, 10), (999, 1000), (5, 5)):
        expected = binomtest(count, total).proportion_ci(method="wilson")
        assert compute_interval(count, total) == pytest.approx(tuple(expected), abs=1e-6)
    assert find_significant([66], 100, 110, 200)[0] > 0
    assert not find_significant([66] + [55] * 50, 100, 110, 200).any()


@pytest.mark.parametrize(
    ("count", "size", "total_count", "total_size"),
    [(1, 1, 2, 100), (9, 20, 12, 80), (0, 50, 30, 200), (2150, 20_000, 10_000, 100_000)],
)
def test_the_tail_bound_is_just_above_the_exact_tail(count, size, total_count, total_size):
    exact = hypergeom(total_size, total_count, size)
    direction = np.sign(count - exact.mean())
    expected = exact.sf(count - 1) if direction > 0 else exact.cdf(count)
    assert 0.9999 < bound_tail(count, direction, size, total_count, total_size) / expected < 1.15


def test_column_values_are_grouped_by_case_and_many_numbers_by_range():
    column = encode_column("city", [(0, "Paris"), (1, "paris"), (3, "Paris")], 4)
    assert [column.labels[code] for code in column.codes] == ["Paris", "Paris", "(blank)", "Paris"]
    numbers = [(n, str(n)) for n in range(100)]
    assert encode_column("likes", numbers, 100).labels[:2] == ["0 to 19", "20 to 39"]
    assert len(encode_column("store_id", numbers, 100).labels) == 101


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("1|2|3|4|5", "neg neg neu pos pos"),
        ("3|4|5", "neu pos pos"),
        ("1.0 out of 5 stars|5.0 out of 5 stars", "neg pos"),
        ("1|4|5|7|10", "neg neg neu pos pos"),
        ("-1|0|1", "neg neu pos"),
        ("0|1", "neg pos"),
        ("Neutral|Positive", "neu pos"),
    ],
)
def test_a_rating_scale_is_read_as_polarities(labels, expected):
    polarities = map_rating_polarities(labels.split("|")).values()
    assert " ".join(polarity[:3] for polarity in polarities) == expected


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-14",
        "2024-03-14T23:30:00Z",
        "2024/03/14 09:00",
        "Thu Mar 14 09:00:00 +0000 2024",
        "14 March 2024",
        "March 14, 2024",
        "14.03.2024",
        "3/14/24 9:00 PM",
        "03 14, 2024",
        1710406800,
        "1710406800000",
        45365,
        "45365.5",
    ],
)
def test_a_date_is_parsed_as_people_and_programs_write_it(value):
    assert {str(day) for day in parse_date(value) if day} == {"2024-03-14"}


def test_numbers_and_times_of_day_are_not_dates():
    row = {"likes": "12", "year": "2024", "time": "10:30", "code": 1710406800, "price": 45365.5}
    dates = {"user_created_at": "2019-01-01", "posted": "2024-03-14"}
    assert find_date_columns([row | dates]) == ["posted", "user_created_at"]


def test_ambiguous_dates_give_no_trend_until_the_user_or_one_date_decides(analyse):
    def analyse_days(*days):
        posts = [make_post("Good tea", ("tea", "positive"), day=day) for day in days]
        return analyse(posts, date_column="day")

    job = analyse_days("01/02/2024", "03/02/2024", "soon")
    assert summarize(job).sections["trend"].tables == []
    summary = summarize(job, date_order="day_first")
    assert get_counts(summary, "trend") == {"1 Feb 2024": [0, 1], "3 Feb 2024": [0, 1]}
    assert "no readable date: 1 post" in summary.sections["trend"].note
    decided = summarize(analyse_days("01/02/2024", "12/25/2024"), period="month")
    assert list(get_counts(decided, "trend")) == ["Jan 2024", "Dec 2024"]


def test_an_unknown_selection_has_no_posts(hotels):
    assert rank_post_ids(hotels.build_scope(Query()), Selection(kind="term", key="pool")) == []
