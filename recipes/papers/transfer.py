"""Give a 0.1.0 checkpoint SigLIP or the lexicon lookup, by a run that a CPU can afford."""

from functools import cache, partial
from math import isqrt
from pathlib import Path

import torch
from accelerate import Accelerator
from safetensors.torch import load_file
from torch import Tensor, nn

from aspectlens.annotations.schema import Post
from aspectlens.models.base import AspectModel
from aspectlens.models.checkpoint import build_model, save_checkpoint
from aspectlens.models.config import WEIGHTS_FILE, CheckpointConfig, compute_weights_version
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE
from aspectlens.models.features import build_examples
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.loader import share_int8_encoder
from aspectlens.services.training.settings import TrainSettings
from aspectlens.services.training.state import RunState
from aspectlens.services.training.trainer import Trainer
from recipes.lens.context import log_progress
from recipes.papers.data import load_posts
from recipes.papers.runs import IMAGES, REVIEWS, TWITTER

REGION_COUNT = 196
NEW_WEIGHT_SCALE = 0.1  # Of the default initialization, so that training starts near the parent.
STATE_CACHE_SIZE = 20_000
SETTINGS = TrainSettings(
    1, batch_size=16, encoder_learning_rate=0, head_learning_rate=1.5e-4, resumable=False
)
# For each data set, every Nth train post is used.
STRIDES = {
    "amcgc": {IMAGES: 3, **dict.fromkeys(TWITTER, 6)},
    # Without text to train on, only the new layers train, and text-only outputs do not change.
    "umas": {IMAGES: 3},
    "dmvrl": {"news-mt": 4, **dict.fromkeys((*REVIEWS, *TWITTER, "acl14"), 16)},
}
_CATEGORY_VECTORS = "category_vectors"
_EMPTY_TOKEN = "visual.empty"
_VISUAL_PROJECTIONS = (
    "project_slots.1.weight",
    "aspect.picture.weight",
    "sentiment.picture.weight",
)


def load_lexicon_parent(directory: Path) -> tuple[AspectModel, CheckpointConfig, list[str]]:
    """DMVRL with `lex_lookup`. The added category `none` starts at the mean of the others."""
    config, weights = CheckpointConfig.read(directory), load_file(directory / WEIGHTS_FILE)
    config.switches["lex_lookup"] = True
    model = build_model(config)
    vectors = weights[_CATEGORY_VECTORS]
    weights[_CATEGORY_VECTORS] = torch.cat([vectors, vectors.mean(0, keepdim=True)])
    with torch.no_grad():
        for name, parameter in model.get_trainable_parameters().items():
            parameter.copy_(weights[name])
    return model.eval(), config, [_CATEGORY_VECTORS]


def load_image_parent(directory: Path) -> tuple[AspectModel, CheckpointConfig, list[str]]:
    """The checkpoint on SigLIP, with its text-only outputs intact, and its new tensors' names."""
    config, weights = CheckpointConfig.read(directory), load_file(directory / WEIGHTS_FILE)
    config.switches |= {"picture_backbone": SIGLIP_BACKBONE, "regions": REGION_COUNT}
    model, new_names = build_model(config), []
    parameters = model.get_trainable_parameters()
    with torch.no_grad():
        for name, parameter in parameters.items():
            if name in _VISUAL_PROJECTIONS or name not in weights:
                new_names.append(name)
            elif name == "positions":
                parameter.copy_(_resize_positions(weights[name].float()))
            elif name != _EMPTY_TOKEN:
                parameter.copy_(weights[name])
        # The "not in the picture" token becomes 0, and its projection moves into each bias.
        parameters[_EMPTY_TOKEN].zero_()
        for name in weights.keys() & new_names:
            projected = weights[name].float() @ weights[_EMPTY_TOKEN].float()
            parameters[name.removesuffix("weight") + "bias"].add_(projected)
            parameters[name].mul_(NEW_WEIGHT_SCALE)
    return model.eval(), config, new_names


def transfer_checkpoint(parent_directory: Path, data: Path, output_directory: Path) -> None:
    torch.manual_seed(SETTINGS.seed)
    reads_images = CheckpointConfig.read(parent_directory).reads_images
    load_parent = load_image_parent if reads_images else load_lexicon_parent
    model, config, new_names = load_parent(parent_directory)
    strides = STRIDES[config.system]
    posts = [post for name, n in strides.items() for post in load_posts(data, name, "train")[::n]]
    _train_model(model, config, posts, new_names, freeze_parent=strides.keys() == {IMAGES})
    config.training["transfer"] = {
        "parent_version": compute_weights_version(parent_directory),
        "posts": len(posts),
        "settings": SETTINGS.to_record(),
    }
    save_checkpoint(model, config, output_directory)


def _train_model(
    model: AspectModel,
    config: CheckpointConfig,
    posts: list[Post],
    new_names: list[str],
    freeze_parent: bool,
) -> None:
    share_int8_encoder(model, config, wait=True, cache_size=STATE_CACHE_SIZE)
    tokenizer, load_image = load_tokenizer(config.backbone), cache(ImageFile.from_path)
    examples = [
        example
        for post in posts
        for example in build_examples(
            post, tokenizer, load_image(post.picture) if post.picture else None
        )
    ]
    model.prepare(examples)
    parameters = model.get_trainable_parameters()
    for name, parameter in parameters.items():
        parameter.requires_grad_(name in new_names or not freeze_parent)
    trainer = Trainer(model, examples, SETTINGS, Accelerator(cpu=True), (), new_names)
    trainer.run(None, RunState(""), None, partial(log_progress, config.system))
    for parameter in parameters.values():
        parameter.requires_grad_(True)


def _resize_positions(positions: Tensor) -> Tensor:
    """AMCGC's position embeddings: a square grid, then the "not in the picture" token's."""
    grid = positions[:-1].T.unflatten(1, (isqrt(len(positions) - 1), -1))
    resized = nn.functional.interpolate(grid[None], isqrt(REGION_COUNT), mode="bilinear")
    return torch.cat([resized[0].flatten(1).T, positions[-1:]])
