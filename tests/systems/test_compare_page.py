"""Train each system with the documented command, and compare them in the browser."""

import json
import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.ui.cli.main import app
from tests.helpers import ROOT, open_tab
from tests.systems.variants import get_tiny_options
from tests.tiny_backbones import build_tiny_roberta

EXPLANATIONS = {
    "umas": ["Opinion-word attention", "Region attention, aspect", "Gates", "Both tag rows"],
    "att-inter-mt": ["Cross-task attention", "Both tag rows"],
    "dmvrl": ["Word graph", "Lexicon attention"],
    "amcgc": ["Word attention", "Region attention"],
    "kef-tombert": ["Adjective-noun pairs", "Chosen: “", "The same without the noun"],
    "kef-saliency": ["Adjective-noun pairs", "Region attention"],
}
TRAINED_MODELS = [f"tiny-{system}" for system in EXPLANATIONS]


PREDICT_URL = "**/run/compare_predict"


@pytest.fixture(scope="module", autouse=True)
def trained_models(server, image_paths, tmp_path_factory):
    """Tiny models in the server's home, from directories with Twitter-15's layout."""
    directory = tmp_path_factory.mktemp("research")
    for name in ("twitter2015", "twitter2015_images"):
        (directory / name).mkdir()
    for split, word in (("train", "great"), ("dev", "good"), ("test", "fine")):
        rows = ["index\t#1 Label\t#2 ImageID\t#3 String\t#3 String"]
        for index, image_path in enumerate(image_paths):
            shutil.copy(image_path, directory / "twitter2015_images" / f"{index}.jpg")
            rows.append(f"{index + 1}\t{2 * index}\t{index}.jpg\t$T$ is {word} {index}\tLena")
        (directory / "twitter2015" / f"{split}.tsv").write_text("\n".join(rows) + "\n")
    manual = (ROOT / "docs/systems/README.md").read_text().replace("\\\n", " ")
    command = re.search(r"^aspectlens (train twitter2015 .*)", manual, re.M).group(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for system, name in zip(EXPLANATIONS, TRAINED_MODELS, strict=True):
            options = get_tiny_options(system) | {"backbone": build_tiny_roberta()}
            flags = ["--model", system, "--out", str(server.settings.models_directory / name)]
            flags += ["--epochs", "1", *(f"--set={k}={v}" for k, v in options.items())]
            run = CliRunner().invoke(app, [*shlex.split(command), *flags], catch_exceptions=False)
            assert run.exit_code == 0, run.output
    yield
    for name in TRAINED_MODELS:
        shutil.rmtree(server.settings.models_directory / name)


@pytest.fixture
def result(page, server):
    """The result of Compare, with Lens and the tiny models chosen."""
    page.route(PREDICT_URL, lambda route: route.abort())  # Do not load the shipped systems.
    open_tab(page, server, "compare")
    expect(page.locator("#compare-models").get_by_label("lens", exact=True)).to_be_checked()
    for checkbox in page.locator("#compare-models input").all():
        checkbox.set_checked(checkbox.get_attribute("name") in ("lens", *TRAINED_MODELS))
    page.unroute(PREDICT_URL)
    return page.locator("#compare-result")


def judge_selection(page, text, target):
    textarea = page.locator("#compare-text textarea")
    textarea.fill(text)
    textarea.evaluate(
        """(field, target) => {
            const start = field.value.lastIndexOf(target);
            field.setSelectionRange(start, start + target.length);
        }""",
        target,
    )
    page.get_by_role("button", name="Judge the selected words").click()


def wait_for_rows(page):
    rows = page.locator("#compare-result[aria-busy=false] tr[aria-busy=false]")
    expect(rows).to_have_count(1 + len(TRAINED_MODELS))


def open_explanations(result, name):
    result.get_by_label(f"Explain {name}", exact=True).click()
    return result.locator(f"[data-model={name}]")


def test_every_published_system_is_covered_here():
    assert {"lens", *EXPLANATIONS} == set(MODEL_REGISTRY)


def test_each_model_classifies_the_selection_and_explains_it_on_request(page, result):
    text = "🎉 <b>tea</b> ${2*3} was hot, " + "and so on, " * 8 + "later the tea was cold"
    judge_selection(page, text, " tea ")
    wait_for_rows(page)
    start = text.rindex("tea")
    expect(result.locator("[data-span]")).to_have_attribute("data-span", f"{start}-{start + 3}")
    expect(result.locator(".compare-table td .al-verdict")).to_have_count(len(TRAINED_MODELS) + 1)
    expect(result.locator("td.compare-time").first).to_have_text(re.compile(r"\d m?s$"))
    expect(result.locator(".compare-card")).to_have_count(0)
    for system, titles in EXPLANATIONS.items():
        card = open_explanations(result, f"tiny-{system}")
        assert card.locator(".al-text").text_content() == text
        for title in titles:
            expect(card).to_contain_text(title)
        has_overlay = card.locator("canvas[data-painted]").count() > 0
        assert has_overlay == MODEL_REGISTRY[system].reads_images

    # The aspect is far into the post, and the graph and the tag rows are scrolled to it.
    scrollers = result.locator(".compare-scroll:has([data-in-aspect])")
    expect(scrollers).to_have_count(3)
    for scroller in scrollers.all():
        word = scroller.locator("[data-in-aspect]")
        expect(word).to_have_text("tea")
        frame = scroller.bounding_box()
        assert frame["x"] < word.bounding_box()["x"] < frame["x"] + frame["width"]


def test_an_aspect_that_is_not_pictured_has_no_map(page, result):
    judge_selection(page, "The wifi was slow", "wifi")
    wait_for_rows(page)
    card = open_explanations(result, "lens")
    expect(card).to_contain_text("Not found in the picture")
    expect(card.locator("canvas")).to_have_count(0)


def test_classifiers_take_the_schemes_spans_and_disagreements_are_marked(page, result):
    page.locator("#compare-text textarea").fill("The pasta was wonderful but the waiter was rude.")
    page.locator("#compare").get_by_label("Scheme").select_option("semeval")
    wait_for_rows(page)
    card = open_explanations(result, "tiny-amcgc")
    expect(card.locator("mark")).to_have_text(["pasta", "waiter"])
    expect(card).to_contain_text("Its spans come from lens-benchmarks")
    table = result.locator(".compare-table")
    for column, heading in enumerate(table.locator("th[scope=col]").all(), start=2):
        cells = table.locator(f"tr > td:nth-child({column})").all_inner_texts()
        labels = {re.search("negative|neutral|positive|not found", cell).group() for cell in cells}
        assert ("Disagree" in heading.inner_text()) == (len(labels) > 1)
    expect(table.locator("th[data-disputed]").first).to_be_visible()

    page.context.set_offline(True)  # Selecting another span needs no server.
    card.locator("mark").last.click()
    expect(open_explanations(result, "lens").locator("mark.al-selected")).to_have_text("waiter")


def test_a_request_during_a_run_replaces_that_run(page, result):
    routes = []
    page.route(PREDICT_URL, lambda route: routes.append(route), times=1)
    with page.expect_request(PREDICT_URL):
        judge_selection(page, "The soup was cold", "soup")
    judge_selection(page, "A great hotel", "hotel")
    routes[0].continue_()
    wait_for_rows(page)
    expect(result.locator("[data-span]")).to_have_text(["hotel"])


def test_invalid_input_is_explained(page, result):
    judge_selection(page, "nothing is selected", "")
    expect(page.locator("#compare")).to_contain_text("Select the words of your target")
    for text, message in ((" ", "The text is empty"), ("word " * 500, "Compare takes 2,000")):
        page.locator("#compare-text textarea").fill(text)
        page.locator("#compare-run").click()
        expect(result.get_by_role("alert")).to_contain_text(message)


def test_predict_prints_the_same_explanations(server):
    model = str(server.settings.models_directory / "tiny-att-inter-mt")
    run = CliRunner().invoke(app, ["predict", "--text", "cold soup", "--model", model, "--explain"])
    assert json.loads(run.stdout)["explanations"][0]["columns"] == ["cold", "soup"]


def test_a_trained_model_is_offered_on_analyse_too(page, server):
    open_tab(page, server, "analyse")
    expect(page.locator("#analyse-result .al-mood")).to_be_visible()
    page.locator("#analyse").get_by_label("Model").select_option("tiny-kef-tombert")
    expect(page.locator("#analyse-result .al-mood")).to_have_count(0)  # Only Lens predicts it.
    expect(page.locator("#analyse-result canvas[data-painted]")).to_be_attached()
