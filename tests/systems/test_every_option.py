"""Invariants of every system, for each value of its options."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
import torch

from aspectlens.models import checkpoint
from aspectlens.models.base import AspectModel
from aspectlens.models.collator import Batch
from aspectlens.models.config import CheckpointConfig
from aspectlens.models.outputs import PredictOptions
from tests.systems.variants import CPU, VARIANTS, build_model, prepare_examples

ALL_OUTPUTS = PredictOptions(given=True, attention=True, explain=True)
MAX_STEPS = 300


@dataclass
class TrainedVariant:
    model: AspectModel
    config: CheckpointConfig
    change: dict
    initial_loss: float
    names_without_gradient: set[str]
    is_fitted: bool


def check_fit(model, config, examples):
    given, predicted = (
        model.eval().predict(examples, PredictOptions(is_given)) for is_given in (True, False)
    )
    polarities = [int(span.logits.argmax()) for window in given for span in window.spans]
    gold_polarities = [int(np.argmax(t.polarity)) for example in examples for t in example.targets]
    spans = [[(span.first, span.last) for span in window.spans] for window in predicted]
    gold_spans = [[(t.first, t.last) for t in example.targets] for example in examples]
    has_classifier = config.switches.get("tasks") != "ae"
    return (polarities == gold_polarities or not has_classifier) and (
        spans == gold_spans or not config.finds_spans
    )


def compute_loss(model, posts):
    return model.eval()(Batch.collate(prepare_examples(model, posts), CPU)).item()


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, posts):
    model, config = build_model(*request.param)
    initial_loss, examples = compute_loss(model, posts), prepare_examples(model, posts)
    parameters, batch = model.get_trainable_parameters(), Batch.collate(examples, CPU)
    optimizer = torch.optim.Adam(parameters.values(), 2e-3, fused=True)
    names, is_fitted = set(parameters), False
    for step in range(1, MAX_STEPS + 1):
        model.train()(batch).backward()
        gradients = {name: parameters[name].grad for name in names}
        names = {name for name, grad in gradients.items() if grad is None or not grad.any()}
        optimizer.step()
        optimizer.zero_grad()
        if is_fitted := step % 4 == 0 and check_fit(model, config, examples):
            break
    return TrainedVariant(model.eval(), config, request.param[1], initial_loss, names, is_fitted)


@pytest.fixture(scope="module")
def describe_default(posts):
    """A function that gives a system's parameter shapes and initial loss with default options."""

    @cache
    def describe(system):
        model, _ = build_model(system, {})
        return get_shapes(model), compute_loss(model, posts)

    return describe


def get_shapes(model):
    return {name: value.shape for name, value in model.get_trainable_parameters().items()}


def predict_spans(model, posts):
    windows = model.predict(prepare_examples(model, posts), ALL_OUTPUTS)
    return [span for window in windows for span in window.spans]


def flatten_outputs(spans):
    arrays = [span.logits for span in spans] + [x.grid for x in spans if x.grid is not None]
    arrays += [np.array(x.weights) for span in spans for x in span.explanations]
    return np.concatenate([array.ravel() for array in arrays])


def test_every_trained_parameter_gets_a_gradient(trained):
    assert trained.names_without_gradient == set()


def test_a_tiny_set_is_overfitted(trained):
    assert trained.is_fitted


def test_padding_changes_nothing(trained, posts):
    batched = predict_spans(trained.model, posts)
    unbatched = [span for post in posts for span in predict_spans(trained.model, [post])]
    np.testing.assert_allclose(flatten_outputs(batched), flatten_outputs(unbatched), atol=3e-3)


def test_a_saved_checkpoint_gives_the_same_output(trained, posts, tmp_path):
    with torch.no_grad():
        for parameter in trained.model.get_trainable_parameters().values():
            parameter.copy_(parameter.half())
    checkpoint.save_checkpoint(trained.model, trained.config, tmp_path)
    expected, actual = (
        flatten_outputs(predict_spans(model, posts))
        for model in (trained.model, checkpoint.load_checkpoint(tmp_path))
    )
    np.testing.assert_allclose(actual, expected, atol=3e-3)


def test_every_option_changes_the_model(trained, describe_default):
    description = get_shapes(trained.model), trained.initial_loss
    assert (description != describe_default(trained.config.system)) == bool(trained.change)


def test_only_image_models_depend_on_the_image(trained, posts, image_paths):
    def predict_first_post(**fields):
        return predict_spans(trained.model, [posts[0].model_copy(update=fields)])

    first, second = predict_first_post()
    swapped, _ = predict_first_post(picture=image_paths[1])
    if not trained.config.reads_images:
        assert first.grid is None
        np.testing.assert_array_equal(first.logits, swapped.logits)
        return
    assert first.grid.sum() == pytest.approx(1, abs=1e-4)
    assert not np.allclose(first.grid, second.grid, atol=1e-6)
    assert not np.allclose(first.grid, swapped.grid, atol=1e-6)
    if trained.change.get("tasks") != "ae":
        assert not np.array_equal(first.logits, swapped.logits)
        text_only, _ = predict_first_post(picture=None, anps=[])
        np.testing.assert_allclose(first.logits_without_image, text_only.logits, atol=1e-3)
