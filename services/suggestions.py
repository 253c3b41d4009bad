"""Suggestions from each project's model, predicted in the background ahead of the queue."""

import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Iterable

from aspectlens.annotations.db.projects import get_project, list_projects
from aspectlens.annotations.db.store import Store, iter_chunks
from aspectlens.annotations.db.suggestions import (
    find_unchecked_posts,
    find_unranked_posts,
    find_unsuggested_posts,
    save_priorities,
    save_suggestions,
)
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow import queue
from aspectlens.annotations.workflow.accounts import User
from aspectlens.annotations.workflow.queue import Task
from aspectlens.services.informativeness import compute_informativeness
from aspectlens.services.model_store import find_model

PREFETCH_COUNT = 30
BATCH_SIZE = 4  # Small, so that a waiting request soon gets the model.
SWEEP_BATCH_SIZE = 32
POLL_SECONDS = 2.0  # How soon an import or a promotion by another process is noticed.
RETRY_SECONDS = 30.0

logger = logging.getLogger(__name__)


class SuggestionService:
    """The queue, with suggestions added. If a model fails, tasks come without suggestions."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._wake_event = threading.Event()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name="suggestions", daemon=True)
        self._leased_blind_posts: deque[tuple[str, int]] = deque(maxlen=1000)
        self._last_checked_ids: dict[str, int] = {}  # By project, while its labels are checked.
        self._failures: dict[str, tuple[float, str]] = {}  # By model: retry time and message.

    @property
    def error(self) -> str | None:
        """Why suggestions are missing, while they are."""
        return next((message for _, message in self._failures.copy().values()), None)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop_event.set()
        self._wake_event.set()
        if self._thread.is_alive():
            self._thread.join(timeout=5)  # It may be downloading a model.

    def lease_tasks(
        self, project: str, user: User, count: int = 3, exclude: Collection[int] = ()
    ) -> list[Task]:
        tasks = queue.lease_tasks(self._store, project, user, count, exclude)
        self._leased_blind_posts.extend((project, task.post_id) for task in tasks if task.blind)
        tasks = self._add_suggestions(tasks, user, review=False)
        self._wake_event.set()
        return tasks

    def open_task(self, post_id: int, user: User, review: bool = False) -> Task:
        task = queue.open_task(self._store, post_id, user, review)
        return self._add_suggestions([task], user, review)[0]

    def check_labels(self, project: str) -> bool:
        """Start predicting the labelled posts, to find likely errors. True until that is done."""
        after = self._last_checked_ids.get(project, 0)
        if not find_unchecked_posts(self._store, get_project(self._store, project), after, 1):
            return False
        self._last_checked_ids.setdefault(project, 0)
        self._wake_event.set()
        return True

    def run_once(self) -> bool:
        """Run one iteration of the background loop. Return whether work remains."""
        projects = {project.name: project for project in list_projects(self._store)}
        used_models = {project.effective_model for project in projects.values()}
        for model in self._failures.copy().keys() - used_models:
            del self._failures[model]
        # These suggestions are never shown. They are the baseline of `compute_anchoring`.
        while self._leased_blind_posts:
            name, post_id = self._leased_blind_posts.popleft()
            if name in projects:
                self._suggest_posts(projects[name], [post_id])
        for project in projects.values():
            post_ids = queue.list_upcoming_post_ids(self._store, project.name, PREFETCH_COUNT)
            self._suggest_posts(project, post_ids)
        started = time.monotonic()
        swept = [
            self._rank_batch(project) or self._check_batch(project) for project in projects.values()
        ]
        if any(swept):  # A sweep can take an hour, so its duty cycle is limited to 50%.
            self._stop_event.wait(time.monotonic() - started)
        return any(swept)

    def _run(self) -> None:
        while not self._stop_event.is_set():
            self._wake_event.clear()
            try:
                if not self.run_once():
                    self._wake_event.wait(POLL_SECONDS)
            except UserError as error:  # The database is down, or a project has just been deleted.
                logger.warning("Suggestions are paused: %s", error)
                self._stop_event.wait(POLL_SECONDS)
            except Exception:
                logger.exception("Suggestions are paused")
                self._stop_event.wait(RETRY_SECONDS)

    def _add_suggestions(self, tasks: list[Task], user: User, review: bool) -> list[Task]:
        post_ids = [
            task.post_id
            for task in tasks
            if not task.blind and not (task.suggestion and task.suggestion.fresh)
        ]
        if not post_ids:
            return tasks
        self._suggest_posts(get_project(self._store, tasks[0].project), post_ids)
        return [queue.open_task(self._store, task.post_id, user, review) for task in tasks]

    def _suggest_posts(self, project: Project, post_ids: list[int]) -> None:
        for batch in iter_chunks(
            find_unsuggested_posts(self._store, project, post_ids), BATCH_SIZE
        ):
            posts = find_unsuggested_posts(self._store, project, batch)  # Another thread may race.
            if predictions := self._try_predict(project, posts, for_display=True):
                version = find_model(project.effective_model, project.scheme).version
                save_suggestions(self._store, project, predictions, version=version)

    def _rank_batch(self, project: Project) -> bool:
        if project.order != "informative":
            return False
        posts = find_unranked_posts(self._store, project, SWEEP_BATCH_SIZE)
        priorities = {
            post_id: compute_informativeness(prediction)
            for post_id, prediction in self._try_predict(project, posts, for_display=False).items()
        }
        save_priorities(self._store, project, priorities)
        return bool(priorities)

    def _check_batch(self, project: Project) -> bool:
        if (after := self._last_checked_ids.get(project.name)) is None:
            return False
        posts = find_unchecked_posts(self._store, project, after, SWEEP_BATCH_SIZE)
        if not (predictions := self._try_predict(project, posts, for_display=False)):
            del self._last_checked_ids[project.name]
            return False
        version = find_model(project.effective_model, project.scheme).version
        save_suggestions(self._store, project, predictions, version=version, ready=False)
        self._last_checked_ids[project.name] = max(posts)
        return True

    def _try_predict(
        self, project: Project, posts: dict[int, Post], for_display: bool
    ) -> dict[int, Post]:
        """A prediction for each post, or none for `RETRY_SECONDS` after the model has failed."""
        model = project.effective_model
        retry_at, _ = self._failures.get(model, (0, ""))
        if not posts or self._stop_event.is_set() or time.monotonic() < retry_at:
            return {}
        try:
            predictions = list(_predict_posts(project, list(posts.values()), for_display))
        except Exception as error:  # Labelling must continue after any failure of a model.
            is_expected = isinstance(error, UserError)
            logger.warning("The model %s failed: %s", model, error, exc_info=not is_expected)
            cause = str(error) if is_expected else "See the server's log."
            message = f"The model {model} is making no suggestions. {cause}"
            self._failures[model] = (time.monotonic() + RETRY_SECONDS, message)
            return {}
        self._failures.pop(model, None)
        return dict(zip(posts, predictions, strict=True))


def add_project_categories(project: Project, predictions: Iterable[Post]) -> Iterable[Post]:
    """Set categories from the project's descriptions, unless its model was trained on them."""
    names = {category.name for category in project.categories}
    if not names or names == set(find_model(project.effective_model, project.scheme).categories):
        return predictions
    from aspectlens.services.categories.assignment import assign_categories

    return assign_categories(predictions, project.categories)


def _predict_posts(project: Project, posts: list[Post], for_display: bool) -> Iterable[Post]:
    """Unless `for_display`, skip images, attention maps and categories, which cost the most."""
    from aspectlens.services.inference.predictor import predict

    if not for_display:
        posts = [post.model_copy(update={"picture": None}) for post in posts]
    predictions = predict(
        posts,
        project.effective_model,
        scheme=project.scheme,
        attention=for_display,
        domain=project.domain,
    )
    return add_project_categories(project, predictions) if for_display else predictions
