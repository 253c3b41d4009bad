import numpy as np
import pytest
import torch

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.models.collator import Batch
from aspectlens.models.features import build_examples
from aspectlens.models.layers import adjective_nouns, syntax
from aspectlens.models.layers.attention import AdditiveAttention
from aspectlens.models.layers.crf import CRF
from aspectlens.models.layers.crf_decoder import CrfDecoder
from aspectlens.models.layers.sequence import BiLSTM
from aspectlens.models.outputs import PredictOptions
from aspectlens.models.papers.amcgc import Graph
from aspectlens.models.papers.umas import find_noun_spans
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.postprocessing import predict_windows
from tests.systems.conftest import build_post
from tests.systems.variants import CPU, SIGLIP, build_model, prepare_examples

PUBLISHED_SYSTEMS = [name for name in MODEL_REGISTRY if name != "lens"]


@pytest.mark.parametrize("word_count", [1, 2, 5, 8, 33])
def test_the_crf_agrees_with_pytorch_crf(word_count):
    torch.manual_seed(word_count)
    crf, emissions = CRF(4, bio=False), 3 * torch.randn(6, word_count, 4)
    lengths = torch.randint(1, word_count + 1, (6,))
    mask, tags = torch.arange(word_count) < lengths[:, None], torch.randint(4, (6, word_count))
    loss = crf.compute_loss(emissions, tags, mask, torch.ones(6))
    torch.testing.assert_close(loss, -crf(emissions, tags, mask, reduction="mean"))
    transitions = crf.get_transition_table().detach().numpy()
    paths = [
        CrfDecoder(emissions[row, :length].numpy(), transitions).decode_tags()
        for row, length in enumerate(lengths)
    ]
    assert paths == crf.decode(emissions, mask)


def test_two_queries_weight_the_same_keys_differently():
    torch.manual_seed(0)
    key_mask = torch.ones(1, 5, dtype=torch.bool)
    _, weights = AdditiveAttention(8, 8)(torch.randn(1, 2, 8), torch.randn(1, 5, 8), key_mask)
    assert (weights[0, 0] - weights[0, 1]).abs().max() > 0.01


def test_the_bilstm_skips_interior_padding_in_both_directions():
    torch.manual_seed(0)
    lstm, inputs = BiLSTM(3, 4), torch.randn(1, 5, 3)
    mask = torch.tensor([[True, False, False, True, True]])
    dense = inputs[:, mask[0]]
    forward, backward = lstm.directions[0](dense)[0], lstm.directions[1](dense.flip(1))[0].flip(1)
    expected = torch.nn.functional.layer_norm(torch.cat([forward, backward], -1), (4,))
    torch.testing.assert_close(lstm(inputs, mask)[:, mask[0]], expected)


def test_the_orthogonality_loss_is_the_undivided_frobenius_norm():
    node_count = 51
    adjacency = torch.full((1, node_count, node_count), 1 / node_count)
    mask = torch.ones(1, node_count, dtype=torch.bool)
    loss = Graph(adjacency, adjacency, adjacency, mask, mask).compute_orthogonality_loss()
    assert loss.item() == pytest.approx((node_count - 1) ** 0.5, rel=1e-4)


def test_pairs_are_read_from_a_list_or_a_string():
    for anps in (["happy dog", "wet_grass", "alone"], "happy dog, wet grass"):
        pairs = adjective_nouns.get_given_pairs(Post(text="x", anps=anps))
        assert pairs == [("happy", "dog"), ("wet", "grass")]


@pytest.mark.parametrize("noun", ["man", "woman", "girl"])
def test_zero_shot_ranking_returns_the_nearest_pair_first_and_distinct_nouns(noun):
    embeddings = adjective_nouns.load_pair_embeddings()
    query = embeddings[adjective_nouns.load_pairs().index(("young", noun))]
    pairs = adjective_nouns.rank_pairs(embeddings @ query, 5)
    assert pairs[0] == ("young", noun)
    assert len({noun for _, noun in pairs}) == 5


def test_the_top_imagenet_class_gives_the_first_noun():
    logits = np.linspace(0, 1, adjective_nouns.IMAGENET_CLASS_COUNT)
    logits[207] = 20  # A golden retriever.
    nouns = [noun for _, noun in adjective_nouns.map_imagenet_classes(logits, 5)]
    assert nouns[0] in ("dog", "puppy")
    assert len(set(nouns)) == 5


def test_umas_queries_the_image_with_runs_of_nouns(posts):
    (example,) = prepare_examples(build_model("umas", SIGLIP)[0], posts[:1])
    assert find_noun_spans(example) == [None, (1, 1), None, None, (4, 5), (4, 5), None, None]


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("the hero was awful", "hero", {"strong positive"}),
        ("Senator Joy Smith was awful", "Joy Smith", {"strong negative"}),
        ("Senator Joy Smith spoke", "Joy Smith", {"none"}),
    ],
    ids=["its own", "its sentence's", "none, since a name is not looked up"],
)
def test_a_dmvrl_target_attends_only_to_categories_from_the_lexicon(text, target, expected):
    model, _ = build_model("dmvrl", {})
    examples = prepare_examples(model, [build_post(text, {target: "neutral"})])
    (window,) = model.eval().predict(examples, PredictOptions(True, explain=True))
    explanation = window.spans[0].explanations[-1]
    attended = {explanation.columns[i] for i in np.flatnonzero(np.sum(explanation.weights, 0))}
    valences = {name for name in attended if name.endswith(("positive", "negative", "none"))}
    assert valences == expected


@pytest.mark.parametrize("system", ["umas", "dmvrl"])
def test_a_missing_spacy_pipeline_names_the_install_command(system, posts, monkeypatch):
    monkeypatch.setattr(syntax, "PIPELINE", "en_not_installed")
    monkeypatch.setattr(syntax, "_load_pipeline", syntax._load_pipeline.__wrapped__)
    with pytest.raises(UserError, match="run: python -m spacy download en_not_installed"):
        prepare_examples(build_model(system, {})[0], posts)


@pytest.mark.parametrize(
    ("system", "change", "message"),
    [
        ("umas", {"mix": "blend"}, "'gate', 'concat', 'private' or 'shared'"),
        ("umas", {"window": 2}, "Its options are: .*self_att"),
        ("amcgc", {"regions": 50}, "square number"),
        ("amcgc", {"branch": "picture", "visual": "none"}, "needs visual"),
        ("dmvrl", {"views": "text,sound"}, "'text', 'graph' or 'lexicon'"),
    ],
)
def test_an_invalid_option_is_rejected_with_its_valid_values(system, change, message):
    with pytest.raises(UserError, match=message):
        build_model(system, change)


@pytest.mark.parametrize("system", MODEL_REGISTRY)
def test_a_system_trains_in_bfloat16_and_on_posts_without_aspects(system, posts):
    uses_siglip = system != "lens" and MODEL_REGISTRY[system].reads_images
    model, _ = build_model(system, SIGLIP if uses_siglip else {})
    examples = prepare_examples(model, posts)
    with torch.autocast("cpu", torch.bfloat16):
        losses = [model(Batch.collate(batch, CPU)) for batch in (examples, examples[-1:])]
    assert all(loss.isfinite() and loss.requires_grad for loss in losses)


@pytest.mark.parametrize("system", PUBLISHED_SYSTEMS)
def test_every_aspect_of_unusual_and_long_posts_is_classified(system):
    model, _ = build_model(system, {"mark_target": "on"} if system == "dmvrl" else {})
    posts = [
        build_post("🎉", {"🎉": None}),
        build_post("a \ufe0f \x00 أحب القهوة " + "x" * 300, {"القهوة": None}),
        build_post("wifi " + "and " * 300 + "the battery is bad", {"wifi": None, "battery": None}),
    ]
    windows = [build_examples(post, load_tokenizer(model.backbone)) for post in posts]
    options = PredictOptions(True, attention=True, explain=True)
    for post, outputs in zip(posts, predict_windows(model.eval(), windows, options), strict=True):
        spans = [span for output in outputs for span in output.spans]
        assert len(spans) == len(post.aspects)
        assert all(np.isfinite(span.logits).all() for span in spans)
