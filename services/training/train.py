"""Train any model on labelled posts and write its checkpoint."""

import hashlib
import logging
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from aspectlens.annotations.annotation import LABEL_FIELDS, Annotation
from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.images import ImageError
from aspectlens.annotations.schema import DOMAINS, Post, Scheme
from aspectlens.models.base import AspectModel, get_training_autocast
from aspectlens.models.checkpoint import save_checkpoint
from aspectlens.models.config import (
    CARD_FILE,
    CONFIG_FILE,
    SHIPPED_DIRECTORY,
    WEIGHTS_FILE,
    CheckpointConfig,
)
from aspectlens.models.encoders.hidden_state_cache import (
    cache_frozen_layers,
    freeze_lower_layers,
)
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.features import Example, build_examples
from aspectlens.models.shared_encoder import find_text_encoders
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.loader import get_device_name, share_int8_encoder
from aspectlens.services.inference.sharding import register_process_group_cleanup
from aspectlens.services.model_store import DEFAULT_MODEL
from aspectlens.services.training.card import write_card
from aspectlens.services.training.defaults import apply_defaults
from aspectlens.services.training.dev_set import DevSet
from aspectlens.services.training.initialization import (
    initialize_fresh_model,
    initialize_from_parent,
)
from aspectlens.services.training.rehearsal import build_rehearsal_examples, fill_unlabelled_fields
from aspectlens.services.training.settings import TrainProgress, TrainSettings
from aspectlens.services.training.splits import split_posts
from aspectlens.services.training.state import RunState
from aspectlens.services.training.trainer import Trainer

STATE_FILE = "run-state.safetensors"
MIN_DEV_POSTS = 20  # With fewer, the best epoch would be chosen by chance.
SHARED_ENCODER_CACHE_SIZE = 50_000  # Sentences; about 2 GB of hidden states.

logger = logging.getLogger(__name__)


def train(
    posts: Iterable[Post],
    output_directory: Path,
    *,
    model: str = DEFAULT_MODEL,
    scheme: Scheme | None = None,
    fresh: bool = False,
    shared_encoder: str | None = None,
    dev: Iterable[Post] | None = None,
    categories: Sequence[str] = (),
    config_overrides: Mapping[str, Any] | None = None,
    settings: TrainSettings = TrainSettings(),  # noqa: B008 (frozen)
    on_progress: Callable[[TrainProgress], None] = lambda progress: None,
) -> CheckpointConfig:
    """Fine-tune `model`, resolved for `scheme`, or with `fresh` start from its backbone.

    With `fresh`, `model` may name an architecture, `config_overrides` may set `backbone`, and
    `shared_encoder` may name a shipped model whose frozen encoder the new layers train on.

    Lens gains a head for each field that `posts` label. A category head predicts `categories`;
    by default the parent's and those in `posts`.

    Dev and test rows are never trained on. An exception from `on_progress` stops the run, and the
    same call resumes it from the last complete epoch.
    """
    rows = list(posts)
    train_posts, dev_posts = split_posts(rows, dev)
    _check_output_directory(output_directory)
    accelerator = _create_accelerator()
    with torch.random.fork_rng(devices=[]), ExitStack() as stack:
        torch.manual_seed(settings.seed)
        overrides = config_overrides or {}
        network, config, new_parameter_names, inherited_fields = (
            initialize_fresh_model(model, shared_encoder, overrides, train_posts, categories)
            if fresh
            else initialize_from_parent(model, scheme, overrides, train_posts, categories)
        )
        output_directory.mkdir(parents=True, exist_ok=True)
        network.to(accelerator.device).eval()
        if accelerator.device.type == "cpu":
            share_int8_encoder(network, config, wait=True, cache_size=SHARED_ENCODER_CACHE_SIZE)

        load_image = cache(_load_image if config.reads_images else lambda path: None)
        train_posts = _drop_unknown_categories(train_posts, config.switches.get("categories", ()))
        examples = _build_train_examples(train_posts, config.backbone, load_image, settings)
        settings = apply_defaults(settings, network, len(examples), fresh)
        state = RunState(_compute_fingerprint([*train_posts, *dev_posts], config, settings))
        stack.enter_context(_freeze_parameters(network, settings))

        rehearsal_examples = []
        can_forget = config.finds_spans and not (fresh or settings.parameter_prefix)
        if can_forget and settings.rehearsal_ratio:
            token_count = (settings.epochs or 1) * sum(len(row.input_ids) for row in examples)
            rehearsal_examples = build_rehearsal_examples(
                network, inherited_fields, settings.rehearsal_ratio * token_count, rows + dev_posts
            )
            filled_posts = fill_unlabelled_fields(network, train_posts, inherited_fields)
            examples = _build_train_examples(filled_posts, config.backbone, load_image, settings)

        tokenizer = load_tokenizer(config.backbone)
        dev_windows = [
            build_examples(post, tokenizer, load_image(post.picture)) for post in dev_posts
        ]
        dev_examples = [window for windows in dev_windows for window in windows]
        with get_training_autocast(accelerator.device):
            network.prepare([*examples, *rehearsal_examples, *dev_examples])
        dev_set = DevSet(
            dev_windows,
            config.finds_spans,
            finds_opinions=bool(config.switches.get("opinions")),
            assigns_categories=bool(config.switches.get("categories")),
        )
        trainer = Trainer(
            network, examples, settings, accelerator, rehearsal_examples, new_parameter_names
        )
        state_path = output_directory / STATE_FILE if settings.resumable else None
        has_dev_set = len(dev_posts) >= MIN_DEV_POSTS
        trainer.run(dev_set if has_dev_set else None, state, state_path, on_progress)
        config.calibration = dev_set.calibrate(network, config.calibration)

    config.training |= {
        "posts": len(train_posts),
        "dev_posts": len(dev_posts),
        "best_epoch": state.best_epoch,
        "dev_scores": state.dev_scores,
        "settings": settings.to_record(),
    }
    if accelerator.is_main_process:
        save_checkpoint(network, config, output_directory)
        write_card(config, output_directory)
        (output_directory / STATE_FILE).unlink(missing_ok=True)
    accelerator.wait_for_everyone()
    return config


def _check_output_directory(directory: Path) -> None:
    def has_any(*names: str) -> bool:
        return any((directory / name).exists() for name in names)

    if SHIPPED_DIRECTORY.resolve() in directory.resolve().parents:
        cause = "is among the shipped models"
    elif directory.is_file():
        cause = "is a file"
    elif has_any(CONFIG_FILE, CARD_FILE) and not has_any(WEIGHTS_FILE, STATE_FILE):
        cause = "holds files that would be overwritten"
    else:
        return
    message = f"{directory} {cause}. Give {{option}} a new directory."
    raise UserError(message, "invalid_output_directory", Option("out"))


def _create_accelerator() -> Accelerator:
    register_process_group_cleanup()
    return Accelerator(
        cpu=get_device_name() == "cpu",  # Otherwise CPU processes would train independently.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


@contextmanager
def _freeze_parameters(model: AspectModel, settings: TrainSettings) -> Iterator[None]:
    """Freeze what `settings` excludes from training, and on a CPU cache the frozen layers."""
    parameters = model.get_trainable_parameters()
    for name, parameter in parameters.items():
        parameter.requires_grad_(name.startswith(settings.parameter_prefix))
    with ExitStack() as stack:
        for encoder in find_text_encoders(model):
            freeze_lower_layers(encoder.model, settings.frozen_layer_count or 0)
            if model.device.type == "cpu":
                stack.enter_context(cache_frozen_layers(encoder.model))
        yield
    for parameter in parameters.values():  # A checkpoint holds the trainable parameters.
        parameter.requires_grad_(True)


def _load_image(path: str | None) -> ImageFile | None:
    try:
        return ImageFile.from_path(path) if path else None
    except ImageError as error:
        logger.warning("%s Its post is used without it.", error)
        return None


def _drop_unknown_categories(posts: Iterable[Post], categories: Sequence[str]) -> list[Post]:
    """A post with a category that the model lacks counts as not labelled with categories."""
    known, results = set(categories), []
    for post in posts:
        if (label := Annotation.from_post(post)) and not label.categories <= known:
            label = label.restrict(set(LABEL_FIELDS) - {"category"})
            update = {"aspects": label.aspects, "implicit_aspects": label.implicit_aspects}
            post = post.model_copy(update=update)
        results.append(post)
    return results


def _build_train_examples(
    posts: Sequence[Post],
    backbone: str,
    load_image: Callable[[str | None], ImageFile | None],
    settings: TrainSettings,
) -> list[Example]:
    rng, tokenizer = random.Random(settings.seed), load_tokenizer(backbone)
    examples = []
    for post in posts:
        domain = next((name for name in DOMAINS if name == post.domain), None)
        domain = domain if domain and rng.random() < settings.domain_ratio else None
        image = load_image(post.picture)
        examples += build_examples(post, tokenizer, image, domain, with_context_targets=True)
    return examples


def _compute_fingerprint(
    posts: Sequence[Post], config: CheckpointConfig, settings: TrainSettings
) -> str:
    digest = hashlib.sha256(f"{config!r}{settings!r}".encode())
    for post in posts:
        # An image from a zip or a Parquet file is unpacked to a new directory on each read.
        record = post.to_record() | {"picture": post.picture and Path(post.picture).name}
        digest.update(repr(record).encode(errors="replace"))
    return digest.hexdigest()
