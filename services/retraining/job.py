"""The steps of a run: snapshot the labels, train, score on the test split, and keep the model."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mean
from threading import Lock
from typing import Any

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.db import runs
from aspectlens.annotations.db.projects import get_project
from aspectlens.annotations.db.queries import list_training_posts
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import DOMAINS, Post
from aspectlens.models.config import CheckpointConfig
from aspectlens.services.evaluation.comparison import Predictions, compare_models, score_predictions
from aspectlens.services.evaluation.evaluate import predict_for_scoring
from aspectlens.services.prediction import is_worth_exporting
from aspectlens.services.retraining.launch import get_run_directory
from aspectlens.services.retraining.library import get_models_directory
from aspectlens.services.training.settings import TrainProgress, TrainSettings

LOSS_POINT_COUNT = 40
RESCORED_MODEL_COUNT = 8  # The newest models, in addition to the project's first.
DOMAIN_RATIO = 0.5  # So that the model also works when it is given no domain.

Records = dict[str, dict[str, Any]]


class RetrainingJob:
    def __init__(self, store: Store, run: runs.Run) -> None:
        self.store, self.run = store, run
        self.project = get_project(store, run.project)
        self.directory = get_run_directory(store, run.id)
        # The heartbeat thread reads it, so it is replaced and never mutated.
        self.progress: dict[str, Any] = run.progress or {"losses": [], "dev_scores": []}
        self.commit_lock = Lock()
        self._model_directory = self.directory / "model"
        self._recent_losses: list[float] = []

    def execute(self) -> None:
        self._set_stage("Reading the labels")
        posts = self.load_snapshot()
        test_posts = [post for post in posts if post.split == "test"]
        candidate = self.run.model
        records: Records = {self.run.parent: {}, candidate: {}}
        if self.run.settings:
            records[candidate] = self._train([post for post in posts if post.split != "test"])
            candidate = str(self._model_directory)

        self._set_stage("Comparing on the test posts")
        old, new = (self._predict(test_posts, model) for model in (self.run.parent, candidate))
        comparison = compare_models(test_posts, old, new)
        test_set = comparison.model_dump(include={"posts", "measure"})
        test_set |= {"test": self._hash_test_set(test_posts), "at": time.time()}
        for name, scores in zip((self.run.parent, self.run.model), comparison.scores, strict=True):
            records[name]["scores"] = test_set | scores
        # Earlier models are scored again, so that the learning curve uses one test set.
        earlier = runs.list_model_records(self.store, self.run.project)
        for record in earlier[:1] + earlier[1:][-RESCORED_MODEL_COUNT:]:
            if record.name not in records and record.scores["test"] != test_set["test"]:
                self._set_stage(f"Scoring {record.name} on the same posts")
                with suppress(UserError):  # The model has been removed or damaged since.
                    scores = score_predictions(test_posts, self._predict(test_posts, record.name))
                    records[record.name] = {"scores": test_set | scores}
        self._commit(records, comparison.model_dump(mode="json"))

    def load_snapshot(self) -> list[Post]:
        """The labels at the start of the run, even when it is resumed."""
        path = self.directory / "labels.jsonl"
        if not path.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                for post in list_training_posts(self.store, self.run.project):
                    post.domain = post.domain if post.domain in DOMAINS else self.project.domain
                    file.write(f"{json.dumps(post.to_record())}\n".encode())
        with path.open("rb") as snapshot:
            return [Post.from_record(json.loads(line)) for line in snapshot]

    def _train(self, posts: Sequence[Post]) -> dict[str, Any]:
        """Train unless an interrupted run already has, and return the new model's record."""
        done_marker = self.directory / "trained"
        if not done_marker.exists():
            self._set_stage("Loading the model")
            from aspectlens.services.training.train import train

            settings = TrainSettings.from_record(self.run.settings or {})
            if any(post.domain for post in posts):
                settings = replace(settings, domain_ratio=DOMAIN_RATIO)
            train(
                posts,
                self._model_directory,
                model=self._resolve_model(self.run.parent),
                categories=[category.name for category in self.project.categories],
                settings=settings,
                on_progress=self._record_progress,
            )
            done_marker.touch()
        stored_settings = CheckpointConfig.read(self._model_directory).training["settings"]
        return {
            "parent": self.run.parent,
            "snapshot": _hash_texts(post.model_dump_json() for post in posts),
            "label_count": len(posts),
            "settings": stored_settings,
            "seed": stored_settings["seed"],
        }

    def _resolve_model(self, name: str) -> str:
        """The model that `name` stands for under the project's scheme."""
        return self.project.model_copy(update={"model": name}).effective_model

    def _predict(self, posts: Sequence[Post], model: str) -> Predictions:
        return predict_for_scoring(
            posts,
            self._resolve_model(model),
            scheme=self.project.scheme,
            categories=self.project.categories,
            domain=self.project.domain,
            use_export=is_worth_exporting(posts),
        )

    def _hash_test_set(self, posts: Sequence[Post]) -> str:
        """Equal for two runs only if their scores are comparable."""
        settings = self.project.model_dump_json(include={"scheme", "categories"})
        return _hash_texts([settings, *(post.model_dump_json() for post in posts)])

    def _commit(self, records: Records, result: dict[str, Any]) -> None:
        destination = get_models_directory(self.store) / self.run.model
        with self.commit_lock:
            if self.run.settings:
                config = CheckpointConfig.read(self._model_directory)
                config.training["snapshot"] = records[self.run.model]["snapshot"]
                config.scores = {"project test": result["scores"][1]} if result["posts"] else {}
                config.write(self._model_directory)
                self._model_directory.rename(destination)
            is_stored = False
            try:
                is_stored = runs.finish_run(self.store, self.run, records, result, self.progress)
            finally:
                if self.run.settings and not is_stored:  # Just cancelled, or the database failed.
                    destination.rename(self._model_directory)
            shutil.rmtree(self.directory)

    def _set_stage(self, stage: str) -> None:
        self.progress = self.progress | {"stage": stage, "seconds_left": None}

    def _record_progress(self, progress: TrainProgress) -> None:
        """A loss point is the mean since the last one. A resumed run replaces repeated steps."""
        step, losses, dev_scores = (
            progress.step,
            self.progress["losses"],
            self.progress["dev_scores"],
        )
        if progress.dev_score is not None:
            dev_scores = _append_point(dev_scores, step, progress.dev_score)
        else:
            self._recent_losses.append(progress.loss)
            if len(self._recent_losses) * LOSS_POINT_COUNT >= progress.total_steps:
                losses = _append_point(losses, step, round(mean(self._recent_losses), 4))
                self._recent_losses = []
        self.progress = {
            "stage": f"Training, epoch {progress.epoch}",
            "step": step,
            "steps": progress.total_steps,
            "seconds_left": round(progress.remaining_seconds),
            "losses": losses,
            "dev_scores": dev_scores,
        }


def _append_point(points: list[list[float]], step: int, value: float) -> list[list[float]]:
    return [*(point for point in points if point[0] < step), [step, value]]


def _hash_texts(texts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(text.encode())
    return digest.hexdigest()[:16]
