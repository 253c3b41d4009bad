"""Aspect-level sentiment in posts with images. The API is imported on first use."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# In a checkout, the subpackages are beside this directory; installed, they are inside it.
if not (Path(__file__).parent / "annotations").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

if TYPE_CHECKING:
    from aspectlens.api import (
        Aspect,
        ImplicitAspect,
        Opinion,
        Post,
        UserError,
        evaluate,
        launch,
        predict,
        read_posts,
        report,
        to_dataframe,
        train,
        write_posts,
    )

__all__ = [
    "Aspect",
    "ImplicitAspect",
    "Opinion",
    "Post",
    "UserError",
    "evaluate",
    "launch",
    "predict",
    "read_posts",
    "report",
    "to_dataframe",
    "train",
    "write_posts",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("aspectlens.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
