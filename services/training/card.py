"""The model card of a checkpoint that a user trained. It contains no post text."""

from pathlib import Path

from aspectlens.models.config import CARD_FILE, CheckpointConfig
from aspectlens.models.registry import MODEL_REGISTRY


def write_card(config: CheckpointConfig, directory: Path) -> None:
    training = config.training
    parent, dev_scores = training["parent"], training["dev_scores"]
    origin = f"fine-tuned from `{parent}`" if parent else "trained from its backbone"
    dev_result = (
        f"Its best epoch scores {max(dev_scores)} on {training['dev_posts']} dev posts."
        if dev_scores
        else "It had too few dev posts to be scored."
    )
    (directory / CARD_FILE).write_text(
        f"---\nlanguage: en\nbase_model: {config.backbone}\ntags: [aspectlens]\n---\n\n"
        f"# An AspectLens `{config.system}` model\n\n{MODEL_REGISTRY[config.system].summary}.\n\n"
        f"It is {origin} on {training['posts']} posts. {dev_result} "
        "`config.json` has its settings and seed.\n\n"
        '    aspectlens predict --model THIS_DIRECTORY --text "The pasta was wonderful"\n',
        encoding="utf-8",
    )
