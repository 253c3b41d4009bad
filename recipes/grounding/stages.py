"""The stage that trains the image head, which any Lens checkpoint can then include."""

from functools import partial
from pathlib import Path

from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE
from recipes.grounding.features import SIDE, SMALL_IMAGE_BACKBONE, SMALL_SIDE
from recipes.grounding.training import HEAD_FILE, train_head
from recipes.lens.stages import Stage

DIRECTORY_NAME = "grounding"
HEAD_PATH = f"{DIRECTORY_NAME}/{HEAD_FILE}"  # Relative to the work directory.
HEAD_OPTIONS = {"picture_backbone": SIGLIP_BACKBONE, "picture_side": SIDE}
SMALL_HEAD_PATH = f"{DIRECTORY_NAME}/small-{HEAD_FILE}"
SMALL_HEAD_OPTIONS = {"picture_backbone": SMALL_IMAGE_BACKBONE, "picture_side": SMALL_SIDE}


def build_grounding_stages(data: Path, work: Path) -> dict[str, Stage]:
    return {"grounding": {HEAD_PATH: partial(train_head, data, work / DIRECTORY_NAME)}}
