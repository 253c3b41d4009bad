"""`train` and `predict` under `accelerate launch`, as two CPU processes."""

import json
import os
import subprocess
import sys

from aspectlens.annotations.formats import write_posts
from aspectlens.services.evaluation.metrics import count_matches
from aspectlens.services.inference.predictor import predict
from tests.helpers import ROOT, find_free_port
from tests.retraining.conftest import make_reviews

COMMAND_MODULE = "tests.retraining.instrumented_command"


def run_distributed(*arguments):
    # Where no GPU is visible, --multi_gpu starts the same processes and joins them through Gloo.
    options = ["--multi_gpu", "--num_processes=2", f"--main_process_port={find_free_port()}"]
    process = subprocess.run(
        [
            sys.executable,
            "-m",
            "accelerate.commands.launch",
            *options,
            "-m",
            COMMAND_MODULE,
            *arguments,
        ],
        cwd=ROOT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("Gloo threads at exit: 0") == 2, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def test_two_processes_train_one_model_and_predict_in_order(
    baseline_model, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("ASPECTLENS_INT8", "off")
    posts, file, model = make_reviews(81, 20, 20), tmp_path / "posts.jsonl", tmp_path / "model"
    write_posts(posts, file)
    rates = ["--encoder-rate=0.01", "--head-rate=0.02", "--epochs=4", "--batch-size=8"]
    (report,) = run_distributed("train", file, "--model", baseline_model, "--out", model, *rates)
    assert report["posts"] == 81

    with file.open("a") as appended:
        appended.write('{"id": "bad", "text": " "}\n{"id": "last", "text": "my soup"}\n')
    *records, invalid, last = run_distributed("predict", file, "--model", model)
    expected = list(predict(posts, str(model)))
    assert count_matches(posts[-20:], expected[-20:]).compute_scores()["pair_f1"] > 80
    assert [record["id"] for record in records] == [post.id for post in posts]
    assert [[(a["start"], a["polarity"]) for a in record["aspects"]] for record in records] == [
        [(a.start, a.polarity) for a in post.aspects] for post in expected
    ]
    assert "empty" in invalid["error"] and last["id"] == "last"
