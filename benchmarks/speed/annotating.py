"""Key press to next post painted, against Label Studio and, if it is installed, Potato.

All show the same posts, each with two suggested spans and an image. They alternate post by
post in a rotating order, so that other load on the machine affects them equally.
"""

import math
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import typer
from playwright.sync_api import Browser, Page, sync_playwright

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.schema import Post
from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow.progress import get_state_counts
from benchmarks.peers import label_studio, potato
from benchmarks.serving import ASPECTLENS_APP, measure_request_rate, run_app
from benchmarks.speed.shared import (
    DataOption,
    PeersOption,
    ScaleOption,
    attach_images,
    load_tweets,
    print_row,
    scale_count,
)

TIMED_POST_COUNT, WARM_UP_POST_COUNT = 50, 5
PAUSE_MS = 150  # Lets one tool finish its background work before the next is timed.
PROJECT = "benchmark"
PEER_NAMES = ("Label Studio", "Potato")


@dataclass
class Editor:
    page: Page
    next_key: str
    text_selector: str
    highlight_selector: str
    image_selector: str
    latencies_ms: list[float] = field(default_factory=list)

    def time_key_press(self) -> None:
        selectors = [self.text_selector, self.highlight_selector, self.image_selector]
        self.page.wait_for_function("(selectors) => window.readPost?.(selectors)", arg=selectors)
        self.page.wait_for_timeout(PAUSE_MS)
        self.page.evaluate("(selectors) => armTimer(selectors)", selectors)
        self.page.keyboard.press(self.next_key)
        elapsed = self.page.wait_for_function("sessionStorage.elapsed", polling=50)
        self.latencies_ms.append(float(elapsed.json_value()))

    def compute_statistics(self) -> dict[str, float]:
        latencies = sorted(self.latencies_ms[WARM_UP_POST_COUNT:])
        return {"median": median(latencies), "p95": latencies[math.ceil(0.95 * len(latencies)) - 1]}


def create_page(browser: Browser) -> Page:
    context = browser.new_context(viewport={"width": 1400, "height": 1000})
    context.set_default_timeout(90_000)
    context.add_init_script(path=Path(__file__).with_name("paint_timer.js"))
    return context.new_page()


def select_posts(data: Path, count: int) -> list[Post]:
    """Posts with two aspects, and nothing that Potato would parse as markup."""
    posts_by_text = {
        post.text: post.model_copy(update={"split": "train"})
        for post in load_tweets(data, 2000)
        if len(post.aspects or ()) == 2 and post.text.isascii() and not {*"<>&"} & {*post.text}
    }
    return list(posts_by_text.values())[:count]


def main(data: DataOption, peers: PeersOption, scale: ScaleOption = 1.0) -> None:
    press_count = WARM_UP_POST_COUNT + scale_count(TIMED_POST_COUNT, scale)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        posts = attach_images(select_posts(data, press_count + 5), data, directory / "images")
        chromium = stack.enter_context(sync_playwright()).chromium
        browser = chromium.launch(executable_path=shutil.which("chromium"))
        pages = [create_page(browser) for _ in range(2)]

        store = stack.enter_context(open_store(directory / "home"))
        import_posts(store, PROJECT, posts, aspects_as="suggestions")
        app = stack.enter_context(run_app(ASPECTLENS_APP, directory / "home"))
        api = stack.enter_context(label_studio.run_label_studio(peers, directory))
        label_studio.open_for_labelling(api, pages[1], posts)
        measure_request_rate(app, 1)  # Waits for the model to load.
        pages[0].goto(app.page_url)
        pages[0].get_by_role("tab", name="Annotate").click()

        root = "#annotate-editor"
        editors = [
            Editor(pages[0], "Enter", f"{root} .ed-text", f"{root} mark", f"{root} img"),
            Editor(
                pages[1], "Control+Enter", ".lsf-htx-richtext", ".htx-highlight", "img[alt=image]"
            ),
        ]
        if (peers / "potato").exists():
            page, text = create_page(browser), "#text-content"
            stack.enter_context(potato.open_for_labelling(peers, directory / "potato", page, posts))
            editors.append(Editor(page, "ArrowRight", text, ".span-highlight", f"{text} img"))
        for index in range(press_count):
            first = index % len(editors)
            for editor in editors[first:] + editors[:first]:
                editor.time_key_press()
        pages[0].locator(f'{root} .ed-saves[data-pending="0"]').wait_for(state="attached")
        if (saved_count := get_state_counts(store, PROJECT)["labelled"]) != press_count:
            raise RuntimeError(f"Only {saved_count} of {press_count} posts were stored.")

    results, *peer_results = (editor.compute_statistics() for editor in editors)
    for name, statistics in zip(PEER_NAMES, peer_results, strict=False):
        for statistic, value in statistics.items():
            work, result = f"Annotate, key press to next post, {statistic}", results[statistic]
            print_row(work, f"{result:.0f} ms", f"{name} {value:.0f} ms", result / value)


if __name__ == "__main__":
    typer.run(main)
