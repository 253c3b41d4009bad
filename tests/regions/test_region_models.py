import numpy as np
import pytest
import torch

from aspectlens.annotations.errors import UserError
from aspectlens.models.collator import Batch
from aspectlens.models.encoders import backbones, image_spec
from aspectlens.models.encoders.image_export import export_image_backbone
from aspectlens.models.encoders.image_loader import load_image_encoder
from aspectlens.models.encoders.image_phrases import build_photo_prompt
from aspectlens.models.lens.region_export import export_region_head
from aspectlens.models.lens.region_runtime import RegionsOnnx
from aspectlens.models.lens.regions import build_region_model
from tests.regions.helpers import build_example, get_spans
from tests.tiny_backbones import (
    HIDDEN_SIZE,
    TINY_SIGLIP_SIDE,
    build_tiny_dinov2,
    build_tiny_resnet,
    build_tiny_siglip,
)

CPU = torch.device("cpu")
BACKBONES = {"dinov2": (build_tiny_dinov2, 56), "siglip": (build_tiny_siglip, TINY_SIGLIP_SIDE)}


@pytest.fixture(params=BACKBONES)
def model(request):
    build_backbone, side = BACKBONES[request.param]
    torch.manual_seed(0)
    return build_region_model(build_backbone(), side, HIDDEN_SIZE).eval()


def build_word_states(batch):
    """Random vectors that depend only on a word's position."""
    states = torch.randn(64, HIDDEN_SIZE, generator=torch.Generator().manual_seed(0))
    return states[: batch.word_mask.shape[1]].expand(len(batch.examples), -1, -1)


def run_model(model, examples):
    batch = Batch.collate(examples, CPU)
    states = build_word_states(batch)
    return model(examples, batch.spans, states, states), batch


def predict_regions(model, examples):
    with torch.no_grad():
        output, _ = run_model(model, examples)
    return output.split([len(example.targets) for example in examples])


def randomize_parameters(model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))


@pytest.mark.parametrize(
    ("backbone", "side"), [(image_spec.SIGLIP_BACKBONE, 224), ("facebook/dinov2-small", 196)]
)
def test_text_only_use_and_head_export_need_no_backbone_file(backbone, side, monkeypatch, tmp_path):
    for module in (backbones, image_spec):
        monkeypatch.setattr(module, "get_backbone_directory", pytest.fail)
    model = build_region_model(backbone, side, HIDDEN_SIZE)
    examples = [build_example("the pizza is great", {"pizza": {}})]
    model.prepare(examples)
    export_region_head(model, tmp_path)
    assert run_model(model, examples)[0] is None


def test_output_is_independent_of_the_other_examples_in_the_batch(model, images):
    randomize_parameters(model)
    example = build_example("the pizza and the dog", {"pizza": {}, "dog": {}}, images[0])
    text_only = build_example("the soup is cold", {"soup": {}})
    no_aspects = build_example("so good", {}, images[1])
    (expected,) = predict_regions(model, [example])
    first, second, actual = predict_regions(model, [text_only, no_aspects, example])
    assert first is None
    assert second.log_attention.shape == (0, 17)
    for actual_values, expected_values in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_values, expected_values, atol=1e-4)
    np.testing.assert_allclose(np.exp(actual.log_attention).sum(1), 1, atol=1e-5)
    assert not np.allclose(*actual.log_attention, atol=1e-4)


def test_an_example_without_an_image_gets_no_logit_shift(model, images):
    randomize_parameters(model)
    examples = [build_example("the pizza", {"pizza": {}}, image) for image in (None, images[0])]
    shifts = run_model(model, examples)[0].logit_shifts
    assert not shifts[0].any()
    assert shifts[1].any()


def test_boxes_absence_and_sentiment_labels_train_the_model(model, images):
    labels = {"pizza": {"box": (0.5, 0.0, 1.0, 0.5)}, "dog": {"pictured": False}}
    example = build_example("the pizza and the dog", labels, images[0], picture_mood={"neutral": 1})
    if model.image_backbone.spec.has_text_tower:
        # A random text tower embeds all prompts alike; the recipe's vocabulary centres them.
        prompts = [build_photo_prompt(phrase) for phrase in labels]
        model.vocabulary.data[:] = model.image_backbone.embed_prompts(prompts, CPU).mean(0)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(60):
        optimizer.zero_grad()
        model.compute_loss(*run_model(model, [example])).backward()
        optimizer.step()
    (output,) = predict_regions(model, [example])
    pizza, dog = np.exp(output.log_attention)
    assert pizza[:-1].reshape(4, 4)[:2, 2:].sum() > 0.8
    assert dog[-1] > 0.8
    assert output.sentiment_logits.argmax() == 1


def test_int8_runtime_agrees_with_pytorch(model, images, tmp_path):
    randomize_parameters(model)
    backbone, side = model.image_backbone.name, model.image_backbone.side
    export_region_head(model, tmp_path)
    export_image_backbone(backbone, side, tmp_path / "image")
    runtime = RegionsOnnx(tmp_path, tmp_path / "image", backbone, side)
    for labels in ({}, {"pizza": {}}, {"pizza": {}, "Lena": {}, "the dog": {}}):
        example = build_example("my pizza, Lena and the dog", labels, images[0])
        states = build_word_states(Batch.collate([example], CPU)).numpy()
        actual = runtime.predict(example, get_spans(example), None, states, states)
        (expected,) = predict_regions(model, [example])
        for actual_values, expected_values in zip(actual, expected, strict=True):
            np.testing.assert_allclose(actual_values, expected_values, atol=0.1, rtol=0.05)


def test_siglip_pooled_feature_equals_the_backbones_image_embedding():
    encoder = load_image_encoder(build_tiny_siglip())
    pixels = torch.randn(2, 3, TINY_SIGLIP_SIDE, TINY_SIGLIP_SIDE)
    expected = torch.nn.functional.normalize(encoder.backbone(pixel_values=pixels).pooler_output)
    torch.testing.assert_close(encoder(pixels)["pooled"], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("build_backbone", "message"),
    [(build_tiny_siglip, "Set picture_side to 64"), (build_tiny_resnet, "is a ResNet")],
)
def test_unsupported_image_options_are_rejected(build_backbone, message):
    with pytest.raises(UserError, match=message):
        build_region_model(build_backbone(), 196, HIDDEN_SIZE)
