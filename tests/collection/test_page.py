"""The Collection page in a real browser."""

from PIL import Image
from playwright.sync_api import expect

from aspectlens.annotations.formats import read_posts
from tests.collection.helpers import MARKUP, make_hotel_posts, store_analysis
from tests.helpers import create_http_client, open_tab


def upload(page, *paths):
    page.locator("#collection-files input[type=file]").first.set_input_files(paths)


def store_job(server, token, posts, **status):
    directory = server.home / "tmp" / "posts" / token[:32] / token[32:]
    directory.mkdir(parents=True)
    return store_analysis(directory, posts, **status)


def test_a_file_is_analysed_with_typed_categories_and_survives_a_reload(page, server, tmp_path):
    rows = [
        "tweet,created_at,image",
        "The pizza was superb tonight,2024-03-01,a.jpg",
        "RT @ada: The pizza was superb tonight,2024-03-01,a.jpg",
        "The waiter was very rude,2024-03-03,",
    ]
    (tmp_path / "dinner.csv").write_text("\n".join(rows))
    Image.new("RGB", (64, 48), "red").save(tmp_path / "a.jpg")
    open_tab(page, server, "collection")
    categories = page.locator("#collection-categories textarea")
    categories.fill("food\nstaff")
    page.wait_for_function("localStorage.getItem('aspectlens.draft.collection/categories')")
    page.reload()
    expect(categories).to_have_value("food\nstaff")
    upload(page, tmp_path / "dinner.csv", tmp_path / "a.jpg")
    view = page.locator("#collection-view")
    expect(view.get_by_label("Model")).to_contain_text("lens: about")
    view.get_by_role("button", name="Analyse").click()
    results = page.locator("#collection-results")
    expect(results).to_contain_text("dinner.csv")
    page.reload()
    expect(results).to_contain_text("Counting 2 posts")
    results.get_by_label("Count", exact=True).select_option("all")
    expect(results).to_contain_text("Counting 3 posts")
    results.get_by_role("button", name="The most praised category is “food”").click()
    expect(results.locator(".co-posts article")).to_have_count(2)
    expect(results.locator(".co-posts figcaption").first).to_contain_text("pizza")
    expect(results.locator(".co-cells").first).to_contain_text("2024-03-01")
    page.keyboard.press("Escape")

    results.get_by_label("Other downloads").select_option("jsonl")
    with page.expect_download() as download:
        results.get_by_role("button", name="Download", exact=True).click()
    categories = [post.aspects[0].category for post in read_posts(download.value.path())]
    assert categories == ["food", "food", "staff"]
    results.get_by_label("To the project").fill("least confident")
    results.get_by_role("button", name="Send for labelling").click()
    expect(results).to_contain_text("2 posts were added")


def test_a_visitor_can_start_the_sample_and_cancel_it(page, server):
    open_tab(page, server, "collection", as_visitor=True)
    page.locator("#collection-sample").click()
    page.get_by_role("button", name="Cancel").click()
    results = page.locator("#collection-results")
    expect(results).to_contain_text("written by a language model")
    expect(results.get_by_role("button", name="Save analysis")).to_have_count(0)
    page.get_by_role("button", name="Analyse another file").click()
    expect(page.locator("#collection-files")).to_be_visible()


def test_an_analysis_is_explored_saved_and_reopened_after_a_restart(page, start_server, tmp_path):
    server = start_server(tmp_path / "home", env={"ASPECTLENS_INT8": "off"})
    token = "ab" * 32
    store_job(server, token, make_hotel_posts(), date_column="day", is_visitor=True)
    open_tab(page, server, "collection")
    script = (
        "async (token) => (await import('/ui/collection/storage.js')).saveOpenAnalysis({token})"
    )
    page.evaluate(script, token)
    page.reload()
    results = page.locator("#collection-results")
    results.get_by_text("Edit the categories").click()
    results.get_by_label("Name of wifi").fill("Internet")
    page.keyboard.press("Enter")
    expect(results.locator("[data-section=findings]")).to_contain_text(
        f"“Internet” is higher for “{MARKUP}”"
    )
    results.locator("[data-section=comparison] .heatmap-label").first.click(force=True)
    expect(results.locator(".co-dialog h3")).to_contain_text(f"Negative · hotel: {MARKUP}")
    page.keyboard.press("Escape")
    results.get_by_label("Filter by").select_option("hotel")
    results.get_by_label("Value", exact=True).select_option("Bay")
    expect(results).to_contain_text("where hotel is Bay")
    findings = results.locator("[data-section=findings] li").all_text_contents()
    assert page.evaluate("window.injected") is None

    server.kill()
    server.start()
    page.reload()
    results.get_by_label("Name", exact=True).fill("Bay in spring")
    results.get_by_role("button", name="Save analysis").click()
    expect(results.locator("h2")).to_have_text("Bay in spring")
    results.get_by_role("button", name="Analyse another file").click()
    results.get_by_label("Open Bay in spring").click()
    expect(results.locator("[data-section=findings] li")).to_have_text(findings)
    with page.expect_download() as download:
        results.get_by_role("button", name="Download report").click()
    assert findings[0] in download.value.path().read_text()


def test_a_members_analysis_is_closed_to_others(server):
    job = store_job(server, "cd" * 32, make_hotel_posts(1), owner="someone else")
    for is_visitor in (False, True):
        job.save_status(job.load_status().model_copy(update={"is_visitor": is_visitor}))
        with create_http_client(server) as client:
            payload = {"data": [{"token": "cd" * 32}]}
            response = client.post("/gradio_api/run/collection_get_status", json=payload)
        assert ("posts.csv" in response.text) == is_visitor
