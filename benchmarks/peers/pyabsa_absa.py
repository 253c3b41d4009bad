"""PyABSA's FAST_LCF_ATEPC, on the same encoder as Lens."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.peers.predictor import Predict

BACKBONE = "FacebookAI/roberta-base"
BATCH_SIZE = 8


def train(posts: list[dict[str, Any]], steps: int) -> None:
    """One epoch, cut to `steps` batches."""
    from pyabsa import AspectTermExtraction as atepc

    examples = [example for post in posts for example in _format_examples(post)]
    examples = examples[: steps * BATCH_SIZE]
    directory = Path("atepc_datasets/posts")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "posts.train.txt.atepc").write_text("".join(examples))
    (directory / "posts.test.txt.atepc").write_text("".join(examples[: 2 * BATCH_SIZE]))
    config = atepc.ATEPCConfigManager.get_atepc_config_english()
    config.model, config.pretrained_bert = atepc.ATEPCModelList.FAST_LCF_ATEPC, BACKBONE
    config.num_epoch, config.batch_size, config.learning_rate = 1, BATCH_SIZE, 5e-5
    config.log_step = len(examples) // BATCH_SIZE  # It saves only when it evaluates.
    config.cache_dataset = False
    shutil.rmtree("checkpoints", ignore_errors=True)
    atepc.ATEPCTrainer(config, str(directory), checkpoint_save_mode=1, auto_device=False)


def load() -> Predict:
    from pyabsa import AspectTermExtraction as atepc

    extractor = atepc.AspectExtractor(str(max(Path("checkpoints").iterdir())), auto_device=False)
    return lambda texts: [
        list(zip(result["aspect"], map(str.lower, result["sentiment"]), strict=False))
        for result in extractor.predict(texts, save_result=False, print_result=False)
    ]


def _format_examples(post: dict[str, Any]) -> Iterator[str]:
    """The post once for each aspect: all spans are tagged, and that one has its polarity."""
    aspects = [aspect for aspect in post["aspects"] if aspect["polarity"]]
    for target in aspects:
        lines = []
        for word in re.finditer(r"\S+", post["text"]):
            span = next((a for a in aspects if a["start"] <= word.start() < a["end"]), None)
            tag = "O" if not span else "B-ASP" if span["start"] == word.start() else "I-ASP"
            polarity = target["polarity"].title() if span == target else "-100"
            lines.append(f"{word.group()} {tag} {polarity}\n")
        yield "".join(lines) + "\n"
