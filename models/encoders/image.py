"""The image encoder interface, and its implementations without a text tower.

N images, R patches in row-major order, D the backbone's hidden size.
"""

from typing import Any

from torch import Tensor, nn
from transformers import AutoModel, AutoModelForImageClassification

ImageFeatures = dict[str, Tensor]


class ImageEncoder(nn.Module):
    """Maps normalized `pixels` (N, 3, side, side) to named features.

    Every encoder returns `pooled` (N, D) and `patches` (N, R, D), and may add other features.
    """

    model_class: Any = AutoModel

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> ImageFeatures:
        raise NotImplementedError


class ClsTokenEncoder(ImageEncoder):
    """A vision transformer whose first token is the CLS token, such as DINOv2."""

    def forward(self, pixels: Tensor) -> ImageFeatures:
        tokens = self.backbone(pixel_values=pixels).last_hidden_state
        return {"pooled": tokens[:, 0], "patches": tokens[:, 1:]}


class ResNetEncoder(ImageEncoder):
    """The last feature map of a ResNet. `backbone.classifier` accepts `pooled`."""

    model_class = AutoModelForImageClassification

    def forward(self, pixels: Tensor) -> ImageFeatures:
        feature_map = self.backbone.base_model(pixel_values=pixels).last_hidden_state
        patches = feature_map.flatten(2).transpose(1, 2).contiguous()
        return {"pooled": patches.mean(1), "patches": patches}
