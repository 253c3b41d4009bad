import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from aspectlens.annotations.schema import Post
from aspectlens.models import checkpoint
from aspectlens.models.base import to_numpy
from aspectlens.models.features import build_examples
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference import onnx_cache
from aspectlens.services.inference.loader import load_model
from aspectlens.services.inference.onnx_cache import EXPORT_VERSION, get_export_directory
from aspectlens.services.inference.predictor import predict, predict_one
from aspectlens.services.model_store import find_model
from aspectlens.services.prediction import predict_with_categories
from tests.helpers import ROOT
from tests.lens.conftest import REVIEWS


def test_a_retrained_model_is_exported_after_a_killed_export_and_matches_torch(
    tiny_lens, picture, tmp_path, monkeypatch
):
    monkeypatch.setenv("ASPECTLENS_CACHE", str(tmp_path))
    monkeypatch.delenv("ASPECTLENS_INT8", raising=False)
    info = find_model(str(tiny_lens))
    partial_export = tmp_path / "int8" / f"{info.version}-{EXPORT_VERSION}.partial"
    partial_export.mkdir(parents=True)
    (partial_export / "text-00.onnx").write_text("cut off")
    posts = [post.model_copy(update={"picture": picture}) for post in REVIEWS]
    posts.append(Post(text="the", picture=picture))

    def predict_all():
        return list(predict(posts, str(tiny_lens), attention=True, device="cpu"))

    torch_predictions = list(predict_with_categories(posts, str(tiny_lens), attention=True))
    assert get_export_directory(info, wait=False) is None  # A few posts do not wait for it.
    assert (get_export_directory(info, wait=True) / "text-00.onnx").stat().st_size > 1000
    for torch_post, onnx_post in zip(torch_predictions, predict_all(), strict=True):
        assert onnx_post.picture_mood == pytest.approx(torch_post.picture_mood, abs=0.05)
        for expected, actual in zip(torch_post.aspects, onnx_post.aspects, strict=True):
            assert (actual.start, actual.end, actual.polarity) == (
                expected.start,
                expected.end,
                expected.polarity,
            )
            assert np.allclose(actual.attention.grid, expected.attention.grid, atol=0.02)
    assert predict_all() != torch_predictions


def test_a_post_does_not_depend_on_the_other_posts():
    posts = [Post(text="Messi was superb"), Post(text="awful " * 60), Post(text="Slow wifi :(")]
    posts += [Post(text=f"Day {n} in Lisbon was {'so ' * n}good") for n in range(30)]
    batched = list(predict(posts, wait_for_export=True, device="cpu"))
    assert batched == [predict_one(post, device="cpu") for post in posts]


def test_onnx_prediction_imports_no_torch(monkeypatch):
    monkeypatch.setenv("ASPECTLENS_DEVICE", "cpu")
    script = (
        "import sys; from aspectlens.services.inference.predictor import warm_up; "
        "warm_up(wait=True); print({'torch', 'transformers', 'gradio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b"set()"


def test_the_shipped_encoder_in_int8_stays_near_full_precision():
    info = find_model("lens-benchmarks")
    full, int8 = (
        checkpoint.load_checkpoint(info.directory),
        load_model(info, device="cpu", wait=True).predictor,
    )
    text = "Loved the museum in Turin, though the queue and the cafe were a disgrace"
    (example,) = build_examples(Post(text=text), load_tokenizer(full.backbone))
    expected = to_numpy(full.encoder.encode_tokens(torch.tensor([example.input_ids]), None)[0])
    error = int8.encode_tokens(tuple(example.input_ids)) - expected
    assert np.linalg.norm(error) < 0.13 * np.linalg.norm(expected - expected.mean(0))


def test_pruning_keeps_an_old_export_that_is_still_in_use(tiny_lens, tmp_path, monkeypatch):
    monkeypatch.setenv("ASPECTLENS_CACHE", str(tmp_path))
    monkeypatch.setattr(onnx_cache, "MAX_CACHE_BYTES", 15)
    info = find_model(str(tiny_lens))
    used, unused = (tmp_path / "int8" / f"{name}-{EXPORT_VERSION}" for name in (info.version, "x"))
    for timestamp, directory in enumerate((used, unused)):
        directory.mkdir(parents=True)
        (directory / "text.onnx").write_bytes(bytes(10))
        for path in (directory / "text.onnx", directory):
            os.utime(path, (timestamp, timestamp))
    assert get_export_directory(info, wait=False) == used
    onnx_cache._prune_cache(tmp_path / "int8")
    assert (used.exists(), unused.exists()) == (True, False)
