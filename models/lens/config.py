"""Lens's options. No torch."""

from typing import Literal

from pydantic import Field

from aspectlens.models.config import ModelConfig


class LensConfig(ModelConfig):
    """The defaults are those of a checkpoint that stores no value for an option."""

    lora_rank: int = Field(32, ge=1, le=256)
    lora_on: Literal["query-value", "all"] = "all"
    picture_backbone: str | None = "facebook/dinov2-small"
    picture_side: int = Field(196, ge=28, le=448)
    span_threshold: float = Field(0.4, gt=0, lt=1)

    # The general scheme: classify spans as entities or terms. Otherwise a CRF tags them.
    aspect_types: bool = False
    term_threshold: float = Field(0.4, gt=0, lt=1)  # `span_threshold` then applies to entities.

    opinions: bool = False  # Predict opinions and implicit aspects.
    opinion_hidden_size: int = Field(256, ge=8, le=1024, multiple_of=4)
    opinion_threshold: float = Field(0.4, gt=0, lt=1)
    implicit_threshold: float = Field(0.4, gt=0, lt=1)
    # A window that is a complaint with this probability gets a negative finding. None: no head.
    complaint_threshold: float | None = Field(None, gt=0, lt=1)

    categories: tuple[str, ...] = ()
    case_embeddings: bool = False  # Mark upper case by token type, for an uncased BERT backbone.
