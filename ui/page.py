"""The context in which a page is built, and the role check around its handlers."""

import functools
import html
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import gradio as gr
from gradio.events import Dependency

from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.services.settings import Settings
from aspectlens.services.suggestions import SuggestionService
from aspectlens.ui.web.auth import Role, get_current_caller


@dataclass(frozen=True)
class PageContext:
    settings: Settings
    store: Store
    suggester: SuggestionService
    app: gr.Blocks
    tab: gr.Tab

    def on_open(
        self, fn: Callable[..., Any], inputs: Any = None, outputs: Any = None, **options: Any
    ) -> Dependency:
        """Run `fn` each time the page's tab is opened."""
        return self.tab.select(fn, inputs, outputs, **{"show_progress": "hidden", **options})


@contextmanager
def guard_handlers(app: gr.Blocks, page_name: str, role: Role) -> Iterator[None]:
    """Make every handler that is registered inside this block check its caller's role.

    Gradio lets anyone call any handler over HTTP, whatever the page shows. Checking here means
    that no page can omit the check.
    """
    existing_ids = set(app.fns)
    yield
    for handler in [app.fns[key] for key in app.fns if key not in existing_ids]:
        if handler.fn is not None:
            handler.fn = _guard_function(handler.fn, getattr(handler.fn, "minimum_role", role))
        if not getattr(handler.fn, "is_public_api", False):
            handler.api_visibility = "private"
            used_names = {other.api_name for other in app.fns.values()}
            name = f"{page_name}_{handler.name or 'script'}".replace("<", "").replace(">", "")
            handler.api_name = f"{name}_{handler._id}" if name in used_names else name


def _guard_function(fn: Callable[..., Any], role: Role) -> Callable[..., Any]:
    if inspect.iscoroutinefunction(fn) or inspect.isasyncgenfunction(fn):
        raise TypeError(f"{fn.__name__} is async. Handlers are plain functions or generators.")

    def call(*args: Any, **kwargs: Any) -> Any:
        with _authorize(role):
            return fn(*args, **kwargs)

    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with _authorize(role):
            yield from fn(*args, **kwargs)

    return functools.wraps(fn)(stream if inspect.isgeneratorfunction(fn) else call)


@contextmanager
def _authorize(role: Role) -> Iterator[None]:
    """Check the role, count a visitor's thread, and show a UserError as a toast."""
    caller = get_current_caller()
    try:
        if role != "visitor":
            caller.require_role(role)
        with caller.budget.hold_thread() if caller.budget else nullcontext():
            yield
    except UserError as error:
        # A toast renders its message as HTML. It is not logged, since it may quote a post.
        raise gr.Error(html.escape(str(error), quote=False), print_exception=False) from None
