"""The loop's experiment. Results are appended to a JSON Lines file, so that a rerun resumes."""

import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aspectlens.annotations.schema import Post
from aspectlens.models.config import DEFAULT_BACKBONE
from aspectlens.services.evaluation.metrics import count_matches
from aspectlens.services.inference.predictor import predict
from aspectlens.services.informativeness import compute_informativeness
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.train import train
from benchmarks.loop.annotator import compute_mean_actions
from recipes.corpora import load_corpus, load_training_posts

LABEL_COUNTS = (100, 200, 400, 800)
ORDERS = ("random", "informative")
FORGETTING_LABEL_COUNT = 400  # This round is also scored on Twitter-17.
RESULTS_FILE = "results.jsonl"


@dataclass(frozen=True)
class Preset:
    backbone: str
    initial_settings: TrainSettings
    retraining_settings: TrainSettings


BASE_PRESET = Preset(DEFAULT_BACKBONE, TrainSettings(3, 16), TrainSettings(frozen_layer_count=0))
# This encoder needs higher learning rates than the defaults, which suit roberta-base.
SMALL_PRESET = Preset(
    "sentence-transformers/all-MiniLM-L6-v2",
    TrainSettings(2, 16, 1e-3, 3e-3),
    TrainSettings(4, 16, 1e-3, 2.5e-3, frozen_layer_count=0),
)


def load_laptop_reviews(data_directory: Path, seed: int) -> list[Post]:
    posts = load_training_posts(data_directory, "lap14")
    return random.Random(seed).sample(posts, len(posts))


def score_model(gold: list[Post], model: Path | str, review_set: bool = False) -> dict[str, float]:
    """The scores of the model's own spans."""
    predicted = list(predict(gold, str(model), wait_for_export=True))
    return count_matches(gold, predicted, review_set=review_set).compute_scores()


def read_results(directory: Path) -> list[dict[str, Any]]:
    path = directory / RESULTS_FILE
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


@dataclass(frozen=True)
class Experiment:
    data_directory: Path
    results_directory: Path
    checkpoints_directory: Path
    preset: Preset

    @property
    def initial_model(self) -> Path:
        return self.results_directory / "twitter-only"

    def train_initial_model(self) -> None:
        """Twitter's images are not public, so the initial model reads text only."""
        if self._has_result(labels=0):
            return
        train(
            load_training_posts(self.data_directory, "twitter15", "twitter17"),
            self.initial_model,
            fresh=True,
            dev=load_corpus(self.data_directory, "twitter17").dev[:150],
            config_overrides={"picture_backbone": None, "backbone": self.preset.backbone},
            settings=self.preset.initial_settings,
        )
        self._append_result(labels=0, **self._score_corpora(self.initial_model, with_twitter=True))

    def run_rounds(self, order: str, seed: int) -> None:
        """As in the app, the previous round's model ranks, suggests and is fine-tuned."""
        if self._has_result(order=order, seed=seed, labels=LABEL_COUNTS[-1]):
            return
        pool, model = load_laptop_reviews(self.data_directory, seed), self.initial_model
        labelled: list[Post] = []
        results = []
        for label_count in LABEL_COUNTS:
            if order == "informative":  # The pool is already shuffled.
                priorities = [compute_informativeness(post) for post in predict(pool, str(model))]
                pool = [pool[i] for i in sorted(range(len(pool)), key=lambda i: -priorities[i])]
            batch_size = label_count - len(labelled)
            batch, pool = pool[:batch_size], pool[batch_size:]
            actions = compute_mean_actions(batch, str(model))
            labelled += batch
            parent, model = model, self.checkpoints_directory / f"{order}-{seed}-{label_count}"
            settings = replace(self.preset.retraining_settings, seed=seed, resumable=False)
            train(labelled, model, model=str(parent), settings=settings)
            aspect_count = sum(len(post.aspects or ()) for post in labelled)
            scores = self._score_corpora(model, label_count == FORGETTING_LABEL_COUNT)
            results.append({"labels": label_count, "aspects": aspect_count} | actions | scores)
        for result in results:
            self._append_result(order=order, seed=seed, **result)

    def _score_corpora(self, model: Path, with_twitter: bool) -> dict[str, float]:
        laptops = load_corpus(self.data_directory, "lap14")
        corpora = {"lap14 dev": laptops.dev, "lap14 test": laptops.test}
        if with_twitter:
            corpora["twitter17 test"] = load_corpus(self.data_directory, "twitter17").test
        return {name: score_model(gold, model)["pair_f1"] for name, gold in corpora.items()}

    def _has_result(self, **expected: Any) -> bool:
        results = read_results(self.results_directory)
        return any(expected.items() <= result.items() for result in results)

    def _append_result(self, **result: Any) -> None:
        with (self.results_directory / RESULTS_FILE).open("a") as file:
            file.write(json.dumps(result) + "\n")
