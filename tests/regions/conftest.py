import numpy as np
import pytest
from PIL import Image

from aspectlens.models.encoders.image_input import ImageFile


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Three images of 4x4 blocks of random colours."""
    directory, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    paths = [directory / f"{index}.png" for index in range(3)]
    for path in paths:
        blocks = Image.fromarray(rng.integers(0, 256, (4, 4, 3), dtype=np.uint8))
        blocks.resize((80, 60), Image.Resampling.NEAREST).save(path)
    return [ImageFile.from_path(str(path)) for path in paths]
