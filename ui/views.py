"""Components that a browser script renders."""

from typing import Any

import gradio as gr


def create_script_view(script: str, value: Any = None, **options: Any) -> gr.HTML:
    """A component rendered by the `mount` function of a module in ui/assets.

    The value never passes through a template, where a post's text would be run as code.
    """
    return gr.HTML(
        value,
        html_template="",
        js_on_load=f"import(new URL('ui/{script}', document.baseURI))"
        ".then((module) => module.mount({ element, props, trigger, watch }));",
        apply_default_css=False,
        elem_classes=["al-view", *options.pop("elem_classes", [])],
        **options,
    )
