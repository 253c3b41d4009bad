"""Runs, records and promotion. Jobs run in this process unless the worker is under test."""

import json
import os
import shutil
import signal
from dataclasses import replace
from zipfile import ZipFile

import pytest
from PIL import Image
from safetensors.torch import load_file
from typer.testing import CliRunner

from aspectlens.annotations.db import runs
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import get_project, update_project
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import CategoryDefinition, Post
from aspectlens.annotations.workflow.deletion import erase_post
from aspectlens.annotations.workflow.review import find_posts
from aspectlens.services.model_store import find_model, list_models
from aspectlens.services.retraining import launch, library, promotion
from aspectlens.services.retraining.job import RetrainingJob
from aspectlens.services.retraining.library import get_models_directory
from aspectlens.services.retraining.overview import build_project_overview, describe_report
from aspectlens.services.training.settings import TrainSettings
from aspectlens.ui.cli.main import app
from tests.helpers import wait_until
from tests.retraining.conftest import FAST_SETTINGS, create_project, make_reviews


def run_job(store, name, settings=FAST_SETTINGS):
    run_id = runs.add_run(store, "cafe", name, settings=settings and settings.to_record())
    RetrainingJob(store, runs.get_run(store, run_id)).execute()
    return runs.get_run(store, run_id)


def test_two_rounds_are_recorded_compared_promoted_and_rolled_back(store, baseline_model, tmp_path):
    posts = make_reviews(80, 20, 25)
    Image.new("RGB", (60, 40), "red").save(image_path := tmp_path / "red.png")
    posts[0].picture, posts[0].aspects[0].box = str(image_path), (0, 0, 0.5, 0.5)
    retweet = posts[-1].model_copy(update={"id": "again"})
    create_project(store, "cafe", baseline_model, [*posts, retweet])
    first = run_job(store, "cafe-1")
    assert (first.result["verdict"], first.result["posts"]) == ("better", 25)
    assert get_project(store, "cafe").model == "baseline"
    model = find_model("cafe-1")
    assert (model.config.training["posts"], model.config.training["dev_posts"]) == (80, 20)
    before, after = (
        load_file(path / "weights.safetensors") for path in (baseline_model, model.directory)
    )
    assert not before["regions.region.1.weight"].equal(after["regions.region.1.weight"])

    promotion.promote_model(store, "cafe", "cafe-1")
    import_posts(store, "cafe", make_reviews(10, 0, 5, seed=1))
    run_job(
        store,
        "cafe-2",
        replace(
            FAST_SETTINGS, epochs=1, encoder_learning_rate=1e-5, head_learning_rate=1e-5, seed=7
        ),
    )
    records = {record.name: record for record in runs.list_model_records(store, "cafe")}
    assert len({record.scores["test"] for record in records.values()}) == 1
    assert records["baseline"].scores["posts"] == 30
    second = records["cafe-2"]
    assert (second.parent, second.label_count, second.seed) == ("cafe-1", 110, 7)
    assert second.snapshot != records["cafe-1"].snapshot
    assert sorted(path.name for path in get_models_directory(store).iterdir()) == sorted(records)

    with pytest.raises(UserError, match="baseline scores worse than cafe-1"):
        promotion.promote_model(store, "cafe", "baseline")
    promotion.promote_model(store, "cafe", "cafe-2", force=True)
    assert [promotion.roll_back_model(store, "cafe") for _ in range(2)] == ["cafe-1", "baseline"]

    run_job(store, "cafe-1", settings=None)
    fixed = build_project_overview(store, "cafe")["run"]["result"]["fixed"]
    for post in find_posts(store, "cafe", text=fixed[0]["text"])[::-1]:
        erase_post(store, post.post_id)
    assert build_project_overview(store, "cafe")["run"]["result"]["fixed"] == fixed[1:]


def test_too_few_labels_say_how_many_more(store, baseline_model):
    create_project(store, "cafe", baseline_model, make_reviews(12))
    with pytest.raises(UserError, match=r"8 more labelled train posts.* about 10 more"):
        launch.start_retraining(store, "cafe")
    with pytest.raises(UserError, match="No test post"):
        launch.start_comparison(store, "cafe", "baseline")


def test_a_model_that_was_never_compared_is_not_promoted(store, baseline_model):
    create_project(store, "cafe", baseline_model, make_reviews(1))
    (get_models_directory(store) / "baseline").rename(get_models_directory(store) / "other")
    with pytest.raises(UserError, match="has not been compared"):
        promotion.promote_model(store, "cafe", "other")
    with pytest.raises(UserError, match="missing or damaged"):
        promotion.promote_model(store, "cafe", str(baseline_model), force=True)


def test_a_killed_run_leaves_the_old_model_and_resumes_from_the_command(store, baseline_model):
    create_project(store, "cafe", baseline_model, make_reviews(80, 20, 25))
    run_id = launch.start_retraining(store, "cafe", FAST_SETTINGS)
    with pytest.raises(UserError, match="only one runs at a time"):
        launch.start_retraining(store, "cafe")
    wait_until((launch.get_run_directory(store, run_id) / "model" / "run-state.safetensors").exists)
    os.kill(runs.get_run(store, run_id).pid, signal.SIGKILL)
    wait_until(lambda: runs.get_run(store, run_id).status == "failed")
    assert get_project(store, "cafe").model == "baseline"
    assert [info.name for info in list_models() if not info.shipped] == ["baseline"]

    import_posts(store, "cafe", make_reviews(5, seed=1))
    result = CliRunner().invoke(app, ["retrain", "--project", "cafe", "--resume", "--promote"])
    report = json.loads(result.stdout)
    assert report["promoted"] and report["new"]["pair_f1"] > report["old"]["pair_f1"]
    assert get_project(store, "cafe").model == report["model"] == "cafe-1"
    assert find_model("cafe-1").config.training["posts"] == 80


def test_a_downloaded_model_holds_no_post_and_loads_elsewhere(store, baseline_model, tmp_path):
    create_project(store, "cafe", baseline_model, posts := make_reviews(20))
    run_job(store, "cafe-1", replace(FAST_SETTINGS, epochs=1))
    library.pack_model("cafe-1", packed := tmp_path / "My model.zip")
    with ZipFile(packed) as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert not any(post.text.encode() in content for post in posts)
    assert library.add_model(store, str(packed)) == "cafe-1"
    moved = (get_models_directory(store) / "cafe-1").rename(tmp_path / "lens")
    assert library.add_model(store, str(packed)) == "my-model"
    assert find_model("my-model").version == find_model(str(moved)).version
    shutil.rmtree(get_models_directory(store) / "my-model")
    assert library.add_model(store, str(moved)) == "lens-1"  # A shipped name is never reused.


def test_a_model_loads_from_a_hub_repo_id(store, baseline_model, tmp_path, monkeypatch):
    """The hub's client resolves the id offline, in a cache laid out as a download leaves it."""
    repo, commit = tmp_path / "hub" / "models--team--menu-lens", "a" * 40
    shutil.copytree(baseline_model, repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repo.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert find_model("team/menu-lens").version == find_model(str(baseline_model)).version
    assert library.add_model(store, "team/menu-lens") in {info.name for info in list_models()}
    with pytest.raises(UserError, match="neither a directory nor a repo"):
        library.add_model(store, "team/missing")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("weights.safetensors", b"cut off", "is damaged"),
        ("config.json", b'{"model_type": "bert"}', "is invalid"),
        ("config.json", b'{"system": "gpt"}', "unknown system"),
    ],
)
def test_a_bad_checkpoint_is_refused_and_not_kept(
    store, baseline_model, tmp_path, file, content, cause
):
    with ZipFile(packed := tmp_path / "bad.zip", "w") as archive:
        for path in baseline_model.iterdir():
            archive.writestr(path.name, content if path.name == file else path.read_bytes())
    with pytest.raises(UserError, match=f"^bad.zip.*{cause}"):
        library.add_model(store, str(packed))
    assert not list(get_models_directory(store).iterdir())


def test_the_snapshot_omits_duplicates_of_test_posts_and_keeps_model_inputs(store, baseline_model):
    posts = make_reviews(3)
    posts[0].caption, posts[0].domain = "a pizza on a table", "reviews"
    original = Post(id="original", text="Messi was superb", split="test")
    retweet = Post(id="retweet", text="RT @a: Messi was superb", split="train", aspects=[])
    create_project(store, "cafe", baseline_model, [*posts, retweet, original])
    run_id = runs.add_run(store, "cafe", "cafe-1", settings=TrainSettings(epochs=1).to_record())
    job = RetrainingJob(store, runs.get_run(store, run_id))
    snapshot = job.load_snapshot()
    assert [post.id for post in snapshot if post.split == "train"] == [post.id for post in posts]
    assert (snapshot[0].caption, snapshot[0].domain) == ("a pizza on a table", "reviews")
    job.execute()
    training = find_model("cafe-1").config.training
    assert (training["posts"], training["settings"]["domain_share"]) == (3, 0.5)


def test_a_run_learns_the_projects_categories_and_compares_every_field(store, general_model):
    posts = make_reviews(40, 0, 25, fields=["opinions", "category"])
    create_project(store, "cafe", general_model, posts)
    # The descriptions are swapped, so only the labels can teach the categories.
    descriptions = {"food": "wifi, internet", "comfort": "pizza, soup", "price": ""}
    categories = [CategoryDefinition(name=k, description=v) for k, v in descriptions.items()]
    update_project(store, "cafe", label_opinions=True, categories=categories)
    result = run_job(store, "cafe-1", replace(FAST_SETTINGS, head_learning_rate=0.005)).result
    assert find_model("cafe-1").categories == tuple(descriptions)
    assert list(result["intervals"]) == ["pair_f1", "triplet_f1", "category_accuracy"]
    old, new = (scores["category_accuracy"] for scores in result["scores"])
    assert old < 70 and new > 90


def test_a_model_keeps_its_report_until_it_is_deleted(store, baseline_model):
    create_project(store, "cafe", baseline_model, make_reviews(20, 0, 3))
    for name in ("cafe-1", "cafe-2", "cafe-3"):
        run_job(store, name, TrainSettings(epochs=1))
        promotion.promote_model(store, "cafe", name, force=True)
    runs.add_run(store, "cafe", "cafe-1")
    assert describe_report(store, "cafe", "cafe-2")["parent"] == "cafe-1"
    for name, cause in (("lens", "shipped"), ("cafe-3", "suggestions"), ("cafe-1", "is using")):
        with pytest.raises(UserError, match=cause):
            library.delete_model(store, name)
    launch.cancel_run(store, "cafe")

    assert CliRunner().invoke(app, ["delete-model", "cafe-2"]).exit_code == 0
    remaining = sorted(path.name for path in get_models_directory(store).iterdir())
    assert remaining == ["baseline", "cafe-1", "cafe-3"]
    with pytest.raises(UserError, match="no report"):
        describe_report(store, "cafe", "cafe-2")
    assert [promotion.roll_back_model(store, "cafe") for _ in range(2)] == ["cafe-1", "baseline"]
    assert promotion.get_previous_model(store, "cafe") == "lens"
