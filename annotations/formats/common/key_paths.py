"""Dotted paths into nested JSON, such as `post.record.text` and `photos.0.url`."""

from collections.abc import Iterator, Mapping
from typing import Any

MAX_PATH_DEPTH = 8

Cells = dict[str, Any]


def get_value(value: Any, path: str) -> Any:
    """The value at `path`, or None. A key may itself contain dots."""
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if not (index.isdecimal() and len(index) < 9 and int(index) < len(value)):
            return None
        return get_value(value[int(index)], rest) if rest else value[int(index)]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    dot = path.find(".")
    while dot >= 0 and path[:dot] not in value:
        dot = path.find(".", dot + 1)
    return get_value(value[path[:dot]], path[dot + 1 :]) if dot >= 0 else None


def iter_paths(cells: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[str]:
    """The top-level keys, and the path of every nested value. A list shows its first object."""
    for key, value in cells.items():
        path = f"{prefix}{key}"
        if not (depth and isinstance(value, dict)):
            yield path
        if isinstance(value, list) and value and isinstance(value[0], dict):
            path, value = f"{path}.0", value[0]
        if isinstance(value, dict) and depth < MAX_PATH_DEPTH:
            yield from iter_paths(value, f"{path}.", depth + 1)


def flatten_objects(cells: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Cells:
    """Replace each nested object by its values under dotted keys. Lists stay as they are."""
    flat: Cells = {}
    for key, value in cells.items():
        if isinstance(value, dict) and value and depth < MAX_PATH_DEPTH:
            flat |= flatten_objects(value, f"{prefix}{key}.", depth + 1)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def iter_object_lists(
    cells: Mapping[str, Any], prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, list[Cells]]]:
    """Each non-empty list of objects that is not inside another list, with its path."""
    for key, value in cells.items():
        if isinstance(value, dict) and depth < MAX_PATH_DEPTH:
            yield from iter_object_lists(value, f"{prefix}{key}.", depth + 1)
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield f"{prefix}{key}", value
