"""Fine-tuning learns the fields that posts label, keeps the others, and caches frozen layers."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from aspectlens.annotations.schema import Post
from aspectlens.models.checkpoint import load_checkpoint
from aspectlens.models.config import WEIGHTS_FILE
from aspectlens.models.encoders import hidden_state_cache
from aspectlens.services.evaluation.evaluate import evaluate
from aspectlens.services.training.initialization import initialize_from_parent
from aspectlens.services.training.rehearsal import (
    TEXTS_PATH,
    build_rehearsal_examples,
    fill_unlabelled_fields,
)
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from tests.retraining.conftest import FAST_SETTINGS, make_reviews

pytestmark = pytest.mark.usefixtures("without_export")

TEST_POSTS = make_reviews(test=30, seed=9, fields=["opinions", "category"])


def test_opinion_and_category_heads_are_added_to_a_model_without_them(baseline_model, tmp_path):
    posts = make_reviews(80, 20, fields=["opinions", "category"])
    settings = replace(FAST_SETTINGS, epochs=6, head_learning_rate=0.005)
    config = train(posts, tmp_path / "new", model=str(baseline_model), settings=settings)
    assert config.switches["categories"] == ["comfort", "food"]
    assert not config.switches["aspect_types"]
    scores = evaluate(TEST_POSTS, str(tmp_path / "new"))
    assert min(scores["pair_f1"], scores["triplet_f1"], scores["category_accuracy"]) > 80
    # The gold categories and opinions do not reach the prediction of a model without those heads.
    scores = evaluate(TEST_POSTS, str(baseline_model))
    assert (scores["triplet_f1"], scores["category_accuracy"]) == (0, 0)


def test_unlabelled_opinions_are_not_forgotten(general_model, tmp_path):
    settings = replace(FAST_SETTINGS, head_learning_rate=0.005)
    train(make_reviews(40), tmp_path / "new", model=str(general_model), settings=settings)
    assert evaluate(TEST_POSTS, str(tmp_path / "new"))["triplet_f1"] > 90


def test_unlabelled_fields_give_no_loss(general_model, tmp_path):
    settings = TrainSettings(1, rehearsal_ratio=0)
    train(make_reviews(16), tmp_path / "new", model=str(general_model), settings=settings)
    old, new = (load_file(path / WEIGHTS_FILE) for path in (general_model, tmp_path / "new"))
    changed = {name for name in old if not torch.allclose(old[name], new[name], atol=1e-6)}
    assert {name.split(".")[0] for name in changed} == {"encoder", "aspects", "polarity"}
    assert not any(".layer.0." in name for name in changed)  # The lower half is frozen.


def test_the_parent_fills_only_what_is_not_labelled(general_model):
    unlabelled, labelled = make_reviews(2)
    labelled.aspects[0].opinions = []
    model = load_checkpoint(general_model)
    filled, kept = fill_unlabelled_fields(model, [unlabelled, labelled], {"opinions"})
    expected = make_reviews(1, fields=["opinions"])[0].aspects[0]
    assert [span.text for span in filled.aspects[0].opinions] == [expected.opinions[0].text]
    assert (filled.aspects[0].aspect_type, filled.implicit_aspects) == (None, None)
    assert kept == labelled


def test_a_rehearsal_text_that_duplicates_a_test_post_is_omitted(baseline_model):
    texts = TEXTS_PATH.read_text().splitlines()
    rows = [Post(text=f"RT @a: {text.upper()}", split="test") for text in texts[1:]]
    examples = build_rehearsal_examples(load_checkpoint(baseline_model), (), 10**6, rows)
    assert {example.post.text for example in examples} == {texts[0]}


def test_categories_keep_their_weights_when_the_list_changes(baseline_model, tmp_path):
    posts = make_reviews(8, fields=["category"])
    train(posts, tmp_path / "parent", model=str(baseline_model), settings=TrainSettings(1))
    initial = initialize_from_parent(str(tmp_path / "parent"), None, {}, posts, ["food", "price"])
    old, new = (
        model.categories.classify[-1].weight
        for model in (load_checkpoint(tmp_path / "parent"), initial.model)
    )
    assert torch.equal(new[:2], old[[0, 2]]) and not torch.equal(new[2], old[1])


@pytest.mark.parametrize("max_bytes", [0, 10**6])
def test_cached_layers_give_the_same_states_and_run_once(general_model, monkeypatch, max_bytes):
    monkeypatch.setattr(hidden_state_cache, "MAX_CACHE_BYTES", max_bytes)
    model = load_checkpoint(general_model).encoder.model
    input_ids = torch.tensor([[0, 50, 60, 70, 2], [0, 80, 2, 0, 0]])
    mask = torch.arange(5) < torch.tensor([[5], [3]])
    expected = model(input_ids=input_ids, attention_mask=mask).last_hidden_state
    calls = []
    model.encoder.layer[0].register_forward_hook(lambda *_: calls.append(None))
    hidden_state_cache.freeze_lower_layers(model, 1)
    with hidden_state_cache.cache_frozen_layers(model):
        batch = model(input_ids=input_ids, attention_mask=mask).last_hidden_state
        row = model(input_ids=input_ids[1:, :3], attention_mask=mask[1:, :3]).last_hidden_state
    assert torch.allclose(batch[mask], expected[mask], atol=1e-5) and batch.requires_grad
    assert torch.allclose(row[0], expected[1, :3], atol=1e-5)
    assert len(calls) == (1 if max_bytes else 2)
    assert len(model.encoder.layer) == 2 and "forward" not in vars(model)
