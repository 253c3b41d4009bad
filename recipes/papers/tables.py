"""Write the tables of docs/systems: the shipped checkpoints' scores, and the ablations."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev

from aspectlens.models.config import CheckpointConfig
from recipes.papers.results import Result
from recipes.papers.runs import SHIPPED, Run

DATA_SET_TITLES = {
    "twitter15+pairs": "Twitter-15 with pairs",
    "twitter17+pairs": "Twitter-17 with pairs",
    "twitter15": "Twitter-15",
    "twitter17": "Twitter-17",
    "rest14": "Rest14",
    "lap14": "Lap14",
    "acl14": "ACL-14",
    "news-mt": "News mt",
    "news-rw": "News rw",
    "pointing": "COCO",
}
METRIC_TITLES = {
    "aspect_f1": "aspect F1",
    "pair_f1": "pair F1",
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "pointing_accuracy": "pointing",
}
# Published scores of systems on a tuned transformer, as the shipped checkpoints are.
_RACL = {"Rest14 pair F1": "75.4, RACL-BERT", "Lap14 pair F1": "63.4, RACL-BERT"}
_TOMBERT = {
    "Twitter-15": "77.2, TomBERT with pictures",
    "Twitter-17": "70.5, TomBERT with pictures",
}
REFERENCE_SCORES = {
    "umas": _RACL,
    "att-inter-mt": _RACL,
    "dmvrl": {
        "News mt accuracy": "85.3, DMVRL",
        "News rw accuracy": "86.6, DMVRL",
        "Rest14 macro-F1": "82.1, DMVRL on BERT",
        "Lap14 macro-F1": "82.6, DMVRL on BERT",
        "ACL-14 macro-F1": "76.2, DMVRL on BERT",
    },
    "amcgc": {f"{name} accuracy": score for name, score in _TOMBERT.items()},
    "kef": {
        f"{name}{suffix} accuracy": score
        for name, score in _TOMBERT.items()
        for suffix in ("", " with pairs")
    },
}
# Each paper's own result for a row. Signed values are changes in accuracy.
PUBLISHED_ABLATIONS = {
    "umas/full": "79.2, 58.1, 73.5, 73.3",
    "umas/visual=none": "76.7, 54.8, 71.3, 71.3",
    "umas/pos=off": "77.1, 54.7, 71.3, 70.7",
    "umas/opinion=off": "77.2, 55.4, 73.0, 72.3",
    "umas/self_att=off": "77.6, 55.8, 71.4, 70.5",
    "umas/mix=concat": "77.0, 55.7, 71.3, 69.8",
    "umas/mix=private": "76.8, 54.8, 71.4, 71.4",
    "umas/mix=shared": "77.1, 52.6, 68.3, 67.9",
    "umas/tasks=pipeline": "79.2, 56.8, 71.3, 70.8",
    "amcgc/full": "75.4 / 69.0",
    "amcgc/cross_loss=off": "-1.3 / -1.4",
    "amcgc/ortho=off": "-1.8 / -0.9",
    "amcgc/cross_loss=off ortho=off": "-1.8 / -3.8",
    "amcgc/picture_guided=off text_guided=off": "-0.9 / -2.9",
    "amcgc/aspect_node=words": "-1.8 / -1.4",
    "amcgc/readout=all": "-1.9 / -1.5",
    "amcgc/branch=picture": "about 60",
    "dmvrl/views=text,lexicon": "-2.9 / -2.0",
    "kef/tombert plain": "about -1.5",
    "kef/saliency plain": "about -1.7",
}


def write_tables(
    results: Sequence[tuple[Run, Result]], checkpoint_directory: Path, docs_directory: Path
) -> None:
    """A page keeps its ablation table if `results` has no run for it."""
    for page in REFERENCE_SCORES:
        path = docs_directory / f"{page}.md"
        scores_by_model = {
            run.name: _flatten_scores(CheckpointConfig.read(checkpoint_directory / run.name).scores)
            for run in SHIPPED
            if run.page == page
        }
        text = path.read_text(encoding="utf-8")
        text = _replace_section(text, "scores", _build_score_table(page, scores_by_model))
        seeds_by_row = defaultdict(list)
        for run, result in results:
            if run.page == page and not run.keeps_weights:
                seeds_by_row[run.name].append(_flatten_scores(result["scores"]))
        if seeds_by_row:
            text = _replace_section(text, "ablations", _build_ablation_table(seeds_by_row))
        path.write_text(text, encoding="utf-8")


def _replace_section(text: str, name: str, table: str) -> str:
    pattern = rf"(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)"
    return re.sub(pattern, lambda _: f"\n{table}\n", text, flags=re.S)


def _flatten_scores(scores: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    return {
        f"{DATA_SET_TITLES[data_set]} {title}": metrics[metric]
        for data_set, metrics in scores.items()
        for metric, title in METRIC_TITLES.items()
        if metric in metrics
    }


def _build_score_table(page: str, scores_by_model: Mapping[str, Mapping[str, float]]) -> str:
    rows = [
        [
            title,
            *(f"{scores[title]:.1f}" for scores in scores_by_model.values()),
            REFERENCE_SCORES[page].get(title, ""),
        ]
        for title in next(iter(scores_by_model.values()))
    ]
    header = ["Test set", *(f"`{name}`" for name in scores_by_model), "Published, and by which"]
    return _format_table(header, rows)


def _build_ablation_table(seeds_by_row: Mapping[str, Sequence[Mapping[str, float]]]) -> str:
    titles = list(next(iter(seeds_by_row.values()))[0])
    rows = [
        [
            f"`{name.partition('/')[2]}`",
            str(len(seeds)),
            *(_format_mean([scores[title] for scores in seeds]) for title in titles),
            PUBLISHED_ABLATIONS.get(name, ""),
        ]
        for name, seeds in seeds_by_row.items()
    ]
    headings = (title.replace(" with pairs", "") for title in titles)
    return _format_table(["Variant", "Seeds", *headings, "In the paper"], rows)


def _format_mean(values: Sequence[float]) -> str:
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def _format_table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
