"""Import Gradio without regenerating its type stubs, which takes a quarter of the import time."""

import inspect
from importlib import import_module
from typing import Any
from unittest.mock import patch


def import_gradio() -> None:
    """Gradio rewrites a `.pyi` file for each component class, unless it finds no source file."""
    get_file = inspect.getfile

    def hide_component_source(source: Any) -> str:
        if type(source).__name__ == "ComponentMeta":
            raise OSError("The source of a Gradio component is hidden during the import.")
        return get_file(source)

    with patch.object(inspect, "getfile", hide_component_source):
        import_module("gradio")
