"""The whole loop, with the shipped checkpoint in a real browser."""

import json

from playwright.sync_api import expect

from aspectlens.ui.examples import EXAMPLES
from tests.editor.editor_page import EditorPage
from tests.helpers import open_tab

TEXT = "The cheetah was magnificent on our trip"


def test_analyse_correct_restart_export_train_predict(page, start_server, home, tmp_path):
    server = start_server(home)
    open_tab(page, server, "analyse")
    page.locator("#analyse-text textarea").fill(TEXT)
    page.locator("#analyse-picture input[type=file]").set_input_files(EXAMPLES[0].picture)
    result = page.locator("#analyse-result[aria-busy=false]")
    expect(result.locator(".al-text")).to_have_text(TEXT)
    expect(result.locator("mark", has_text="cheetah")).to_have_attribute(
        "data-polarity", "positive"
    )
    expect(result.locator("canvas[data-painted]")).to_be_attached()

    page.get_by_role("button", name="Correct this").click()
    editor = EditorPage(page, server, "corrections")
    editor.expect_text(TEXT)
    editor.mark_span(4, 11, "1")
    editor.press("Enter")
    assert (4, 11, "negative") in editor.get_stored_labels()[0]

    server.kill()
    server.start()
    export_path, model = tmp_path / "export" / "labels.jsonl", tmp_path / "mine"
    server.run_cli("export", "--project", "corrections", "--out", export_path)
    record = json.loads(export_path.read_text())
    assert (export_path.parent / record["picture"]).is_file()
    assert "confidence" not in record["aspects"][0]
    server.stop()

    server.env["ASPECTLENS_INT8"] = "off"  # An export takes longer than it would save.
    server.run_cli("train", export_path, "--out", model)
    prediction = json.loads(server.run_cli("predict", export_path, "--model", model))
    assert prediction["model"] == "mine"
    assert (prediction["aspects"][0]["text"], prediction["aspects"][0]["polarity"]) == (
        "cheetah",
        "negative",
    )
