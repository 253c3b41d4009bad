"""Staging an upload: its directory, owner and disk budget, and its preview."""

from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from aspectlens.annotations.errors import UserError
from aspectlens.ui.pages.uploads import (
    Preview,
    fill_preview,
    receive_upload,
    require_upload,
    stage_upload,
)
from aspectlens.ui.web import budget
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import allocate_upload_directory, get_temp_directory
from tests.formats.helpers import to_json_lines


@pytest.fixture
def visitors(home):
    shared = budget.VisitorBudget(calls_per_minute=100, model_slot_count=1)
    return [Caller(address=name, visitor_cookie=name, budget=shared) for name in "ab"]


def upload_file(caller, name, content=""):
    with allocate_upload_directory(caller, 0) as directory:
        (directory / name).write_text(content)
    return directory / name


def build_preview(upload, choices=None):
    preview = Preview("Import", choices or {})
    fill_preview(upload, preview, with_labels=True)
    return preview


def get_field(preview, key):
    return next(field for field in preview.fields if field.key == key)


def test_only_the_callers_own_upload_is_staged_and_only_in_its_directory(visitors, write_file):
    owner, other = visitors
    path = upload_file(owner, "a.csv", "text\nhi\n")
    for caller, refused_path in ((owner, write_file("secret.csv", "text\nhi\n")), (other, path)):
        with pytest.raises(UserError, match="expired or is someone else's"):
            stage_upload([(str(refused_path), "a.csv")], caller)
    upload = stage_upload([(str(path), "../../b.csv")], owner)
    assert [path.name for path in upload.directory.iterdir()] == ["b.csv"]
    assert upload.open_reader({"file": str(path)}).path == upload.directory / "b.csv"
    assert require_upload(upload, owner) is upload
    with pytest.raises(UserError, match="someone else's"):
        require_upload(upload, other)


def test_staging_a_zip_repeatedly_stays_within_the_visitors_disk_budget(visitors, monkeypatch):
    monkeypatch.setattr(budget, "VISITOR_DISK_BYTES", 2_500_000)
    caller = visitors[0]
    path = upload_file(caller, "a.zip")
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("posts.csv", "text\nhi\n")
        archive.writestr("padding.bin", bytes(10**6))
    files, upload = [(str(path), "a.zip")], None
    for _ in range(4):  # Each replaces the one before it.
        upload, preview = receive_upload(files, build_preview, caller, upload)
        assert preview["ready"]
    previews = [receive_upload(files, build_preview, caller)[1] for _ in range(3)]
    assert [preview["ready"] for preview in previews] == [True, False, False]
    assert "Visitors may keep" in previews[-1]["error"]
    assert len(list(get_temp_directory("posts").iterdir())) == 2


def test_another_sheet_can_be_chosen_when_one_reads_well(visitors):
    path, book = upload_file(visitors[0], "a.xlsx"), Workbook()
    for sheet, header in ((book.active, "text"), (book.create_sheet("June"), "Antwort")):
        sheet.append([header])
        sheet.append([f"from {sheet.title}"])
    book.save(path)
    upload = stage_upload([(str(path), "a.xlsx")], visitors[0])
    assert "June" in get_field(build_preview(upload), "sheet").options
    preview = build_preview(upload, {"sheet": "June", "column:text": "Antwort"})
    assert preview.posts[0]["text"] == "from June"


def test_a_preview_offers_dotted_paths_and_names_controls_instead_of_flags(visitors):
    record = {"answers": {"pros": "ok", "cons": "no"}, "split": "holdout"}
    path = upload_file(visitors[0], "a.jsonl", to_json_lines(record))
    upload = stage_upload([(str(path), "a.jsonl")], visitors[0])
    field = get_field(build_preview(upload), "column:text")
    assert field.is_required
    assert "answers.cons" in field.options
    (issue,) = build_preview(upload, {"column:text": "answers.cons"}).issues
    assert issue.endswith("leave the column out with “Columns”.")
