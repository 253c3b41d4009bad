"""Start the app and its background threads, and stop them in order."""

import atexit
import html
import logging
import os
import sys
import webbrowser
from contextlib import ExitStack
from threading import Event, Lock, Thread
from typing import Any, Self
from urllib.parse import urlencode

import gradio as gr
from starlette.middleware import Middleware

from aspectlens.annotations.backup.archive import delete_expired_backups
from aspectlens.annotations.backup.snapshots import SnapshotWriter, restore_latest_snapshot
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow import accounts
from aspectlens.services.settings import Settings
from aspectlens.services.suggestions import SuggestionService
from aspectlens.ui import theme
from aspectlens.ui.app import build_app
from aspectlens.ui.web import files, gradio_patches, inference
from aspectlens.ui.web.auth import get_caller
from aspectlens.ui.web.budget import VISITOR_THREADS, VisitorBudget
from aspectlens.ui.web.hosting import Hosting
from aspectlens.ui.web.local_token import LocalToken
from aspectlens.ui.web.middleware import AuthMiddleware
from aspectlens.ui.web.ownership import OwnershipMiddleware
from aspectlens.ui.web.routes import build_routes

MEMBER_THREADS = 40
CLEANUP_INTERVAL_SECONDS = 60
PRIVATE_NETWORKS = "127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"

log = logging.getLogger(__name__)
_single_instance = Lock()  # The patches to Gradio apply to the whole process.


class RunningApp:
    """A served app. `url` opens it, as the local user while no account exists."""

    def __init__(self, base_url: str, token: LocalToken | None, resources: ExitStack) -> None:
        self.base_url = base_url
        self.token = token.value if token else None
        self.url = self._build_url(self.token)
        self._local_token = token
        self._resources = resources
        self._closed = Event()

    def open_in_browser(self) -> None:
        token = self._local_token.issue_single_use_token() if self._local_token else None
        Thread(target=webbrowser.open, args=[self._build_url(token)], daemon=True).start()

    def wait(self) -> None:
        """Block until `close` is called. KeyboardInterrupt closes the app."""
        with self:
            while not self._closed.wait(1):  # Windows delivers no Ctrl+C without a timeout.
                pass

    def close(self) -> None:
        """Stop serving, write a last snapshot if snapshots are on, and close the database."""
        try:
            self._resources.close()
        finally:
            self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"AspectLens at {self.url}"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank">Open AspectLens</a>'

    def _build_url(self, token: str | None) -> str:
        return f"{self.base_url}?{urlencode({'token': token})}" if token else self.base_url


def launch(host: str = "127.0.0.1", port: int = 7860, *, open_browser: bool = False) -> RunningApp:
    """Serve in background threads and return. The app closes at the latest when Python exits."""
    app = start_app(host, port)
    # Python aborts if it finalizes while a daemon thread is loading a model.
    atexit.register(inference.warm_up_finished.wait)
    atexit.register(app.close)
    if open_browser:
        app.open_in_browser()
    return app


def start_app(host: str, port: int) -> RunningApp:
    """Serve in background threads. The caller must close the result."""
    settings = Settings.from_environment()
    hosting = Hosting.from_settings(settings)
    inference.get_zero_gpu_predictor()
    with ExitStack() as resources:
        if not _single_instance.acquire(blocking=False):
            raise UserError(
                "This process already serves AspectLens. Call close() on that app first.",
                "already_running",
            )
        resources.callback(_single_instance.release)
        store, snapshots = _open_storage(settings, hosting, resources)
        _add_first_admin(store, settings, hosting)
        token = None if hosting.on_space else LocalToken.load(settings)
        budget = VisitorBudget(settings.visitor_rate, model_slot_count=2)

        resources.enter_context(gradio_patches.patch_gradio(files.get_temp_directory("uploads")))
        if hosting.on_space and "FORWARDED_ALLOW_IPS" not in os.environ:
            # Limits apply to the visitor's address, not to that of the Space's proxy.
            resources.enter_context(
                gradio_patches.set_environment_variable("FORWARDED_ALLOW_IPS", PRIVATE_NETWORKS)
            )
        suggestions = SuggestionService(store)
        blocks = build_app(settings, hosting, store, suggestions, snapshots)
        gradio_patches.configure_queue(blocks)
        _start_cleanup(settings.upload_seconds, store, budget, resources)
        app_options = {
            "routes": build_routes(store, hosting, token),
            "middleware": [
                Middleware(AuthMiddleware, store, hosting, token, budget),
                Middleware(OwnershipMiddleware),
            ],
        }
        base_url = _launch_gradio(blocks, host, port, app_options)
        resources.callback(blocks.close, verbose=False)

        inference.start_warm_up()
        suggestions.start()
        resources.callback(suggestions.stop)
        active_token = None if accounts.has_accounts(store) else token
        return RunningApp(base_url, active_token, resources.pop_all())


def can_open_browser() -> bool:
    """Whether standard error is a terminal and a graphical session exists."""
    has_display = sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")
    )
    return has_display and sys.stderr.isatty()


def _open_storage(
    settings: Settings, hosting: Hosting, resources: ExitStack
) -> tuple[Store, SnapshotWriter | None]:
    if hosting.durable_directory:
        restore_latest_snapshot(settings.home, hosting.durable_directory, settings.database_url)
    store = resources.enter_context(open_store(settings.home, settings.database_url))
    if not hosting.takes_snapshots:
        return store, None
    snapshots = SnapshotWriter(store, hosting.durable_directory)
    snapshots.start()
    resources.callback(snapshots.stop)
    return store, snapshots


def _add_first_admin(store: Store, settings: Settings, hosting: Hosting) -> None:
    password = settings.admin_password
    if password and not hosting.projects_disabled_reason and not accounts.has_accounts(store):
        accounts.add_user(store, settings.admin_name, password.get_secret_value(), "admin")


def _start_cleanup(max_age: int, store: Store, budget: VisitorBudget, resources: ExitStack) -> None:
    stop_requested = Event()

    def delete_expired_data() -> None:
        while not stop_requested.wait(min(CLEANUP_INTERVAL_SECONDS, max_age)):
            try:
                files.delete_expired_files(max_age)
                budget.refresh_disk_usage()
                delete_expired_backups(store)
            except (OSError, UserError) as error:
                log.warning("Expired files could not be deleted: %s", type(error).__name__)

    thread = Thread(target=delete_expired_data, name="cleanup", daemon=True)
    thread.start()
    resources.callback(files.delete_expired_files, max_age)
    resources.callback(thread.join)
    resources.callback(stop_requested.set)


def _launch_gradio(blocks: gr.Blocks, host: str, port: int, app_options: dict[str, Any]) -> str:
    try:
        _, url, _ = blocks.launch(
            server_name=f"[{host}]" if host.startswith("::") else host,
            server_port=port,
            prevent_thread_lock=True,
            inline=False,
            quiet=True,
            share=False,
            max_threads=MEMBER_THREADS + VISITOR_THREADS,
            auth_dependency=lambda request: get_caller(request).name,
            app_kwargs=app_options,
            theme=theme.build_theme(),
            css=theme.build_stylesheet(),
            favicon_path=theme.ASSETS_DIRECTORY / "shared" / "logo.svg",
            footer_links=["api", "settings"],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            mcp_server=False,
        )
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}. Stop the program that uses that port, "
            "or choose another with {option}.",
            "port_unavailable",
            Option("port"),
        ) from error
    return url
