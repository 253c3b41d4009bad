import numpy as np
import pytest

from aspectlens.models import checkpoint
from aspectlens.models.outputs import PredictOptions
from recipes.papers import transfer
from tests.systems.variants import build_model, prepare_examples
from tests.tiny_backbones import build_tiny_siglip


@pytest.mark.parametrize("system", sorted(transfer.STRIDES.keys() - {"dmvrl"}))
def test_moving_to_siglip_keeps_the_text_only_outputs(system, posts, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "SIGLIP_BACKBONE", build_tiny_siglip())
    monkeypatch.setattr(transfer, "REGION_COUNT", 16)
    checkpoint.save_checkpoint(*build_model(system, {}), tmp_path)
    moved, _, new_names = transfer.load_image_parent(tmp_path)
    assert "visual.prior.weight" in new_names
    expected, actual = (
        model.predict(prepare_examples(model, posts[2:3]), PredictOptions(given=True))[0].spans[0]
        for model in (checkpoint.load_checkpoint(tmp_path), moved)
    )
    np.testing.assert_allclose(actual.logits, expected.logits, atol=1e-4)


def test_the_lexicon_lookup_starts_from_the_parents_category_vectors(tmp_path):
    checkpoint.save_checkpoint(*build_model("dmvrl", {"lex_lookup": False}), tmp_path)
    expected = checkpoint.load_checkpoint(tmp_path).category_vectors.detach()
    moved, _, _ = transfer.load_lexicon_parent(tmp_path)
    assert moved.config.lex_lookup
    np.testing.assert_array_equal(moved.category_vectors.detach()[:-1], expected)
