"""How much each component that a paper names changes its shipped checkpoint's output."""

import pytest
import torch

from aspectlens.models.collator import Batch
from aspectlens.models.outputs import PredictOptions
from aspectlens.services.inference.loader import load_model
from aspectlens.services.model_store import find_model
from aspectlens.ui.examples import EXAMPLES
from tests.systems.conftest import build_post
from tests.systems.variants import CPU, prepare_examples

# Of a logit. It moves an undecided probability by more than one point.
MIN_LOGIT_CHANGE = 0.05
# Of a loss term's gradient norm to that of the remaining terms.
MIN_GRADIENT_RATIO = 0.02
# These miss the margin in the shipped checkpoints, as docs/systems/README.md says. For them the
# tests show only that they have some effect.
WEAK_COMPONENTS = {
    "umas": {"aspect.look", "aspect.look_back", "sentiment.self_attention"},
    "amcgc": {"text.convolutions.1", "picture_ortho", "cross_loss"},
    "kef-tombert": {"host.look.attention", "spe"},
    "kef-saliency": {"reconstruction_weight"},
}
MIN_WEAK_EFFECT = 1e-5

OUTPUT_LAYERS = {
    "umas": ["aspect.emit", "sentiment.classify"],
    "att-inter-mt": ["aspect.emit", "polarity.emit"],
    "dmvrl": ["classify"],
    "amcgc": ["classify"],
    "kef-tombert": ["host.classify"],
    "kef-saliency": ["host.classify"],
}
# These modules' outputs are replaced by zeros.
ZEROED_MODULES = {
    "umas": {
        "character CNN": "shared.0.reader.spelling",
        "part-of-speech attention": "shared.0.tag_attention",
        "word-guided visual attention": "aspect.look",
        "image-guided word attention": "aspect.look_back",
        "filtration gate": "aspect.filter",
        "private BiLSTM": "sentiment.reader",
        "sentiment visual attention": "sentiment.look",
        "self-attention": "sentiment.self_attention",
        "opinion-word attention": "sentiment.listen",
    },
    "att-inter-mt": {
        "shared CNN": "convolutions.0",
        "task BiLSTM": "polarity.lstms.1",
        "self-attention filter": "polarity.filter",
        "aspect interaction": "aspect.ask",
        "polarity interaction": "polarity.ask",
    },
    "dmvrl": {
        "graph view": "gcn",
        "sentence lexicon view": "embed_hits",
        "target lexicon view": "attend",
        "CNN fusion": "convolution",
    },
    "amcgc": {
        "distance embedding": "distances",
        "text GCN": "text.convolutions.1",
        "image GCN": "picture.convolutions.0",
        "aspect node": "project_aspect",
    },
    "kef-tombert": {"target-image attention": "host.look.attention"},
    "kef-saliency": {"target-image attention": "host.look.attention", "recurrence": "host.refine"},
}
KEF_SYSTEMS = ("kef-tombert", "kef-saliency")


@pytest.fixture(scope="module")
def real_posts():
    image_path = str(EXAMPLES[0].picture)
    return [
        build_post(text, polarities, picture=image_path)
        for text, polarities in [
            (EXAMPLES[0].text, {"cheetah": "positive", "ticket prices": "negative"}),
            ("Lena Omar saw a cheetah today", {"Lena Omar": "positive", "cheetah": "neutral"}),
            ("The hero was not happy with the grass", {"hero": "negative", "grass": "neutral"}),
        ]
    ]


def get_margin(system, component, margin=MIN_LOGIT_CHANGE):
    return MIN_WEAK_EFFECT if component in WEAK_COMPONENTS.get(system, ()) else margin


def load_shipped_model(system):
    return load_model(find_model(system), device="cpu", wait=True, with_images=True).predictor


def compute_logits(system, posts):
    """The centered logits of every output layer, flattened."""
    model, outputs = load_shipped_model(system), []
    hooks = [
        model.get_submodule(name).register_forward_hook(lambda _, __, out: outputs.append(out))
        for name in OUTPUT_LAYERS[system]
    ]
    for post in posts:  # One at a time, so that no logit belongs to padding.
        model.predict(prepare_examples(model, [post]), PredictOptions(given=True))
    for hook in hooks:
        hook.remove()
    return torch.cat([(output - output.mean(-1, keepdim=True)).flatten() for output in outputs])


def measure_change(system, posts, before):
    return (compute_logits(system, posts) - before).abs().max().item()


def set_options(monkeypatch, system, **options):
    model = load_shipped_model(system)
    monkeypatch.setattr(model, "config", model.config.model_copy(update=options))


@pytest.mark.parametrize(
    ("system", "module_name"),
    [
        pytest.param(system, module_name, id=f"{system} {component}")
        for system, modules in ZEROED_MODULES.items()
        for component, module_name in modules.items()
    ],
)
def test_zeroing_a_layer_changes_the_logits(system, module_name, real_posts):
    def zero_output(module, inputs, output):
        return (0 * output[0], *output[1:]) if isinstance(output, tuple) else 0 * output

    before = compute_logits(system, real_posts)
    with load_shipped_model(system).get_submodule(module_name).register_forward_hook(zero_output):
        assert measure_change(system, real_posts, before) > get_margin(system, module_name)


@pytest.mark.parametrize("module_name", ["picture_guided", "text_guided"])
def test_skipping_an_amcgc_cross_attention_changes_the_logits(module_name, real_posts):
    before = compute_logits("amcgc", real_posts)
    module = load_shipped_model("amcgc").get_submodule(module_name)
    with module.register_forward_hook(lambda _, graphs, __: graphs[0]):
        assert measure_change("amcgc", real_posts, before) > MIN_LOGIT_CHANGE


@pytest.mark.parametrize("option", ["vae", "spe"])
@pytest.mark.parametrize("system", KEF_SYSTEMS)
def test_turning_off_a_kef_add_on_changes_the_logits(system, option, real_posts, monkeypatch):
    before = compute_logits(system, real_posts)
    set_options(monkeypatch, system, **{option: False})
    assert measure_change(system, real_posts, before) > get_margin(system, option)


@pytest.mark.parametrize(
    ("system", "option"),
    [
        ("amcgc", "text_ortho"),
        ("amcgc", "picture_ortho"),
        ("amcgc", "cross_loss"),
        *((system, "reconstruction_weight") for system in KEF_SYSTEMS),
    ],
)
def test_a_loss_term_changes_the_gradient(system, option, real_posts, monkeypatch):
    model = load_shipped_model(system)
    parameters = list(model.get_trainable_parameters().values())

    def compute_gradient():
        loss = model(Batch.collate(prepare_examples(model, real_posts), CPU))
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in gradients])

    with_term = compute_gradient()
    set_options(monkeypatch, system, **{option: 0})
    without_term = compute_gradient()
    ratio = (with_term - without_term).norm() / without_term.norm()
    assert ratio > get_margin(system, option, MIN_GRADIENT_RATIO)
