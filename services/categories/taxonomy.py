"""The categories of one analysis, and the edits that a user makes to them."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import CategoryDefinition
from aspectlens.services.categories.assignment import MIN_SIMILARITY
from aspectlens.services.categories.definitions import (
    MAX_CATEGORIES,
    format_category,
    parse_categories,
)

UNCATEGORISED = ""  # The name under which findings with no category are selected.


class Category(BaseModel):
    """Rules that assign findings. A term rule overrides a label rule, and that a description.

    The rules do not depend on `name`, so renaming changes no count.
    """

    name: str
    descriptions: list[str] = []
    min_similarity: float = MIN_SIMILARITY
    labels: list[str] = []  # Categories that the model predicted.
    term_keys: list[str] = []
    hidden: bool = False


class CategoryEdit(BaseModel):
    """`source` is a category's name, or for `move` a term's key. `target` is a category's name."""

    model_config = ConfigDict(extra="forbid")

    action: Literal["add", "rename", "merge", "hide", "show", "move"]
    source: Annotated[str, Field(max_length=1000)] = ""
    target: Annotated[str, Field(max_length=1000)] = ""


class Taxonomy(BaseModel):
    origin: Literal["listed", "trained", "proposed"]
    categories: list[Category]
    uncategorised_term_keys: list[str] = []
    edited: bool = False

    @classmethod
    def from_definitions(cls, definitions: Iterable[CategoryDefinition]) -> Self:
        return cls(origin="listed", categories=[_build_category(item) for item in definitions])

    @classmethod
    def from_labels(cls, labels: Iterable[str]) -> Self:
        categories = [Category(name=label, labels=[label]) for label in labels]
        return cls(origin="trained", categories=categories)

    def get_category(self, name: str) -> Category:
        for category in self.categories:
            if category.name == name:
                return category
        raise UserError(f"There is no category {name!r}. Reload the page.", "unknown_category")

    def format_lines(self) -> list[str]:
        """The lines of a categories file that approximates this taxonomy."""
        lines = []
        for category in self.categories:
            parts = [text.removeprefix(f"{category.name}: ") for text in category.descriptions]
            description = ", ".join(part for part in parts if part != category.name)
            lines.append(": ".join(filter(None, (category.name, description))))
        return lines

    def apply_edit(self, edit: CategoryEdit) -> None:
        if edit.action == "add":
            if len(self.categories) >= MAX_CATEGORIES:
                raise UserError(f"There are {MAX_CATEGORIES} categories already. Merge some.")
            definition = parse_categories([edit.target])[0]
            self._check_name_is_free(definition.name)
            self.categories.append(_build_category(definition))
        elif edit.action == "rename":
            self._rename(self.get_category(edit.source), edit.target)
        elif edit.action == "merge":
            self._merge(self.get_category(edit.source), self.get_category(edit.target))
        elif edit.action == "move":
            self._move_term(edit.source, edit.target)
        else:
            self.get_category(edit.source).hidden = edit.action == "hide"
        self.edited = True

    def _check_name_is_free(self, name: str, renamed: Category | None = None) -> None:
        for category in self.categories:
            if category is not renamed and category.name.casefold() == name.casefold():
                raise UserError(f"The category {name!r} exists. Merge with it, or use a new name.")

    def _rename(self, category: Category, name: str) -> None:
        if ":" in name:
            raise UserError("A category's name cannot contain a colon. Remove it.")
        name = parse_categories([f"{name}:"])[0].name
        self._check_name_is_free(name, category)
        category.name = name

    def _merge(self, source: Category, target: Category) -> None:
        if source is not target:
            target.descriptions += source.descriptions
            target.labels += source.labels
            target.term_keys += source.term_keys
            self.categories.remove(source)

    def _move_term(self, term_key: str, name: str) -> None:
        uncategorised = self.uncategorised_term_keys
        target = uncategorised if name == UNCATEGORISED else self.get_category(name).term_keys
        for term_keys in (uncategorised, *(category.term_keys for category in self.categories)):
            if term_key in term_keys:
                term_keys.remove(term_key)
        target.append(term_key)


def _build_category(definition: CategoryDefinition) -> Category:
    return Category(name=definition.name, descriptions=[format_category(definition)])
