"""From finished runs to the shipped checkpoints and their cards."""

import json
import shutil
from pathlib import Path
from typing import Any

from aspectlens.models.config import BENCHMARK_MODEL, CARD_FILE, CheckpointConfig
from aspectlens.models.registry import MODEL_REGISTRY
from recipes.papers.image_posts import IMAGES_PER_POST, UNRELATED_POST_COUNTS
from recipes.papers.runs import IMAGES, RUNS, Run

_TWEET_COUNT, _REVIEW_COUNT = UNRELATED_POST_COUNTS.values()
DATA_DESCRIPTIONS = {
    "twitter15": "Twitter-15, without its pictures",
    "twitter17": "Twitter-17, without its pictures",
    "twitter15+pairs": "Twitter-15 with the DeepSentiBank pairs that KEF's authors released",
    "twitter17+pairs": "Twitter-17 with those pairs",
    "rest14": "SemEval-2014 restaurants",
    "lap14": "SemEval-2014 laptops",
    "acl14": "ACL-14",
    "news-mt": "NewsMTSC",
    IMAGES: (
        "Template sentences about pictures with human boxes, from COCO (objects and panoptic), "
        "ImageNet,\n  Clothing Co-Parsing and Flickr Logos. A template sets the polarity. Some "
        "name an abstract term,\n  or a person or place from Twitter-15 and -17\n"
        f"- {_TWEET_COUNT} of the tweets and {_REVIEW_COUNT} SemEval-2014 restaurant sentences, "
        f"each beside {IMAGES_PER_POST} of those pictures,\n  chosen at random"
    ),
}
# What the parents of `transfer` trained on with ResNet-18, besides their text sets.
_PARENT_IMAGE_DATA = """\
- With ResNet-18, before it moved to SigLIP: 6,000 template sentences about COCO's boxes and about
  boxes that DETR found in MVSA-Single; 600 of the tweets, each beside a random picture; and 400
  MVSA-Single posts with model-labelled aspects
"""
_IMAGE_LIMITS = """

No training post had both a person's polarity label and its own picture, so any effect of a picture
on polarity is untested. The overlay's accuracy comes mostly from SigLIP's similarity between
the aspect and each patch, which is added to the paper's attention scores. It identifies nobody."""

Result = dict[str, Any]


def load_results(work: Path) -> list[tuple[Run, Result]]:
    paths = ((run, work / "runs" / f"{run.key}.json") for run in RUNS)
    return [(run, json.loads(path.read_bytes())) for run, path in paths if path.exists()]


def select_checkpoints(work: Path) -> list[tuple[Run, Result]]:
    """For each system, the seed with the best dev score."""
    candidates = [(run, result) for run, result in load_results(work) if run.keeps_weights]
    candidates.sort(key=lambda candidate: max(candidate[1]["dev_scores"]))
    return list({run.name: (run, result) for run, result in candidates}.values())


def ship_checkpoint(
    run: Run, scores: dict[str, dict[str, float]], source: Path, output_directory: Path
) -> None:
    """Copy the checkpoint in `source`, with `scores` and a card."""
    directory = output_directory / run.name
    shutil.copytree(source, directory, dirs_exist_ok=True)
    config = CheckpointConfig.read(directory)
    config.scores = scores
    config.write(directory)
    (directory / CARD_FILE).write_text(build_card(run, config), encoding="utf-8")


def build_card(run: Run, config: CheckpointConfig) -> str:
    data_list = "".join(f"- {DATA_DESCRIPTIONS[name]}\n" for name in dict.fromkeys(run.train_sets))
    origin = f"the run `{run.name}` of `python -m recipes.papers`"
    if "transfer" in config.training:
        data_list += _PARENT_IMAGE_DATA if config.reads_images else ""
        origin = "the checkpoint of 0.1.0, fine-tuned by `python -m recipes.papers transfer`"
    spans = "\nIt classifies given spans, or those that Lens finds in the chosen scheme."
    return f"""---
language: en
base_model: {config.backbone}
tags: [aspectlens]
---

# `{run.system}`

{MODEL_REGISTRY[run.system].summary}.{"" if config.finds_spans else spans}

    aspectlens predict --model {run.system} --text "The pasta was wonderful but the waiter was rude"

This is AspectLens's implementation, not its authors'. It holds the paper's layers, trained on the
frozen text encoder of [`{BENCHMARK_MODEL}`](../{BENCHMARK_MODEL}/README.md), whose data and terms
apply too. `config.json` holds its options, training settings and test scores, and
`docs/systems/{run.page}.md` gives the method.
It is {origin}.

## Data

The train splits of these, less every dev and test sentence:

{data_list}
They are research data sets with terms of their own, and several state no licence. Check them
before any commercial use.

## Limits

It reads English only.{_IMAGE_LIMITS if config.reads_images else ""}
"""
