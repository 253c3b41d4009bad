"""Read a list of categories: one a line, as `name` or `name: description`."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.schema import CategoryDefinition

MAX_CATEGORIES = 200
MAX_NAME_LENGTH = 100
MAX_DESCRIPTION_LENGTH = 500
MAX_FILE_BYTES = 10**6

CategorySource = str | Path | Iterable[str | CategoryDefinition] | Mapping[str, str]


def load_categories(source: CategorySource) -> list[CategoryDefinition]:
    """Load a categories file, a list of its lines, or a mapping of names to descriptions."""
    if isinstance(source, str | Path):
        return parse_categories(_read_lines(Path(source)))
    if isinstance(source, Mapping):
        return _build_definitions((name, text or "") for name, text in source.items())
    return parse_categories(source)


def parse_categories(lines: Iterable[str | CategoryDefinition]) -> list[CategoryDefinition]:
    return _build_definitions(
        line.partition(":")[::2] if isinstance(line, str) else (line.name, line.description)
        for line in lines
        if not isinstance(line, str) or line.strip()
    )


def format_category(definition: CategoryDefinition) -> str:
    """The line that `parse_categories` reads as `definition`."""
    return ": ".join(filter(None, (definition.name, definition.description)))


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(
                f"The categories file {path} is over {MAX_FILE_BYTES // 10**6} MB. "
                "Give a text file with one category a line.",
                "invalid_categories",
            )
        return content.decode("utf-8-sig").splitlines()
    except OSError as error:
        message = f"The categories file {path} cannot be read ({error.strerror}). Check the path."
        raise UserError(message, "invalid_categories") from error
    except UnicodeDecodeError as error:
        message = f"The categories file {path} is not UTF-8 text. Save it as UTF-8."
        raise UserError(message, "invalid_categories") from error


def _build_definitions(pairs: Iterable[tuple[str, ...]]) -> list[CategoryDefinition]:
    definitions: dict[str, CategoryDefinition] = {}
    for pair in pairs:
        name, description = (" ".join(part.split()) for part in pair)
        if error := _find_error(name, description, definitions):
            raise UserError(error, "invalid_categories")
        definitions[name.casefold()] = CategoryDefinition(name=name, description=description)
    if not definitions:
        message = "The list of categories is empty. Write one a line, as name or name: description."
        raise UserError(message, "invalid_categories")
    return list(definitions.values())


def _find_error(name: str, description: str, earlier: Mapping[str, object]) -> str | None:
    if not name:
        return f"Category {len(earlier) + 1} has no name. Write it as name: description."
    if "\0" in name + description:
        return f"Category {len(earlier) + 1} contains a NUL character. Save the list as UTF-8."
    if len(name) > MAX_NAME_LENGTH or len(description) > MAX_DESCRIPTION_LENGTH:
        return (
            f"The category {name[:40]!r} is too long. Write one a line, with a name of at most "
            f"{MAX_NAME_LENGTH} characters and a description of at most {MAX_DESCRIPTION_LENGTH}."
        )
    if name.casefold() in earlier:
        return f"The category {name!r} is listed twice. Remove or rename one."
    if len(earlier) == MAX_CATEGORIES:
        return f"There are more than {MAX_CATEGORIES} categories. Merge or remove some."
    return None
