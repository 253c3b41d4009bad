"""Patches to a running Gradio. requirements.txt bounds Gradio to the versions tested."""

import math
import os
import sys
import time
from collections import ChainMap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import gradio as gr
from gradio import processing_utils, queueing, route_utils, routes, state_holder, utils
from starlette.requests import Request

from aspectlens.ui.web.auth import get_caller

MAX_QUEUED_EVENTS = 10_000
ACTIVE_POLL_SECONDS, IDLE_POLL_SECONDS, IDLE_AFTER_SECONDS = 0.001, 0.02, 1.0
PROGRESS_POLL_SECONDS = 0.1
_VISITOR_QUEUE_PREFIX = "visitors:"


@contextmanager
def patch_gradio(upload_directory: Path) -> Iterator[None]:
    """Apply the patches for the duration of the block. Build and run the app inside it."""
    with ExitStack() as stack:
        for module, name, replacement in (
            (state_holder, "SessionState", _LeanSession),
            (route_utils, "SessionState", _LeanSession),
            (queueing, "Event", _Event),
            (queueing, "Queue", _Queue),
            (routes, "upload_fn", _upload_to_owner_directory),
            (processing_utils, "async_ssrf_protected_download", _refuse_url),
            # It imports matplotlib, which no handler uses, and switches its backend for each call.
            (utils, "MatplotlibBackendMananger", nullcontext),
        ):
            stack.enter_context(patch.object(module, name, replacement))
        # Gradio's default directory is shared with other apps and is never emptied.
        stack.enter_context(set_environment_variable("GRADIO_TEMP_DIR", str(upload_directory)))
        yield


@contextmanager
def set_environment_variable(name: str, value: str) -> Iterator[None]:
    previous = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if previous is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = previous


def configure_queue(app: gr.Blocks) -> None:
    """Call after the app is built."""
    queue = app._queue
    queue.max_size = MAX_QUEUED_EVENTS  # On ZeroGPU the default is 1, for all callers together.
    queue.progress_update_sleep_when_free = PROGRESS_POLL_SECONDS
    # For the monitoring page, Gradio would copy and summarize its event log after each event.
    queue.ANAYLTICS_CACHE_FREQUENCY, queue.ANALYTICS_MAX_EVENTS = sys.maxsize, 1
    # Each concurrency group has a second queue for visitors, so members never wait behind them.
    for handler in app.fns.values():
        if handler.fn and handler.queue:
            queue.create_event_queue_for_fn(handler)
    for concurrency_id, member_queue in list(queue.event_queue_per_concurrency_id.items()):
        visitor_id = _VISITOR_QUEUE_PREFIX + concurrency_id
        queue.event_queue_per_concurrency_id[visitor_id] = queueing.EventQueue(
            visitor_id, member_queue.concurrency_limit
        )


class _Queue(queueing.Queue):
    """Gradio polls for events every millisecond, which takes a tenth of a core while idle."""

    @property
    def sleep_when_free(self) -> float:
        is_idle = not len(self) and time.monotonic() - _Event.last_created_at > IDLE_AFTER_SECONDS
        return IDLE_POLL_SECONDS if is_idle else ACTIVE_POLL_SECONDS

    @sleep_when_free.setter
    def sleep_when_free(self, seconds: float) -> None:
        """Ignore the constant that Gradio's constructor assigns."""


class _Event(queueing.Event):
    last_created_at = -math.inf

    def __init__(self, session_hash: str | None, fn: Any, request: Any, username: Any) -> None:
        super().__init__(session_hash, fn, request, username)
        _Event.last_created_at = time.monotonic()
        if fn.fn and fn.queue and get_caller(request).budget:
            self.concurrency_id = _VISITOR_QUEUE_PREFIX + self.concurrency_id


class _LeanSession(state_holder.SessionState):
    """A session without the data for deep links, which the app does not offer.

    Gradio would serialize every component for each session, and retain the session's last values.
    That takes longer than a prediction, and each HTTP call is a new session.
    """

    def __init__(self, blocks: gr.Blocks) -> None:
        shared_config = blocks.default_config
        empty_app: Any = SimpleNamespace(default_config=type(shared_config)(blocks), blocks={})
        super().__init__(empty_app)
        config: Any = self.blocks_config
        config.blocks = ChainMap({}, shared_config.blocks)
        config.fns = ChainMap({}, shared_config.fns)
        config.fn_id = shared_config.fn_id
        config.config_for_block = lambda *_, **__: None

    def _update_value_in_config(self, key: int, value: Any) -> None:
        pass


async def _upload_to_owner_directory(
    request: Request, upload_directory: str, *args: Any, **options: Any
) -> Any:
    """Gradio stores an upload under its content's hash, where all callers share it."""
    directory = request.scope.get("upload_directory", upload_directory)
    return await route_utils.upload_fn(request, str(directory), *args, **options)


async def _refuse_url(url: str, cache_dir: str) -> str:
    """Given a URL instead of a file, Gradio would download it for any caller, at any size."""
    raise gr.Error("The app fetches no addresses. Upload the file itself.", print_exception=False)
