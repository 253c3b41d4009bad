"""The figures of docs/overlays.md: python -m recipes.grounding.scores DATA WORK"""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from math import isqrt
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from scipy.stats import spearmanr

from aspectlens.annotations.schema import POLARITIES, Box
from aspectlens.models.config import WEIGHTS_FILE
from aspectlens.models.lens.grounding_query import build_query
from aspectlens.models.lens.region_model import NamedTensors, RegionModel
from aspectlens.services.model_store import find_model
from recipes.grounding import datasets, distillation
from recipes.grounding.datasets import Phrase
from recipes.grounding.features import SMALL_IMAGE_BACKBONE, encode_image, load_head
from recipes.grounding.stages import DIRECTORY_NAME

PICTURED_THRESHOLD = 0.5
CONFIDENT_THRESHOLD = 0.6
PHRASE_IMAGE_COUNT = 40
SCORING_TEMPLATE = "What a nice {} that is"  # For a head that reads the sentence. Not trained on.


def compute_percent(outcomes: Sequence[bool] | np.ndarray) -> float:
    return round(100 * float(np.mean(outcomes)), 1)


def is_peak_in_box(grid: np.ndarray, boxes: Sequence[Box]) -> bool:
    y, x = (np.array(np.unravel_index(grid.argmax(), grid.shape)) + 0.5) / grid.shape
    return any(x0 <= x <= x1 and y0 <= y <= y1 for x0, y0, x1, y1 in boxes)


class Grounder(NamedTuple):
    head: RegionModel
    embed_phrases: Callable[[Sequence[Phrase]], NamedTensors]

    def attend_phrases(
        self, path: Path, phrases: Sequence[Phrase]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each phrase's attention grid, and whether it is predicted as pictured."""
        image = self.head.project_images(encode_image(self.head, path))
        outputs = self.head.attend_regions(image, self.embed_phrases(phrases))
        attention = outputs["log_attention"].exp()
        grids = attention[:, :-1].unflatten(1, (isqrt(attention.shape[1] - 1), -1))
        return grids.numpy(), (1 - attention[:, -1] >= PICTURED_THRESHOLD).numpy()

    def predict_sentiment(self, paths: Sequence[Path]) -> np.ndarray:
        images = (self.head.project_images(encode_image(self.head, path)) for path in paths)
        return torch.cat([image["sentiment_logits"] for image in images]).softmax(-1).numpy()


def score_grounding(model: Grounder, data: Path, split: str) -> dict[str, dict]:
    """Pointing, grounding recall and specificity by group, for all names and for untrained ones."""
    trained_names = {item.name for item in datasets.build_items(data, "train", absent_count=2)}
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for path, group in groupby(datasets.build_items(data, split), lambda item: item.image_path):
        items = list(group)
        results = model.attend_phrases(path, [item.phrase for item in items])
        for item, grid, is_pictured in zip(items, *results, strict=True):
            untrained = [] if item.name in trained_names else [f"{item.group}, untrained names"]
            for metrics in (outcomes[key] for key in (item.group, *untrained)):
                if item.boxes:
                    metrics["pointing"].append(is_peak_in_box(grid, item.boxes))
                    metrics["recall"].append(metrics["pointing"][-1] and is_pictured)
                else:
                    metrics["specificity"].append(not is_pictured)
    return {
        key: {name: compute_percent(values) for name, values in sorted(metrics.items())}
        | {"present": len(metrics["pointing"]), "absent": len(metrics["specificity"])}
        for key, metrics in sorted(outcomes.items())
    }


def score_phrases(model: Grounder, data: Path, split: str) -> dict[str, dict]:
    """For each kind's held-out phrases: how often a random MVSA image shows one."""
    paths = list(datasets.load_sentiment_labels(data, split))[:PHRASE_IMAGE_COUNT]
    scores = {}
    for kind, texts in datasets.load_kind_phrases(data, held_out=True).items():
        phrases = [datasets.build_phrase(text, kind) for text in texts]
        is_pictured = np.stack([model.attend_phrases(path, phrases)[1] for path in paths])
        scores[kind] = {"phrases": len(phrases), "pictured": compute_percent(is_pictured)}
    return scores


def score_sentiment(model: Grounder, data: Path, split: str) -> dict[str, dict]:
    """Accuracy on MVSA's test images. Its dev images are trained on."""
    if split != "test":
        return {}
    labels = datasets.load_sentiment_labels(data, split)
    probabilities = model.predict_sentiment(list(labels))
    is_correct = probabilities.argmax(1) == [POLARITIES.index(label) for label in labels.values()]
    is_confident = probabilities.max(1) >= CONFIDENT_THRESHOLD
    scores = {
        "images": len(labels),
        "accuracy": compute_percent(is_correct),
        "confident": compute_percent(is_confident),
        "confident_accuracy": compute_percent(is_correct[is_confident]),
        "unsure_accuracy": compute_percent(is_correct[~is_confident]),
    }
    return {"mvsa": scores}


def score_hotel_photos(model: Grounder, data: Path, split: str) -> dict[str, dict]:
    """Spearman's correlation of P(positive) - P(negative) with the stars. It is a test set only."""
    if split != "test":
        return {}
    rows = datasets.read_jsonl(data / "hotel_photos/stars.jsonl")
    paths = [data / "hotel_photos" / row["picture"] for row in rows]
    by_polarity = dict(zip(POLARITIES, model.predict_sentiment(paths).T, strict=True))
    valence = by_polarity["positive"] - by_polarity["negative"]
    correlation = spearmanr(valence, [row["stars"] for row in rows]).statistic
    return {"stars": {"images": len(rows), "spearman": round(float(correlation), 3)}}


MEASURES = {
    "grounding": score_grounding,
    "phrases": score_phrases,
    "sentiment": score_sentiment,
    "hotel-photos": score_hotel_photos,
}


def load_small_head(directory: Path, cache_directory: Path | None) -> Grounder:
    text_model = distillation.load_text_model(directory)
    head = distillation.build_student(text_model, cache_directory)
    head.load_state_dict(text_model.regions.state_dict())
    return Grounder(
        head.requires_grad_(False).eval(),
        lambda phrases: distillation.embed_phrases(text_model, phrases, SCORING_TEMPLATE),
    )


def load_grounder(model: str, cache_directory: Path | None) -> Grounder:
    """`model` is a model, or the safetensors file of a SigLIP head."""
    weights_path = Path(model)
    if not weights_path.is_file():
        info = find_model(model)
        if info.config.switches["picture_backbone"] == SMALL_IMAGE_BACKBONE:
            return load_small_head(info.directory, cache_directory)
        weights_path = info.directory / WEIGHTS_FILE
    head = load_head(weights_path, cache_directory)
    return Grounder(
        head, lambda phrases: head.embed_queries([build_query(*phrase) for phrase in phrases])
    )


def main(
    data: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    work: Annotated[Path, typer.Argument(help="Where SigLIP's features are cached.")],
    model: Annotated[str, typer.Option(help="A model, or a head's safetensors file.")] = "lens",
    split: Annotated[str, typer.Option(help="dev or test.")] = "test",
    only: Annotated[list[str] | None, typer.Option(help="Run only these measures.")] = None,
    int8: Annotated[bool, typer.Option("--int8/--fp32", help="The towers' precision.")] = True,
) -> None:
    grounder = load_grounder(model, work / DIRECTORY_NAME if int8 else None)
    for measure in only or MEASURES:
        for subset, scores in MEASURES[measure](grounder, data.absolute(), split).items():
            print(json.dumps({"measure": measure, "subset": subset, **scores}), flush=True)


if __name__ == "__main__":
    typer.run(main)
