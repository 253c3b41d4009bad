from playwright.sync_api import expect

from aspectlens.annotations.db import runs
from aspectlens.annotations.db.projects import get_project
from aspectlens.services.retraining.launch import get_run_directory
from aspectlens.services.retraining.library import get_models_directory
from tests.helpers import open_tab, wait_until
from tests.retraining.conftest import create_project, make_reviews

PROJECT = "Café <b>models</b>"
WORKER_TIMEOUT_MS = 300_000  # The worker has a low priority, so other tests delay it.


def test_cancel_retrain_promote_roll_back_download_load_and_delete(
    page, server, baseline_model, tmp_path
):
    create_project(server.store, PROJECT, baseline_model, make_reviews(300, 20, 25))
    open_tab(page, server, "models")
    view = page.locator("#models")
    view.get_by_label("Project").select_option(PROJECT)
    expect(view).to_contain_text("300 train, 20 dev, 25 test")

    view.get_by_role("button", name="Retrain").click()
    run = wait_until(lambda: runs.get_latest_run(server.store, PROJECT))
    wait_until(get_run_directory(server.store, run.id).exists)
    expect(view.get_by_role("button", name="Retrain")).to_be_disabled()
    view.get_by_role("button", name="Cancel").click()
    expect(view).to_contain_text("was cancelled")
    wait_until(lambda: not get_run_directory(server.store, run.id).exists())

    view.get_by_role("button", name="Retrain").click()
    expect(view.locator(".md-live")).to_contain_text("Training loss", timeout=WORKER_TIMEOUT_MS)
    expect(view.locator(".md-verdict")).to_contain_text("is better.", timeout=WORKER_TIMEOUT_MS)
    expect(view.locator(".md-matrix")).to_have_count(2)
    expect(view.locator(".md-curve .md-dot")).to_have_count(2)
    view.get_by_text("posts fixed").click()
    expect(view.locator("[data-kind=fixed] mark").first).to_be_visible()

    name = runs.get_latest_run(server.store, PROJECT).model
    expect(view.locator("[data-metric=pair_f1]")).to_contain_text(" to +")
    view.locator(".md-run").get_by_role("button", name="Promote").click()
    expect(view.locator(".md-current")).to_have_text(name)
    with page.expect_event("dialog") as dialog_event:
        page.once("dialog", lambda dialog: dialog.dismiss())
        view.locator("[data-name=baseline]").get_by_role("button", name="Promote").click()
    assert "scores worse" in dialog_event.value.message
    assert get_project(server.store, PROJECT).model == name
    view.get_by_role("button", name="Roll back to baseline").click()
    expect(view.locator(".md-current")).to_have_text("baseline")

    row = view.locator(f"[data-name={name}]")
    row.get_by_role("button", name="Report").click()
    expect(row.locator(".md-verdict")).to_contain_text("is better.")

    with page.expect_download() as download:
        row.get_by_role("button", name="Download").click()
    download.value.save_as(packed := tmp_path / "from-a-colleague.zip")
    (get_models_directory(server.store) / name).rename(tmp_path / name)
    page.get_by_text("Load a model").click()
    page.locator("#models-load input[type=file]").set_input_files(packed)
    expect(view.locator("[data-name=from-a-colleague]")).to_be_visible()

    page.once("dialog", lambda dialog: dialog.accept())
    view.locator("[data-name=from-a-colleague]").get_by_role("button", name="Delete").click()
    expect(view.locator("[data-name=from-a-colleague]")).to_have_count(0)
    assert not (get_models_directory(server.store) / "from-a-colleague").exists()

    open_tab(page, server, "models")
    expect(view.get_by_label("Project")).to_have_value(PROJECT)
