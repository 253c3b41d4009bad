"""A project and its settings."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from aspectlens.annotations.annotation import LabelField
from aspectlens.annotations.guidelines import build_default_guidelines
from aspectlens.annotations.schema import CategoryDefinition, Domain, Scheme

Order = Literal["imported", "random", "informative"]
ORDERS: tuple[Order, ...] = get_args(Order)
DEFAULT_ORDER: Order = "informative"
DEFAULT_MODEL = "lens"
BENCHMARKS_MODEL = "lens-benchmarks"
MAX_CATEGORIES = 200


class ProjectSettings(BaseModel):
    """Each field's `title` is its name in error messages."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    guidelines: str = Field(default="", max_length=100_000, title="Guidelines")
    annotators_per_post: int = Field(default=1, ge=1, le=100, title="People for each post")
    order: Order = Field(default=DEFAULT_ORDER, title="Order of the queue")
    blind_share: float = Field(
        default=1.0, ge=0, le=1, title="Dev and test posts shown without a suggestion"
    )
    domain: Domain | None = Field(default=None, title="Kind of text")
    # None: the benchmarks' conventions, twitter or semeval according to the kind of text.
    scheme: Scheme | None = Field(default="general", title="Scheme")
    label_opinions: bool = Field(default=False, title="Opinions")
    label_implicit_aspects: bool = Field(default=False, title="Implicit aspects")
    categories: tuple[CategoryDefinition, ...] = Field(
        default=(), max_length=MAX_CATEGORIES, title="Categories"
    )

    @field_validator("categories")
    @classmethod
    def _check_unique_names(
        cls, categories: tuple[CategoryDefinition, ...]
    ) -> tuple[CategoryDefinition, ...]:
        seen = set()
        for category in categories:
            if category.name.casefold() in seen:
                raise ValueError(f"{category.name!r} is listed twice; remove one")
            seen.add(category.name.casefold())
        return categories

    @property
    def labelled_fields(self) -> frozenset[LabelField]:
        """The optional fields that annotators see, and that responses store."""
        enabled: dict[LabelField, bool] = {
            "aspect_type": self.label_opinions and self.scheme == "general",
            "opinions": self.label_opinions,
            "category": bool(self.categories),
            "implicit_aspects": self.label_implicit_aspects,
        }
        return frozenset(field for field, is_enabled in enabled.items() if is_enabled)

    @property
    def effective_guidelines(self) -> str:
        if self.guidelines.strip():
            return self.guidelines
        return build_default_guidelines(self.scheme, self.labelled_fields)


class Project(ProjectSettings):
    model_config = ConfigDict(extra="ignore")

    id: int
    name: str
    model: str
    model_turn: int  # Incremented whenever existing suggestions become stale.

    @property
    def effective_model(self) -> str:
        """The model to load for `model`. The default model depends on `scheme`."""
        is_general = self.scheme == "general"
        return BENCHMARKS_MODEL if self.model == DEFAULT_MODEL and not is_general else self.model
