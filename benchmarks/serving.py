"""The served app against minimal Gradio apps: the HTTP API under load, start-up, and Analyse."""

import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from itertools import count
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import httpx
import psutil
import typer
from PIL import Image
from playwright.sync_api import Browser, Locator, sync_playwright

from aspectlens.models.config import BENCHMARK_MODEL
from aspectlens.services.inference.predictor import warm_up
from aspectlens.services.model_store import DEFAULT_MODEL
from aspectlens.ui.examples import EXAMPLES
from benchmarks.speed.shared import MODELS, build_environment, print_row

CLIENT_COUNT = 16
BATCH_SIZE = 1000
# From the upload to the click. An upload starts the image encoder, which a quick click waits for.
CLICK_DELAYS_MS = (200, 1000)
TOKEN = secrets.token_hex(16)
ASPECTLENS_APP = ["-m", "aspectlens", "serve", "--no-browser"]
EMPTY_APP = ["-c", "import gradio as gr\nwith gr.Blocks() as app: gr.Textbox()\napp.launch()"]
ECHO_APP = [
    "-c",
    """import gradio as gr
with gr.Blocks() as app:
    image = gr.Image(type="filepath", elem_id="analyse-picture")
    post = [gr.Textbox(elem_id="analyse-text"), image]
    button = gr.Button("Analyse")
    with gr.Column(elem_id="analyse-result"):
        echoed = [gr.Textbox(), gr.Image()]
    button.click(lambda *post: post, post, echoed, api_name="predict", concurrency_limit=16)
app.launch()""",
]

# Edits the text and clicks at once, since Analyse would otherwise have answered before the click.
# Returns the milliseconds to the frame after that text, its image and any overlay are shown.
CLICK_TO_PAINT = """async (text) => {
    const result = document.querySelector("#analyse-result");
    const nextFrame = () => new Promise(requestAnimationFrame);
    const textarea = document.querySelector("#analyse-text textarea");
    textarea.value = text;
    textarea.dispatchEvent(new Event("input", { bubbles: true }));
    await nextFrame();
    const startedAt = performance.now();
    [...document.querySelectorAll("button:not([role=tab])")]
        .findLast((button) => button.textContent.trim() === "Analyse").click();
    const isShown = () => {
        const shownText = result.querySelector("textarea")?.value ?? result.textContent;
        const image = result.querySelector("img");
        return shownText.includes(text.split(" ").pop()) && image?.naturalWidth && image.complete;
    };
    while (!isShown() || result.querySelector("canvas:not([data-painted])")) {
        if (performance.now() - startedAt > 30000) throw new Error("No overlay after 30 s.");
        await nextFrame();
    }
    await nextFrame();
    return performance.now() - startedAt;
}"""

commands = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
_text_numbers = count()


@dataclass(frozen=True)
class AppProcess:
    url: str
    pid: int
    started_at: float

    @property
    def page_url(self) -> str:
        return f"{self.url}/?token={TOKEN}"

    def create_client(self) -> httpx.Client:
        headers = {"authorization": f"Bearer {TOKEN}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=600)

    def measure_megabytes(self) -> float:
        return psutil.Process(self.pid).memory_info().rss / 1e6


@contextmanager
def run_app(arguments: list[str], home: Path) -> Iterator[AppProcess]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = build_environment(home) | {
        "ASPECTLENS_TOKEN": TOKEN,
        "GRADIO_SERVER_PORT": str(port),
        "GRADIO_ANALYTICS_ENABLED": "False",
    }
    started_at, command = time.perf_counter(), [sys.executable, *arguments]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield AppProcess(f"http://127.0.0.1:{port}", process.pid, started_at)
        finally:
            process.terminate()


def wait_for_exports(models: list[str], with_images: bool = False) -> None:
    """Until its export exists, a served model answers in PyTorch."""
    for model in models:
        warm_up(model, wait=True, with_images=with_images)


def call_endpoint(client: httpx.Client, name: str, *arguments: Any) -> None:
    """Call through Gradio's queue."""
    url = f"/gradio_api/call/{name}"
    event_id = client.post(url, json={"data": arguments}).raise_for_status().json()["event_id"]
    if "event: complete" not in (events := client.get(f"{url}/{event_id}").text):
        raise RuntimeError(events)


def measure_request_rate(app: AppProcess, request_count: int, model: str = DEFAULT_MODEL) -> float:
    """Requests a second, each with a distinct text."""
    name, options = ("predict", ()) if model == DEFAULT_MODEL else ("predict_with", (model, False))
    texts = [
        f"{EXAMPLES[index % len(EXAMPLES)].text} {next(_text_numbers)}"
        for index in range(request_count)
    ]
    with app.create_client() as client, ThreadPoolExecutor(CLIENT_COUNT) as pool:
        started_at = time.perf_counter()
        list(pool.map(lambda text: call_endpoint(client, name, text, None, *options), texts))
        return request_count / (time.perf_counter() - started_at)


def measure_batch_seconds(home: Path, texts: list[str], model: str) -> float:
    """The time that a warm server takes for `texts`, in consecutive /predict_batch calls."""
    with run_app(ASPECTLENS_APP, home) as app, app.create_client() as client:
        call_endpoint(client, "predict_batch", [EXAMPLES[0].text], model, None, False)
        started_at = time.perf_counter()
        for start in range(0, len(texts), BATCH_SIZE):
            batch = texts[start : start + BATCH_SIZE]
            call_endpoint(client, "predict_batch", batch, model, None, False)
        return time.perf_counter() - started_at


def measure_first_page(arguments: list[str], home: Path, browser: Browser) -> float:
    with browser.new_page() as page, run_app(arguments, home) as app:
        page.goto(app.page_url)
        page.locator("textarea").first.wait_for()
        return time.perf_counter() - app.started_at


def measure_click_to_paint(
    app: AppProcess, browser: Browser, directory: Path, clicks: int
) -> dict[int, float]:
    """The median milliseconds for each of CLICK_DELAYS_MS. Each text names a new term."""
    terms = files("recipes.grounding").joinpath("visible_terms.txt").read_text().splitlines()
    latencies: dict[int, list[float]] = {delay: [] for delay in CLICK_DELAYS_MS}
    with browser.new_page() as page:
        page.goto(app.page_url)
        page.locator("#analyse-text textarea").fill(EXAMPLES[0].text)
        for index, delay in enumerate(CLICK_DELAYS_MS * (clicks + 1)):
            upload_new_image(page.locator("#analyse-picture"), directory, index)
            page.wait_for_timeout(delay)
            text = f"{EXAMPLES[0].text} I love the {terms[index]}. {1000 + index}"
            latencies[delay].append(page.evaluate(CLICK_TO_PAINT, text))
    return {delay: median(values[1:]) for delay, values in latencies.items()}


def upload_new_image(image_input: Locator, directory: Path, index: int) -> None:
    """Each `index` gives a different image, so that no cache applies."""
    path = directory / f"{index}.jpg"
    Image.open(str(EXAMPLES[0].picture)).resize((1024 + 8 * index, 700)).save(path)
    if image_input.get_by_label("Remove Image").count():
        image_input.get_by_label("Remove Image").click()
    image_input.locator("input[type=file]").set_input_files(path)
    image_input.locator("img").wait_for()


def measure_comparison(app: AppProcess, browser: Browser, directory: Path, clicks: int) -> float:
    """The median seconds from a new text and image to the answers of all default models."""
    durations = []
    with browser.new_page() as page:
        page.set_default_timeout(600_000)
        page.goto(f"{app.page_url}&tab=compare")
        finished = page.locator("#compare-result[aria-busy=false] table", has_not_text="working…")
        for index in range(clicks + 1):
            finished.wait_for()
            page.locator("#compare-text textarea").fill(f"{EXAMPLES[0].text} {2000 + index}")
            upload_new_image(page.locator("#compare-picture"), directory, index)
            started_at = time.perf_counter()
            finished.wait_for()
            durations.append(time.perf_counter() - started_at)
    return median(durations[1:])


@commands.command()
def http(requests: int = 1000, model: Annotated[list[str], typer.Option()] = MODELS) -> None:
    """Concurrent single-post requests, and the server's memory before and after them."""
    wait_for_exports(model)
    with tempfile.TemporaryDirectory() as directory:
        with run_app(ECHO_APP, Path(directory)) as echo:
            measure_request_rate(echo, 2 * CLIENT_COUNT)
            echo_rate = measure_request_rate(echo, min(requests, 1000))
        with run_app(ASPECTLENS_APP, Path(directory)) as app:
            for name in model:
                measure_request_rate(app, max(2 * CLIENT_COUNT, requests // 10), name)
            memory_before = app.measure_megabytes()
            for name in model:
                rate = measure_request_rate(app, requests, name)
                work = f"`{name}`, one post a request, {CLIENT_COUNT} clients"
                print_row(work, f"{rate:.0f}/s", f"an echo app {echo_rate:.0f}/s", rate / echo_rate)
            memory = app.measure_megabytes()
    work = f"Server memory after {requests * len(model):,} requests"
    print_row(work, f"{memory:.0f} MB", f"before {memory_before:.0f} MB", memory / memory_before)


@commands.command()
def pages(clicks: int = 15, starts: int = 3) -> None:
    """The time to the first page, to an overlay on Analyse, and to the answers on Compare."""
    wait_for_exports([DEFAULT_MODEL, BENCHMARK_MODEL], with_images=True)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        directory, home = Path(name), Path(name) / "home"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with run_app(ECHO_APP, home) as echo:
            echo_latencies = measure_click_to_paint(echo, browser, directory, clicks)
        with run_app(ASPECTLENS_APP, home) as app:
            measure_request_rate(app, 1)  # Waits for the model to load.
            latencies = measure_click_to_paint(app, browser, directory, clicks)
            lens_memory = app.measure_megabytes()
        with run_app(ASPECTLENS_APP, home) as app:
            comparison_seconds = measure_comparison(app, browser, directory, clicks)
            comparison_memory = app.measure_megabytes()
        durations = [
            measure_first_page(arguments, home, browser)
            for arguments in (EMPTY_APP, ASPECTLENS_APP) * starts
        ]
    baseline, seconds = median(durations[::2]), median(durations[1::2])
    work = "Warm start to first page"
    print_row(work, f"{seconds:.1f} s", f"an empty app {baseline:.1f} s", seconds / baseline)
    for delay, latency in latencies.items():
        work, echo_latency = f"Analyse, click to overlay, {delay} ms after", echo_latencies[delay]
        echo_text = f"an echo app {echo_latency:.0f} ms"
        print_row(f"{work} an upload", f"{latency:.0f} ms", echo_text, latency / echo_latency)
    print_row("Server memory with `lens` and images", f"{lens_memory:.0f} MB")
    print_row("Compare, seven models and an image", f"{comparison_seconds:.1f} s")
    print_row("Server memory after Compare", f"{comparison_memory:.0f} MB")


if __name__ == "__main__":
    commands()
