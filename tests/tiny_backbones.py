"""Real encoders with a few thousand random weights, built at run time: tests need no hub."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    Dinov2Config,
    Dinov2Model,
    ResNetConfig,
    ResNetForImageClassification,
    RobertaConfig,
    RobertaModel,
    SiglipConfig,
    SiglipModel,
)

HIDDEN_SIZE = 32
TINY_SIGLIP_SIDE = 64
KNOWN_WORDS = (
    "the The a is was were are and but not very so I we my this at in on of with love hate great "
    "good bad awful wonderful fine slow cold rude lovely terrible food pizza pasta soup tea "
    "service staff waiter battery screen hotel room wifi dog cat car man woman Lisbon Messi Lena"
)


@cache
def _get_temp_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="tiny-backbones-")


def _save_model(name, model_class, config) -> str:
    directory = Path(_get_temp_directory().name) / name
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model_class(config).save_pretrained(directory)
    return str(directory)


@cache
def build_tiny_roberta() -> str:
    """Its byte-level tokenizer has one token for each of KNOWN_WORDS."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([" " + KNOWN_WORDS], trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    config = RobertaConfig(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=HIDDEN_SIZE,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=2 * HIDDEN_SIZE,
        max_position_embeddings=514,
        initializer_range=0.1,  # Large enough for context to affect a word's state.
    )
    directory = _save_model("roberta", RobertaModel, config)
    tokenizer.save(f"{directory}/tokenizer.json")
    return directory


@cache
def build_tiny_dinov2() -> str:
    config = Dinov2Config(
        hidden_size=HIDDEN_SIZE,
        num_hidden_layers=1,
        num_attention_heads=2,
        mlp_ratio=2,
        image_size=56,
    )
    return _save_model("dinov2", Dinov2Model, config)


@cache
def build_tiny_resnet() -> str:
    """A 7x7 feature map at 224 pixels, and a classifier with ImageNet's 1,000 classes."""
    config = ResNetConfig(
        embedding_size=8,
        hidden_sizes=[8, 8, 16, HIDDEN_SIZE],
        depths=[1, 1, 1, 1],
        layer_type="basic",
        num_labels=1000,
    )
    return _save_model("resnet", ResNetForImageClassification, config)


@cache
def build_tiny_siglip() -> str:
    """A 4x4 patch grid at TINY_SIGLIP_SIDE pixels, with the tokenizer of `build_tiny_roberta`."""
    tower = {
        "hidden_size": HIDDEN_SIZE,
        "intermediate_size": 2 * HIDDEN_SIZE,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    config = SiglipConfig(
        text_config=tower | {"vocab_size": 1000, "max_position_embeddings": 32},
        vision_config=tower | {"image_size": TINY_SIGLIP_SIDE},
    )
    directory = _save_model("siglip", SiglipModel, config)
    shutil.copy(f"{build_tiny_roberta()}/tokenizer.json", directory)
    return directory
