"""Example posts. Their images are installed with Gradio."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path


@dataclass(frozen=True)
class Example:
    title: str
    text: str
    picture: Path | None = None


_IMAGE_DIRECTORY = Path(str(distribution("gradio").locate_file("gradio/media_assets/images")))

EXAMPLES = (
    Example(
        "Safari",
        "The cheetah was magnificent, but the ticket prices were outrageous.",
        _IMAGE_DIRECTORY / "cheetah.jpg",
    ),
    Example(
        "City break",
        "The tower is stunning and the sky was perfect 😍 but we queued for three hours.",
        _IMAGE_DIRECTORY / "tower.jpg",
    ),
    Example("Complaint", "Lost my bag again, @northwindair. The crew was lovely, though."),
    Example("Restaurant", "The pasta was wonderful but the waiter was rude."),
    Example("Laptop", "The screen is bright but too glossy. It died after a week."),
    Example("News", "Critics praised Okafor for the reform, which Lindqvist had badly mishandled."),
)
# The shipped models disagree on it.
COMPARE_EXAMPLE = Example(
    "Zoo",
    "Two hours in the queue for a lion that slept all day. Money well spent.",
    _IMAGE_DIRECTORY / "lion.jpg",
)
