"""The model that a run starts from, with a head for each field that its posts label."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from aspectlens.annotations.annotation import Annotation, LabelField
from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.project import MAX_CATEGORIES
from aspectlens.annotations.schema import Post, Scheme
from aspectlens.models.base import AspectModel
from aspectlens.models.checkpoint import build_model, load_checkpoint
from aspectlens.models.config import CheckpointConfig
from aspectlens.models.lens.heads import CategoryHead
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.models.shared_encoder import share_encoder, unshare_encoder
from aspectlens.services.model_store import find_model

# The config options that add a head, with the fields that the head predicts.
HEAD_OPTIONS: dict[str, tuple[LabelField, ...]] = {
    "aspect_types": ("aspect_type",),
    "opinions": ("opinions", "implicit_aspects"),
    "categories": ("category",),
}


class InitialModel(NamedTuple):
    model: AspectModel
    config: CheckpointConfig
    new_parameter_names: frozenset[str] = frozenset()  # Of the heads that the parent lacks.
    inherited_fields: frozenset[LabelField] = frozenset()  # Still predicted as the parent does.


def initialize_fresh_model(
    name: str,
    shared_encoder: str | None,
    overrides: Mapping[str, Any],
    posts: Sequence[Post],
    categories: Sequence[str],
) -> InitialModel:
    """An untrained model of the architecture `name`, or of that of the checkpoint `name`."""
    source = CheckpointConfig(system=name) if name in MODEL_REGISTRY else find_model(name).config
    head_options = _infer_head_options(source, posts, categories, is_fresh=True)
    options = source.switches | head_options | dict(overrides)
    config = CheckpointConfig(
        system=source.system,
        backbone=options.pop("backbone", source.backbone),
        switches=options,
        training={"parent": None},
    )
    if shared_encoder:
        config = share_encoder(shared_encoder, config)
    return InitialModel(build_model(config), config)


def initialize_from_parent(
    name: str,
    scheme: Scheme | None,
    overrides: Mapping[str, Any],
    posts: Sequence[Post],
    categories: Sequence[str],
) -> InitialModel:
    parent = find_model(name, scheme)
    if "backbone" in overrides:
        message = "A trained model cannot change its backbone. Add {option}."
        raise UserError(message, "backbone_is_fixed", Option("fresh"))
    source = parent.config
    head_options = _infer_head_options(source, posts, categories, is_fresh=False)
    head_options |= {key: overrides[key] for key in HEAD_OPTIONS if key in overrides}
    other_options = {key: value for key, value in overrides.items() if key not in HEAD_OPTIONS}
    training = {"parent": parent.name, "parent_version": parent.version}
    config = source.model_copy(
        update={"switches": source.switches | other_options, "training": training, "scores": {}}
    )
    parent_model = load_checkpoint(parent.directory, config)
    unshare_encoder(parent_model, config)  # The new model must not depend on a shipped one.
    changed = {
        key: value
        for key, value in head_options.items()
        if (value or None) != (source.switches.get(key) or None)
    }
    inherited_fields = {
        field
        for key, fields in HEAD_OPTIONS.items()
        if source.switches.get(key) and key not in changed
        for field in fields
    }
    if _collect_categories(posts):  # Then a span without a category is labelled "none fits".
        inherited_fields.discard("category")
    if not changed:
        return InitialModel(parent_model, config, frozenset(), frozenset(inherited_fields))
    config.switches |= changed
    model = build_model(config)
    new_names = _transfer_weights(parent_model, model)
    return InitialModel(model, config, new_names, frozenset(inherited_fields))


def _infer_head_options(
    source: CheckpointConfig, posts: Sequence[Post], categories: Sequence[str], is_fresh: bool
) -> dict[str, Any]:
    """The options that give the architecture of `source` a head for each labelled field."""
    aspects = [aspect for post in posts for aspect in post.aspects or ()]
    options: dict[str, Any] = {}
    if any(aspect.opinions for aspect in aspects) or any(post.implicit_aspects for post in posts):
        options["opinions"] = True
    # The typed span classifier replaces the tagger, so it is never added to a trained model.
    if is_fresh and any(aspect.aspect_type for aspect in aspects):
        options["aspect_types"] = True
    if 0 < len(labelled := _collect_categories(posts)) <= MAX_CATEGORIES:
        inherited = [] if is_fresh else source.switches.get("categories", [])
        options["categories"] = list(categories or dict.fromkeys([*inherited, *sorted(labelled)]))
    supported = MODEL_REGISTRY[source.system].load().config_class.model_fields
    return {key: value for key, value in options.items() if key in supported}


def _collect_categories(posts: Sequence[Post]) -> set[str]:
    annotations = filter(None, map(Annotation.from_post, posts))
    return {category for annotation in annotations for category in annotation.categories}


@torch.no_grad()
def _transfer_weights(parent: AspectModel, model: AspectModel) -> frozenset[str]:
    """Copy the weights that both models have. Return the names of the remaining parameters."""
    parent_parameters = parent.get_trainable_parameters()
    category_outputs = {
        parameter
        for module in model.modules()
        if isinstance(module, CategoryHead)
        for parameter in module.classify[-1].parameters()
    }
    new_names = set()
    for name, parameter in model.get_trainable_parameters().items():
        source = parent_parameters.get(name)
        if source is not None and parameter in category_outputs:
            parent_classes = [None, *parent.config.categories]  # Class 0 is "no category".
            for row, category in enumerate([None, *model.config.categories]):
                if category in parent_classes:
                    parameter[row] = source[parent_classes.index(category)]
                else:
                    new_names.add(name)
        elif source is not None and source.shape == parameter.shape:
            parameter.copy_(source)
        else:
            new_names.add(name)
    return frozenset(new_names)
