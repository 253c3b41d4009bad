import time

import pytest

from aspectlens.annotations.db import runs
from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post


@pytest.fixture
def run_id(store):
    labelled = Post(id="a", text="fine tea", split="test", aspects=[])
    import_posts(store, "cafe", [labelled, Post(id="b", text="cold soup")])
    return runs.add_run(store, "cafe", "cafe-1", host="elsewhere", pid=1)


def test_a_run_on_another_machine_blocks_others_until_its_heartbeat_times_out(store, run_id):
    with pytest.raises(UserError, match="only one runs at a time"):
        runs.add_run(store, "cafe", "cafe-2")
    runs.update_run(store, run_id, updated_at=time.time() - runs.HEARTBEAT_TIMEOUT_SECONDS)
    assert runs.get_active_run(store) is None
    assert runs.get_latest_run(store, "cafe").error == runs.INTERRUPTED_MESSAGE
    runs.reopen_run(store, run_id)
    assert runs.get_active_run(store).id == run_id


def test_a_cancelled_run_leaves_no_record_and_a_later_score_replaces_an_earlier(store, run_id):
    def finish_run(run_id, record):
        return runs.finish_run(store, runs.get_run(store, run_id), {"cafe-1": record}, {}, {})

    runs.update_run(store, run_id, status="cancelled")
    assert not finish_run(run_id, {"scores": {}})
    assert runs.list_model_records(store, "cafe") == []
    for record in ({"seed": 3, "scores": {"pair_f1": 1}}, {"scores": {"pair_f1": 2}}):
        assert finish_run(runs.add_run(store, "cafe", "cafe-1"), record)
    (record,) = runs.list_model_records(store, "cafe")
    assert (record.seed, record.scores) == (3, {"pair_f1": 2})
    assert runs.count_labels(store, "cafe") == {"train": 0, "dev": 0, "test": 1}
    assert runs.get_post_texts(store, "cafe", ["a", "gone"]) == {"a": "fine tea"}
    assert runs.list_reported_models(store, "cafe") == {"cafe-1"}
    assert runs.get_latest_report(store, "cafe", "cafe-1") == runs.get_latest_run(store, "cafe")
    runs.delete_model_records(store, "cafe-1")
    assert runs.list_model_records(store, "cafe") == []
    assert runs.get_latest_report(store, "cafe", "cafe-1") is None
