"""The HTML report and the workbook."""

import pytest
from openpyxl import load_workbook
from PIL import Image
from playwright.sync_api import expect
from typer.testing import CliRunner

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import write_posts
from aspectlens.annotations.schema import Attention
from aspectlens.services.categories.definitions import load_categories
from aspectlens.services.collection.report import write_report
from aspectlens.ui.cli.report import commands
from tests.collection.helpers import (
    HOTEL_CATEGORIES,
    MARKUP,
    get_counts,
    make_hotel_posts,
    summarize,
)


@pytest.fixture
def summary(analyse):
    return summarize(analyse(make_hotel_posts(), HOTEL_CATEGORIES, date_column="day"))


def test_the_html_report_opens_offline_with_the_pages_numbers_and_inert_text(
    page, summary, tmp_path
):
    posts = make_hotel_posts()
    Image.new("RGB", (60, 40), "grey").save(tmp_path / "a.png")
    for post in posts:
        post.model, post.picture = "someone/not-installed", str(tmp_path / "a.png")
        post.aspects[0].attention = Attention(grid=[[0, 1], [0, 0]], in_picture=0.9)
    path = write_report(
        posts, tmp_path / "r.html", categories=load_categories(HOTEL_CATEGORIES), title=MARKUP
    )
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(path.as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#findings li")).to_have_text([item.text for item in summary.key_findings])
    figure_count = sum(len(section.figures) for section in summary.sections.values())
    expect(page.locator(".js-plotly-plot")).to_have_count(figure_count)
    expect(page.locator("#comparison .ytick").first).to_contain_text(MARKUP[:20])
    expect(page.locator("blockquote figcaption").first).to_contain_text("Where the model looked")
    assert page.evaluate("window.injected") is None
    assert [url for url in urls if not url.startswith("data:")] == [path.as_uri()]


def test_the_command_writes_a_workbook_with_the_pages_numbers_and_no_formula(summary, tmp_path):
    write_posts(make_hotel_posts(), tmp_path / "predictions.jsonl")
    (tmp_path / "categories.txt").write_text("\n".join(HOTEL_CATEGORIES))
    arguments = [tmp_path / "predictions.jsonl", "--out", tmp_path / "r.xlsx", "--by", "hotel"]
    arguments += ["--categories", tmp_path / "categories.txt"]
    CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    workbook = load_workbook(tmp_path / "r.xlsx")
    for title, key in {"Categories": "category", "Groups": "comparison", "Trend": "trend"}.items():
        rows = list(workbook[title].values)[1:]
        assert {row[0]: list(row[2::4]) for row in rows} == get_counts(summary, key)
    assert {cell.data_type for sheet in workbook for row in sheet for cell in row} == {"s", "n"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("r.pdf", {}, "ends in .html or .xlsx"),
        ("missing/r.html", {}, "does not exist"),
        ("r.html", {"by": "airline"}, "their columns are: hotel, day, stars"),
    ],
)
def test_an_invalid_request_is_refused_before_prediction(tmp_path, name, options, message):
    with pytest.raises(UserError, match=message):
        write_report(make_hotel_posts(5), tmp_path / name, model="no-such-model", **options)
    assert not list(tmp_path.iterdir())
