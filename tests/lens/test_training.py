import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Aspect, Post
from aspectlens.models.checkpoint import load_checkpoint
from aspectlens.models.config import CONFIG_FILE, WEIGHTS_FILE
from aspectlens.services.inference.predictor import predict_one
from aspectlens.services.training.defaults import apply_defaults
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.splits import split_posts
from aspectlens.services.training.train import STATE_FILE, train
from tests.lens.conftest import REVIEWS, review, tiny_switches, write_records

pytestmark = pytest.mark.usefixtures("without_export")


def test_dev_and_test_rows_and_their_duplicates_are_never_trained_on():
    rows = [
        review("pizza", "great", split="train"),
        review("soup", "great", split="dev"),
        review("dog", "great", split="test"),
        Post(text="The DOG is great https://t.co/a", aspects=[]),
        Post(text="RT @ pets : the dog is great", aspects=[]),
        Post(text="rt @cook: the soup is great", aspects=[]),
        Post(text="the dog is great pic.twitter.com/x1", aspects=[]),
        review("dog", "great", split="dev"),
        Post(text="not labelled"),
    ]
    assert split_posts(rows, None) == (rows[:1], rows[1:2])


def test_no_train_post_is_an_error():
    with pytest.raises(UserError, match="None of the 1 posts"):
        split_posts([review("dog", "great", split="test")], None)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    def run_training(name, on_progress):
        settings = TrainSettings(epochs=3, batch_size=9)
        options = {
            "config_overrides": tiny_switches(),
            "settings": settings,
            "on_progress": on_progress,
        }
        train(REVIEWS, tmp_path / name, fresh=True, **options)
        return load_file(tmp_path / name / WEIGHTS_FILE)

    def interrupt_third_epoch(progress):
        if progress.epoch == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_training("stopped", interrupt_third_epoch)
    steps = []
    resumed, expected = (
        run_training("stopped", steps.append),
        run_training("whole", lambda progress: None),
    )
    assert [progress.step for progress in steps] == [5, 6]
    assert all(torch.equal(resumed[name], expected[name]) for name in expected)
    assert not (tmp_path / "stopped" / STATE_FILE).exists()


def test_boxes_and_not_pictured_marks_steer_the_attention(tiny_lens, picture, tmp_path):
    posts = [review("dog", "great", picture=picture), review("wifi", "awful", picture=picture)]
    posts[0].aspects[0].box = (0.75, 0, 1, 0.25)
    posts[1].aspects[0].pictured = False
    settings = TrainSettings(
        60, head_learning_rate=1e-2, parameter_prefix="regions.", resumable=False
    )
    train(posts, tmp_path / "boxed", model=str(tiny_lens), settings=settings)
    dog, wifi = (
        predict_one(post, str(tmp_path / "boxed"), given=True, attention=True).aspects[0].attention
        for post in posts
    )
    assert dog.grid[0][3] > 0.5
    assert dog.in_picture > 0.9 > 0.1 > wifi.in_picture


def test_an_incomplete_post_gives_no_span_loss(tiny_lens, tmp_path):
    aspect = Aspect(start=0, end=3, polarity="neutral")
    post = Post(text="the pizza is great", aspects=[aspect], complete=False)
    settings = TrainSettings(
        30, head_learning_rate=0.05, parameter_prefix="tagger.", resumable=False
    )
    train([post], tmp_path / "out", model=str(tiny_lens), settings=settings)
    assert [aspect.text for aspect in predict_one(post, str(tmp_path / "out")).aspects] == ["pizza"]


def test_the_commands_train_evaluate_and_predict(cli, tiny_lens, tmp_path):
    rows = [*REVIEWS[:15], *(post.model_copy(update={"split": "test"}) for post in REVIEWS[15:])]
    file, model_directory = write_records(tmp_path / "labels.jsonl", rows), tmp_path / "mine"
    [summary] = cli("train", file, "--out", model_directory, "--model", tiny_lens, "--epochs", 1)
    assert (summary["posts"], summary["parent"]) == (15, "tiny")
    [scores] = cli("evaluate", file, "--model", model_directory)
    assert (scores["posts"], scores["pair_f1"], scores["accuracy"]) == (3, 100, 100)
    assert (
        "pizza"
        not in (model_directory / CONFIG_FILE).read_text()
        + (model_directory / "README.md").read_text()
    )


def test_train_does_not_overwrite_other_files(cli, tiny_lens, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    file = write_records(tmp_path / "labels.jsonl", REVIEWS)
    assert "new directory" in cli("train", file, "--out", tmp_path, "--model", tiny_lens)
    assert (tmp_path / "README.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (WEIGHTS_FILE, "cut off", "is damaged"),
        (CONFIG_FILE, '{"model_type": "bert"}', "is invalid"),
        (CONFIG_FILE, '{"system": "other"}', "unknown system"),
        (CONFIG_FILE, {"lora_rank": 3}, "does not fit"),
        (CONFIG_FILE, {"colour": "red"}, "Invalid option"),
    ],
)
def test_an_invalid_checkpoint_gets_one_clear_line(cli, tiny_lens, tmp_path, name, content, cause):
    path = shutil.copytree(tiny_lens, tmp_path / "bad") / name
    if isinstance(content, dict):
        config = json.loads(path.read_text())
        content = json.dumps(config | {"switches": config["switches"] | content})
    path.write_text(content)
    message = cli("predict", "--text", "fine", "--model", path.parent)
    assert cause in message
    assert "\n" not in message


@pytest.mark.parametrize(("example_count", "epochs"), [(50, 6), (160, 4), (400, 2), (9000, 2)])
def test_larger_sets_are_fine_tuned_for_fewer_epochs(tiny_lens, example_count, epochs):
    settings = apply_defaults(TrainSettings(), load_checkpoint(tiny_lens), example_count, False)
    assert settings.epochs == epochs
