"""`aspectlens serve` and `aspectlens prepare`."""

import atexit
import gc
import os
import signal
from threading import Event
from typing import Annotated

import typer

from aspectlens.services.settings import Settings
from aspectlens.ui.cli.common import print_status
from aspectlens.ui.web.gradio_import import import_gradio

SERVING_GC_THRESHOLD = 2000

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[
        str,
        typer.Option(envvar="GRADIO_SERVER_NAME", help="0.0.0.0 lets other machines connect."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="GRADIO_SERVER_PORT", min=1, max=65535)] = 7860,
    browser: Annotated[
        bool, typer.Option(help="Open the app in a browser, when started from a terminal.")
    ] = True,
) -> None:
    """Serve the app and its HTTP API."""
    # The libraries read these at import.
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import_gradio()
    from aspectlens.ui import server

    stop_requested, stopped = Event(), Event()
    # Python aborts if it finalizes while a daemon thread is loading or running a model.
    # Registered first, this runs after the app's other exit handlers.
    atexit.register(lambda: os._exit(0) if stopped.is_set() else None)
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: stop_requested.set())

    with server.start_app(host, port) as app:
        # Collect often again, since a request's cycles may hold images, but skip the modules.
        gc.freeze()
        gc.set_threshold(SERVING_GC_THRESHOLD)
        print_status(f"AspectLens is at {app.url} (data in {Settings.from_environment().home})")
        if app.token:
            print_status("Anyone with that link is the admin, until the first account is created.")
        if browser and server.can_open_browser():
            app.open_in_browser()
        while not stop_requested.wait(1):  # Windows delivers no signal without a timeout.
            pass
    stopped.set()


@commands.command()
def prepare(
    models: Annotated[list[str] | None, typer.Argument(help="Default: lens.")] = None,
    all_models: Annotated[
        bool, typer.Option("--all", help="Every model that `models` lists.")
    ] = False,
) -> None:
    """Download and build now what a model's first use would wait for, to work offline later."""
    from aspectlens.models.encoders.hub import get_backbone_directory
    from aspectlens.services.categories.encoder import ENCODER_REPOSITORY
    from aspectlens.services.inference.predictor import warm_up
    from aspectlens.services.model_store import DEFAULT_MODEL, list_models

    names = [model.name for model in list_models()] if all_models else models or [DEFAULT_MODEL]
    for name in names:
        warm_up(name, wait=True, with_images=True)
        print_status(f"{name} is ready.")
    if all_models:
        get_backbone_directory(ENCODER_REPOSITORY)
