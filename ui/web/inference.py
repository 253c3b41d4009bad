"""Prediction for pages and the HTTP API: access to models, visitors' budget, warm-up, ZeroGPU."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from threading import Event, Thread
from typing import Any

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import Post
from aspectlens.models.encoders.hub import list_active_downloads
from aspectlens.services.model_store import DEFAULT_MODEL, list_models
from aspectlens.services.settings import Settings
from aspectlens.ui.web.auth import Caller, get_current_caller

GPU_SECONDS = 20
# What a post and an image cost a visitor beyond the text's length, in characters.
POST_COST, IMAGE_COST = 20, 300

log = logging.getLogger(__name__)
warm_up_finished = Event()  # Set when the first attempt has ended, successfully or not.


def list_model_names(caller: Caller) -> list[str]:
    """A team's own models were trained on its data, so visitors get only the shipped ones."""
    return [model.name for model in list_models() if model.shipped or caller.user]


def charge_model_time(caller: Caller, character_count: int) -> None:
    """Raise BudgetError if `caller` is a visitor who may not analyse that much more text."""
    if caller.budget:
        caller.budget.charge_characters(caller.address, character_count)


def predict_post(
    post: Post, model: str = DEFAULT_MODEL, *, use_zero_gpu: bool = True, **options: Any
) -> Post:
    """Predict one post for the current caller. `options` are those of `predict_one`."""
    with _acquire_model(model, [post]):
        if use_zero_gpu and (predict_on_gpu := get_zero_gpu_predictor()):
            try:
                return predict_on_gpu(post, model, **options | {"device": "cuda"})
            except Exception as error:  # The scheduler's client raises many unrelated types.
                log.debug("ZeroGPU raised %s; predicting on the CPU.", type(error).__name__)
        return _predict_one(post, model, **options)


def predict_posts(posts: Sequence[Post], model: str = DEFAULT_MODEL, **options: Any) -> list[Post]:
    """Predict several posts for the current caller. `options` are those of `predict`."""
    from aspectlens.services.inference.predictor import predict

    with _acquire_model(model, posts):
        return list(predict(posts, model, **options))


@contextmanager
def _acquire_model(model: str, posts: Sequence[Post]) -> Iterator[None]:
    """Check that the caller may use `model`. A visitor is charged, and waits for a slot."""
    caller = get_current_caller()
    if not _is_shipped(model) and model not in (names := list_model_names(caller)):
        raise UserError(
            f"There is no such model. Choose one of: {', '.join(names)}.", "unknown_model"
        )
    charge_model_time(
        caller, sum(POST_COST + len(post.text) + IMAGE_COST * bool(post.picture) for post in posts)
    )
    warm_up_finished.wait()
    with caller.budget.model_slots if caller.budget else nullcontext():
        yield


def _is_shipped(model: str) -> bool:
    """Whether `model` names a shipped model, without reading every config as `list_models` does."""
    user_directory = Settings.from_environment().models_directory
    return model in _list_shipped_names() and not (user_directory / model).is_dir()


@cache
def _list_shipped_names() -> tuple[str, ...]:
    return tuple(model.name for model in list_models() if model.shipped)


def _predict_one(post: Post, model: str, **options: Any) -> Post:
    from aspectlens.services.inference.predictor import predict_one

    return predict_one(post, model, **options)


@cache
def get_zero_gpu_predictor() -> Callable[..., Post] | None:
    """The predictor that requests a GPU for each call, with ASPECTLENS_DEVICE=cuda on ZeroGPU.

    Call it before the app launches: ZeroGPU starts only an app with a `spaces.GPU` function.
    """
    settings = Settings.from_environment()
    if not settings.on_zero_gpu:
        return None
    import spaces

    predict_on_gpu = spaces.GPU(duration=GPU_SECONDS)(_predict_one)
    return predict_on_gpu if settings.requested_device == "cuda" else None


def start_warm_up() -> None:
    Thread(target=_warm_up, name="warm-up", daemon=True).start()


def _warm_up() -> None:
    try:
        from aspectlens.services.inference.predictor import warm_up

        warm_up(DEFAULT_MODEL)
    except UserError as error:
        # Each prediction retries, and shows the error on the page for as long as it persists.
        print(f"Error: {error}", file=sys.stderr, flush=True)
    finally:
        warm_up_finished.set()


def describe_warm_up_progress() -> str:
    for download in list_active_downloads():
        received, total = download.received_bytes / 10**6, download.total_bytes / 10**6
        return f"Downloading {download.repository}, once only: {received:.0f} of {total:.0f} MB…"
    return "Loading the model…"
