"""The shipped checkpoints, and the recipe step that ships the published systems'."""

import json
import shutil

import pytest
from gradio_client import Client

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import set_model
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.accounts import get_local_user
from aspectlens.models import checkpoint
from aspectlens.models.config import CARD_FILE, SHIPPED_DIRECTORY, WEIGHTS_FILE, CheckpointConfig
from aspectlens.models.encoders import image_runtime
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.services import model_store
from aspectlens.services.inference.predictor import predict_one, warm_up
from aspectlens.services.suggestions import SuggestionService
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from aspectlens.ui.examples import COMPARE_EXAMPLE, EXAMPLES
from recipes.papers import results
from recipes.papers.runs import RUNS
from recipes.papers.tables import write_tables
from tests.helpers import ROOT
from tests.systems.conftest import build_post
from tests.systems.variants import build_model

PUBLISHED_MODELS = [model_store.find_model(name) for name in MODEL_REGISTRY if name != "lens"]


@pytest.mark.parametrize("model", PUBLISHED_MODELS, ids=lambda model: model.name)
def test_a_shipped_checkpoint_is_scored_and_separates_polarities(model):
    assert ("pointing" in model.scores) == model.reads_images
    run = next(run for run in RUNS if run.name == model.name)
    card = (model.directory / CARD_FILE).read_text(encoding="utf-8")
    assert all(results.DATA_DESCRIPTIONS[name] in card for name in run.train_sets)
    texts = ("So happy for the wonderful Lena Omar, I love her!", "The awful Lena Omar lied again.")
    positive, negative = (
        predict_one(build_post(text, {"Lena Omar": None}), model.name, given=True).aspects[0]
        for text in texts
    )
    assert (positive.polarity, negative.polarity) == ("positive", "negative")


def test_image_models_share_one_encoding_and_point_at_the_named_object(tmp_path, monkeypatch):
    names = [model.name for model in PUBLISHED_MODELS if model.reads_images]
    for name in names:
        warm_up(name, wait=True, with_images=True)
    feeds, run_session = [], image_runtime.run_session

    def record_feed(session, feed):
        feeds.append(feed)
        return run_session(session, feed)

    monkeypatch.setattr(image_runtime, "run_session", record_feed)
    image_path = shutil.copy(EXAMPLES[0].picture, tmp_path)
    text = "The cheetah was magnificent, but the wifi was slow."
    post = build_post(text, {"cheetah": None, "wifi": None}, picture=image_path)
    for name in names:
        cheetah, wifi = predict_one(post, name, given=True, attention=True, explain=True).aspects
        assert cheetah.explanations
        assert cheetah.attention.in_picture > 0.5 > wifi.attention.in_picture, name
    assert sum("pixels" in feed for feed in feeds) == 1


def test_the_models_disagree_on_the_post_that_compare_opens_with():
    post = Post(text=COMPARE_EXAMPLE.text, picture=str(COMPARE_EXAMPLE.picture))
    polarities_by_span = {}
    for name in MODEL_REGISTRY:
        for aspect in predict_one(post, name).aspects:
            polarities_by_span.setdefault(aspect.text, set()).add(aspect.polarity)
    assert max(map(len, polarities_by_span.values())) > 1


def test_the_shipped_checkpoints_are_within_their_size_limits():
    sizes = [(model.directory / WEIGHTS_FILE).stat().st_size for model in PUBLISHED_MODELS]
    assert sum(sizes) < 20_000_000
    assert sum(path.stat().st_size for path in SHIPPED_DIRECTORY.rglob("*.*")) < 60_000_000


@pytest.mark.parametrize("name", ["umas", "kef-tombert"], ids=["a tagger", "a classifier"])
def test_a_published_system_suggests_for_a_project(name, home):
    with open_store(home) as store:
        post = Post(text="The pasta was wonderful", picture=str(EXAMPLES[0].picture), split="train")
        import_posts(store, "food", [post])
        set_model(store, "food", name)
        (task,) = SuggestionService(store).lease_tasks("food", get_local_user(store))
    assert task.suggestion.model == name
    aspects = task.suggestion.annotation.aspects
    assert [(aspect.text, aspect.polarity) for aspect in aspects] == [("pasta", "positive")]


def test_a_published_system_answers_the_api(server):
    client = Client(server.url, verbose=False)
    record = client.predict("The waiter was rude", None, "dmvrl", False, api_name="/predict_with")
    assert (record["model"], record["aspects"][0]["polarity"]) == ("dmvrl", "negative")


def test_a_model_trained_from_a_shipped_one_holds_its_own_encoder(tmp_path):
    posts = [build_post("the soup was cold", {"soup": "negative"})]
    config = train(posts, tmp_path, model="amcgc", settings=TrainSettings(1, resumable=False))
    assert config.shared_encoder is None
    parameter_names = checkpoint.load_checkpoint(tmp_path).get_trainable_parameters()
    assert any("lora" in name for name in parameter_names)


def test_a_checkpoint_for_another_shared_encoder_is_rejected():
    config = CheckpointConfig.read(SHIPPED_DIRECTORY / "amcgc")
    config.shared_encoder.digest = "0" * 16
    with pytest.raises(UserError, match="another version of lens"):
        checkpoint.load_checkpoint(SHIPPED_DIRECTORY / "amcgc", config)


def test_every_run_of_the_recipe_has_a_unique_key():
    assert len({run.key for run in RUNS}) == len(RUNS)


def test_the_best_seed_on_dev_is_shipped_and_ablations_are_averaged(tmp_path):
    (tmp_path / "runs").mkdir()
    for key, dev_score, test_score in [
        ("dmvrl_seed0", 70, 90),
        ("dmvrl_seed1", 75, 80),
        ("dmvrl_full_seed0", 0, 60),
        ("dmvrl_full_seed1", 0, 62),
    ]:
        result = {"dev_scores": [dev_score], "scores": {"news-mt": {"accuracy": test_score}}}
        (tmp_path / "runs" / f"{key}.json").write_text(json.dumps(result))
    checkpoint.save_checkpoint(*build_model("dmvrl", {}), tmp_path / "checkpoints/dmvrl_seed1")
    shipped = shutil.copytree(SHIPPED_DIRECTORY, tmp_path / "shipped")
    pages = shutil.copytree(ROOT / "docs/systems", tmp_path / "pages")

    ((run, result),) = results.select_checkpoints(tmp_path)
    results.ship_checkpoint(run, result["scores"], tmp_path / "checkpoints" / run.key, shipped)
    write_tables(results.load_results(tmp_path), shipped, pages)
    table = (pages / "dmvrl.md").read_text(encoding="utf-8")
    assert "| News mt accuracy | 80.0 | 85.3, DMVRL |" in table
    assert "| `full` | 2 | 61.0 ± 1.4 |" in table
    # The other pages already match their checkpoints.
    for name in ("umas.md", "att-inter-mt.md", "amcgc.md", "kef.md"):
        assert (pages / name).read_bytes() == (ROOT / "docs/systems" / name).read_bytes()
