"""The background job, and what leaves it: downloads, saved analyses and posts to label."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from aspectlens.annotations.backup.archive import restore_backup, write_backup
from aspectlens.annotations.db.queries import iter_stored_posts
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import PostReader, read_posts
from aspectlens.services.categories.taxonomy import CategoryEdit
from aspectlens.services.collection import job as job_module
from aspectlens.services.collection.analysis import JobStatus
from aspectlens.services.collection.estimates import estimate_seconds, record_duration
from aspectlens.services.collection.exports import send_least_confident, write_predictions
from aspectlens.services.collection.job import VISITOR_MAX_JOBS, Job, JobRequest
from aspectlens.services.collection.query import Query
from aspectlens.services.collection.saved import (
    delete_saved_analysis,
    list_saved_analyses,
    save_analysis,
)
from tests.collection.helpers import HOTEL_CATEGORIES, make_post, summarize
from tests.helpers import wait_until


@pytest.fixture
def reader(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text('id,text,image\n1,The soup was cold,gone.jpg\n2,"a"b,\n3,ok then,\n4,more,\n')
    return PostReader(path)


def start_visitor_job(directory, reader, **options):
    job = Job(directory)
    job.start(JobRequest(reader, **options), JobStatus(name="a.csv", model="lens", is_visitor=True))
    wait_until(lambda: not job.get_status().is_active)
    return job


def test_a_visitors_job_is_capped_and_keeps_invalid_rows_in_order(
    home, reader, tmp_path, monkeypatch
):
    monkeypatch.setattr(job_module, "VISITOR_MAX_POSTS", 3)
    job = start_visitor_job(tmp_path / "job", reader)
    status = job.get_status()
    assert (status.state, status.done_count, status.error) == ("done", 3, "")
    assert "first 3 posts" in status.notes[0]
    write_predictions(job.build_scope(Query()), tmp_path / "out.jsonl", "jsonl")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert "gone.jpg" in lines[0]
    assert "line 3: " in lines[1]
    assert str(tmp_path) not in "".join(lines)


def test_a_failed_start_names_its_cause_and_releases_the_visitor_slot(reader, tmp_path):
    def refuse(character_count):
        raise UserError("Over budget.")

    for _ in range(VISITOR_MAX_JOBS + 1):
        with pytest.raises(UserError, match=r"cannot store the analysis \(No such file"):
            start_visitor_job(tmp_path / "missing" / "job", reader)
    job = start_visitor_job(tmp_path / "job", reader, charge_characters=refuse)
    assert (job.get_status().error, job.get_status().done_count) == ("Over budget.", 0)


def test_a_job_whose_process_ended_keeps_its_results_so_far(analyse):
    job = analyse([make_post("Good tea", ("tea", "positive"))])
    job.save_status(job.load_status().model_copy(update={"state": "running"}))
    assert "interrupted" in job.get_status().error
    assert summarize(job).totals.rows[0].post_count == 1


def test_the_least_confident_posts_go_to_train_without_their_predictions(analyse, store):
    posts = [
        make_post(f"tea {n}", ("tea", "neutral", None, "term", 1 - n / 100), split="test")
        for n in range(60)
    ]
    posts.append(make_post("RT @ada: tea 59", ("tea", "neutral", None, "term", 0.1)))
    send_least_confident(analyse(posts).dataset, store, "p", 40)
    sent = [stored.post for stored in iter_stored_posts(store, "p", labelled_only=False)]
    assert [post.text for post in sent] == [f"tea {n}" for n in range(59, 19, -1)]
    assert {(post.split, post.aspects, post.implicit_aspects) for post in sent} == {
        ("train", None, None)
    }


def test_a_saved_analysis_outlives_its_upload_with_images_and_edits(analyse, store, tmp_path):
    image_path = tmp_path / "a.png"
    Image.new("RGB", (8, 8)).save(image_path)
    post = make_post("Bad wifi", ("wifi", "negative"), picture=str(image_path))
    job = analyse([post], HOTEL_CATEGORIES)
    job.edit_taxonomy(CategoryEdit(action="rename", source="internet", target="IT"))
    expected = summarize(job)
    saved = save_analysis(store, job, "March", Query(unique=False), "ada")
    shutil.rmtree(job.directory)
    image_path.unlink()

    assert summarize(saved) == expected
    assert Path(next(saved.dataset.results.iter_posts()).picture).is_file()
    write_predictions(saved.build_scope(Query()), tmp_path / "out.jsonl", "jsonl")
    assert next(read_posts(tmp_path / "out.jsonl")).aspects[0].category == "IT"
    (status,) = list_saved_analyses(store, ["ada"]).values()
    assert (status.name, status.query) == ("March", Query(unique=False))
    assert list_saved_analyses(store, ["bob"]) == {}
    write_backup(store, tmp_path / "backup.zip")
    restore_backup(tmp_path / "restored", None, tmp_path / "backup.zip")
    assert summarize(Job(tmp_path / "restored/analyses" / saved.directory.name)) == expected
    delete_saved_analysis(store, saved)
    assert list_saved_analyses(store, ["ada"]) == {}


def test_an_estimate_follows_the_last_measured_job(home):
    home.mkdir()
    assert estimate_seconds("my-model", 1000) is None
    record_duration("lens", 100_000, 50)
    assert estimate_seconds("lens-small", 200_000) < estimate_seconds("lens", 200_000) == 100
