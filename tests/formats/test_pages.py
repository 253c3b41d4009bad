"""The Data page in a real browser."""

from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from aspectlens.annotations.db.ingest import import_posts
from tests.formats.helpers import get_terms, make_image, make_post, read_file
from tests.helpers import WITHOUT_MODEL, open_tab

MARKUP = "<i>cheap</i> &amp; ${2*3} {{y}} crème"


@pytest.fixture
def server(start_server, tmp_path):
    return start_server(tmp_path / "home", env=WITHOUT_MODEL)


def test_an_ambiguous_file_is_imported_and_exported_across_a_restart(
    page, server, write_file, tmp_path
):
    import_posts(server.store, "another", [make_post("tea")])
    outside = write_file("outside/secret.jpg", make_image("blue"))
    rows = [f'"{MARKUP}";crème;2;my photo (1).jpg', f"cold soup;soup;0;{outside}", "tea;jam;0;"]
    table = "\r\n".join(["Umfrage", "Kommentar;aspect;label;image", *rows]).encode("cp1252")
    open_tab(page, server, "data")
    paths = [write_file("a.csv", table), write_file("my photo (1).jpg", make_image())]
    page.locator("#import-files input[type=file]").first.set_input_files(paths)
    view = page.locator("#import-view")
    expect(view.get_by_role("alert")).to_contain_text("“Encoding”")
    expect(view.get_by_role("button", name="Import")).to_be_disabled()
    view.get_by_label("Encoding").select_option("cp1252")
    view.get_by_label("Text", exact=True).select_option("Kommentar")
    view.get_by_label("“2” is").select_option("positive")
    view.get_by_label("“0” is").select_option("negative")
    expect(view.get_by_role("status")).to_have_text("2 posts and 1 bad row")
    expect(view.locator(".al-text").first).to_have_text(MARKUP)
    expect(view.locator("img")).to_have_count(1)

    page.locator("#import-project").get_by_role("textbox").fill("from a sheet")
    view.get_by_role("button", name="Import").click()
    expect(view.get_by_role("alert")).to_contain_text("Nothing was imported")
    view.get_by_label("Skip bad rows").check()
    view.get_by_role("button", name="Import").click()
    expect(view.get_by_role("status")).to_contain_text("2 added")
    expect(view).to_contain_text("line 5")
    project = page.locator("#data-project input")
    expect(project).to_have_value("from a sheet")

    view.get_by_role("button", name="Go to Annotate").click()
    expect(page.locator("#page-annotate").get_by_label("Project")).to_have_value("from a sheet")
    open_tab(page, server, "data")
    expect(project).to_have_value("from a sheet")

    page.get_by_role("tab", name="Export").click()
    server.stop()
    server.start()
    page.locator("#export-run").click()
    link = page.locator("#export-view a")
    with page.expect_download() as download:
        link.click()
    download.value.save_as(tmp_path / "export.zip")
    with ZipFile(tmp_path / "export.zip") as archive:
        assert archive.namelist() == ["README.md", "pictures/my photo (1).jpg", "posts.jsonl"]
    exported = list(map(get_terms, read_file(tmp_path / "export.zip")))
    assert exported == [[("crème", "positive")], [("soup", "negative")]]

    page.get_by_label("Every response").check()
    expect(link).to_have_count(0)
    page.locator("#export-format input").click()
    page.get_by_role("option", name="CoNLL").click()
    page.locator("#export-run").click()
    expect(page.locator("#export-view").get_by_role("alert")).to_contain_text("no columns for")
