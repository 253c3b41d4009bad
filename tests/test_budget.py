"""The visitors' budget for disk space and model time, and the memory budget for decoding."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from aspectlens.annotations import images
from aspectlens.annotations.workflow.accounts import User
from aspectlens.ui.web import budget, files
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.budget import MEGABYTE, BudgetError, VisitorBudget
from tests.helpers import ROOT

MEMBER = Caller(User(1, "ana", "annotator"))


@pytest.fixture
def visitors(home, monkeypatch):
    monkeypatch.setattr(budget, "VISITOR_DISK_BYTES", 3 * MEGABYTE)
    monkeypatch.setattr(budget, "ALL_VISITORS_DISK_BYTES", 5 * MEGABYTE)
    monkeypatch.setattr(budget, "MIN_FREE_DISK_BYTES", 0)
    shared_budget = VisitorBudget(calls_per_minute=10, model_slot_count=2)
    return [Caller(address=f"203.0.113.{index}", budget=shared_budget) for index in range(3)]


def write_megabyte(caller):
    with files.allocate_directory(caller, "posts", MEGABYTE) as directory:
        (directory / "posts.csv").write_bytes(bytes(MEGABYTE))
    return directory


def test_disk_space_is_limited_for_each_visitor_and_for_all(visitors, home):
    first, second, third = visitors
    for visitor in (first, first, second, second):
        write_megabyte(visitor)
    with pytest.raises(BudgetError, match="may keep 3 MB"):
        write_megabyte(first)
    with pytest.raises(BudgetError, match="no disk space left for visitors"):
        write_megabyte(third)
    assert len(list(home.glob("tmp/posts/*"))) == 4
    assert write_megabyte(MEMBER).exists()

    files.delete_expired_files(max_age=0)
    first.budget.refresh_disk_usage()
    assert write_megabyte(third).exists()


def test_a_reservation_counts_while_it_is_open_and_is_released_by_an_error(visitors):
    visitor = visitors[0]
    with pytest.raises(KeyError), files.allocate_directory(visitor, "posts", 3 * MEGABYTE) as path:
        with pytest.raises(BudgetError):
            write_megabyte(visitor)
        raise KeyError
    assert not path.exists()
    assert write_megabyte(visitor).exists()


def test_downloads_count_and_a_full_disk_refuses_visitors(visitors, monkeypatch):
    files.create_download(visitors[0], "report.html").path.write_bytes(bytes(3 * MEGABYTE))
    with pytest.raises(BudgetError, match="may keep 3 MB"):
        files.create_download(visitors[0], "report.html")
    monkeypatch.setattr(budget, "MIN_FREE_DISK_BYTES", 2**60)
    with pytest.raises(BudgetError, match="no disk space left"):
        write_megabyte(visitors[1])


def test_model_time_is_charged_by_length_and_a_refusal_is_free(visitors):
    charge = visitors[0].budget.charge_characters
    charge("first", 9_000)
    with pytest.raises(BudgetError, match="10,000 characters in 5 minutes"):
        charge("first", 2_000)
    charge("first", 1_000)
    charge("second", 10_000)


def test_a_large_image_waits_for_memory_and_a_small_one_does_not(tmp_path):
    large_path, small_path = tmp_path / "large.png", tmp_path / "small.png"
    Image.new("1", (9000, 9000)).save(large_path)
    Image.new("RGB", (100, 100)).save(small_path)

    def read_width(path):
        with images.open_image(path) as image:
            return image.width

    with ThreadPoolExecutor() as pool, ExitStack() as open_images:
        for _ in range(images.MAX_CONCURRENT_PIXELS // 9000**2):
            open_images.enter_context(images.open_image(large_path))
        blocked = pool.submit(read_width, large_path)
        assert pool.submit(read_width, small_path).result() == 100
        with pytest.raises(TimeoutError):
            blocked.result(timeout=0.2)
    assert blocked.result() == 9000


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "I;16"])
def test_decoding_in_strips_matches_decoding_whole(mode, tmp_path, monkeypatch):
    path = tmp_path / "gradient.png"
    gradient = Image.radial_gradient("L").resize((1001, 703))
    if mode == "I;16":
        image = Image.fromarray(np.asarray(gradient).astype(np.uint16) * 256)
    else:
        image = gradient.convert(mode)
    if mode == "RGBA":
        image.putalpha(gradient)
    image.save(path)
    expected = np.asarray(images.load_image(path, 200), float)
    monkeypatch.setattr(images, "STRIP_THRESHOLD_PIXELS", 0)
    monkeypatch.setattr(images, "STRIP_PIXELS", 50_000)
    actual = np.asarray(images.load_image(path, 200), float)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).mean() < 1.5


def test_the_image_loader_changes_no_global_state(tmp_path):
    source = """
import sys, warnings, pillow_heif
from PIL import Image
pillow_heif.from_pillow(Image.new("RGB", (64, 64))).save(sys.argv[1])
Image.init()
get_state = lambda: (Image.MAX_IMAGE_PIXELS, dict(Image.OPEN), list(warnings.filters))
before = get_state()
from aspectlens.annotations.images import load_image
assert load_image(sys.argv[1]).size == (64, 64)
assert get_state() == before
"""
    subprocess.run([sys.executable, "-c", source, tmp_path / "a.heic"], cwd=ROOT, check=True)
