"""Export a Lens checkpoint to ONNX, with its text encoder and span heads in int8.

Run as `python -m aspectlens.models.lens.onnx_export CHECKPOINT OUTPUT_DIRECTORY`. It needs a
separate process: it peaks above 2 GB, and merges adapters into weights that checkpoints share.
"""

import logging
import shutil
import sys
import warnings
from pathlib import Path

import torch
from filelock import FileLock
from peft.tuners.lora import LoraLayer
from torch import Tensor

from aspectlens.annotations.schema import Post
from aspectlens.models.checkpoint import load_checkpoint
from aspectlens.models.collator import Batch, Spans
from aspectlens.models.encoders.onnx_graphs import GraphInputs, export_graph
from aspectlens.models.encoders.quantization import smooth_activations
from aspectlens.models.features import build_examples
from aspectlens.models.lens.graph_partition import partition_graph
from aspectlens.models.lens.modeling import Lens, NamedTensors
from aspectlens.models.lens.onnx_runtime import ASPECT_GRAPH, TEXT_GRAPH
from aspectlens.models.lens.region_export import export_region_head
from aspectlens.models.tokenization import load_tokenizer

# They measure the range of each activation channel, for `smooth_activations`.
CALIBRATION_TEXTS = [
    "RT @citydesk: Huge crowd in Lisbon tonight for #SummerFest 🎉 what a show!",
    "The soup was cold, and our waiter never came back with the bill.",
    "Battery life is superb but the keyboard feels cheap (and it costs $1,299).",
    'The minister said on Tuesday that the bank\'s plan "had failed", angering its investors.',
    "ugh my train is late AGAIN... thanks for nothing",
    "Final score: Leeds 3 - 1 Porto. Photos and full report here",
    "Would you stay at this hotel? Not bad at all, I'd say.",
    "Police are looking for two men after a fire at a school near Denver",
    "Happy birthday to the best sister in the world ❤️",
    "Great pizza",
]


def export_lens(lens: Lens, directory: Path) -> None:
    """Write the graphs that `LensOnnx` runs, each for one example."""
    for layer in lens.modules():
        if isinstance(layer, LoraLayer):
            layer.merge()
    smooth_activations(lens, lambda: _run_calibration_texts(lens))
    uses_embeddings = bool(lens.config.picture_backbone and lens.regions.uses_text_states)

    def score_text(input_ids: Tensor, pooling: Tensor, case_ids: Tensor) -> NamedTensors:
        token_types = case_ids if lens.config.case_embeddings else None
        hidden_states = lens.encoder(input_ids, None, pooling, token_types)
        outputs = {"hidden_states": hidden_states}
        if uses_embeddings:
            outputs["embeddings"] = lens.encoder.embed_words(input_ids, pooling)
        return outputs | lens.score_text(hidden_states, _build_word_mask(hidden_states))

    def score_aspects(hidden_states: Tensor, first: Tensor, last: Tensor) -> NamedTensors:
        spans = Spans(first * 0, first, last)
        return lens.score_aspects(hidden_states, _build_word_mask(hidden_states), spans)

    text_inputs: GraphInputs = {
        "input_ids": (torch.full((1, 7), 5), {1: "tokens"}),
        "pooling": (torch.ones(1, 5, 7) / 7, {1: "words", 2: "tokens"}),
        "case_ids": (torch.zeros(1, 7, dtype=torch.long), {1: "tokens"}),
    }
    export_graph(score_text, lens, text_inputs, directory / f"{TEXT_GRAPH}.onnx", int8=True)
    partition_graph(directory / f"{TEXT_GRAPH}.onnx")
    aspect_inputs: GraphInputs = {
        "hidden_states": (torch.ones(1, 5, lens.encoder.hidden_size), {1: "words"}),
        "first": (torch.tensor([0, 2]), {0: "aspects"}),
        "last": (torch.tensor([0, 3]), {0: "aspects"}),
    }
    # Not int8: a scale shared by all aspects would make one's polarity depend on the others.
    export_graph(score_aspects, lens, aspect_inputs, directory / f"{ASPECT_GRAPH}.onnx")
    if lens.config.picture_backbone:
        export_region_head(lens.regions, directory)


def _build_word_mask(hidden_states: Tensor) -> Tensor:
    return torch.ones_like(hidden_states[..., 0]) > 0


def _run_calibration_texts(lens: Lens) -> None:
    for text in CALIBRATION_TEXTS:
        examples = build_examples(Post(text=text), load_tokenizer(lens.backbone))
        batch = Batch.collate(examples, lens.device)
        lens.score_text(lens.encode(batch), batch.word_mask)


def main(checkpoint_directory: Path, output_directory: Path) -> None:
    """`output_directory` appears atomically, and concurrent processes build it once."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(output_directory.with_suffix(".lock")), torch.no_grad():
        if output_directory.exists():
            return
        temp_directory = output_directory.with_suffix(".partial")
        shutil.rmtree(temp_directory, ignore_errors=True)
        temp_directory.mkdir()
        lens = load_checkpoint(checkpoint_directory)
        assert isinstance(lens, Lens)
        export_lens(lens.requires_grad_(False), temp_directory)
        temp_directory.rename(output_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
