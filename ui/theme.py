"""The Gradio theme, and the polarity colours that pages and plots share."""

from pathlib import Path

import gradio as gr

from aspectlens.annotations.schema import POLARITIES, Polarity

ASSETS_DIRECTORY = Path(__file__).parent / "assets"

POLARITY_SIGNS: dict[Polarity, str] = {"negative": "−", "neutral": "=", "positive": "+"}
POLARITY_COLOURS: dict[Polarity, str] = {
    "negative": "#cf2f4a",
    "neutral": "#5b6b84",
    "positive": "#0b7f63",
}
_DARK_POLARITY_COLOURS: dict[Polarity, str] = {
    "negative": "#fb8496",
    "neutral": "#a5b4cb",
    "positive": "#3ddbaa",
}


def build_theme() -> gr.Theme:
    return gr.themes.Base(
        primary_hue="indigo",
        secondary_hue="indigo",
        neutral_hue="slate",
        radius_size="md",
        # Gradio ships these fonts, so the page calls no other host.
        font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700)), "system-ui", "sans-serif"],
        font_mono=[gr.themes.LocalFont("IBM Plex Mono"), "ui-monospace", "monospace"],
    ).set(
        body_background_fill="*neutral_50",
        body_text_color_subdued="*neutral_500",
        body_text_color_subdued_dark="*neutral_400",
        block_background_fill_dark="*neutral_900",
        input_background_fill="*neutral_50",
        input_background_fill_dark="*neutral_800",
        block_radius="*radius_lg",
        input_border_width="1px",
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_500",
    )


def build_stylesheet() -> str:
    sheets = [path.read_text(encoding="utf-8") for path in sorted(ASSETS_DIRECTORY.rglob("*.css"))]
    return "\n".join(
        [
            _build_colour_rule(":root", POLARITY_COLOURS),
            _build_colour_rule(".dark", _DARK_POLARITY_COLOURS),
            *sheets,
        ]
    )


def _build_colour_rule(selector: str, colours: dict[Polarity, str]) -> str:
    variables = (
        f"--{name}: {colours[name]}; --{name}-soft: {colours[name]}24;" for name in POLARITIES
    )
    return f"{selector} {{ {' '.join(variables)} }}"
