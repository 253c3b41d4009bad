"""The settings of a training run, and its progress reports. No torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from aspectlens.annotations.errors import UserError, format_validation_error

Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@with_config(ConfigDict(populate_by_name=True))
@dataclass(frozen=True)
class TrainSettings:
    """None selects a default for the model and the amount of data. Aliases are the stored keys."""

    epochs: Count | None = None
    batch_size: Count | None = None
    encoder_learning_rate: Annotated[Rate | None, Field(alias="encoder_rate")] = None
    head_learning_rate: Annotated[Rate | None, Field(alias="head_rate")] = None
    # Stop after this many epochs without a better dev score.
    early_stopping_epochs: Annotated[Count, Field(alias="patience")] = 2
    seed: Annotated[int, Field(ge=0, le=2**32)] = 0
    epoch_size: Count | None = None  # The examples sampled for each epoch; by default all.
    # Train only the parameters whose names start with this prefix.
    parameter_prefix: Annotated[str, Field(alias="only")] = ""
    # The ratio of examples whose input includes their post's `domain`.
    domain_ratio: Annotated[Rate, Field(alias="domain_share")] = 0.0
    # Rehearsal tokens per token of the training posts. 0 also turns off pseudo-labelling.
    rehearsal_ratio: Annotated[Rate, Field(alias="rehearsal")] = 0.2
    resumable: bool = True
    frozen_layer_count: Annotated[int, Field(ge=0)] | None = None  # The encoder's lowest layers.

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        try:
            return TypeAdapter(cls).validate_python(record)
        except ValidationError as error:
            message = f"Invalid training setting ({format_validation_error(error)})."
            raise UserError(message, "invalid_setting") from error

    def to_record(self) -> dict[str, Any]:
        """The settings as config.json and the database store them."""
        return TypeAdapter(type(self)).dump_python(self, by_alias=True)


@dataclass(frozen=True)
class TrainProgress:
    step: int
    total_steps: int
    epoch: int
    loss: float
    remaining_seconds: float
    dev_score: float | None = None  # Set at the end of an epoch.
