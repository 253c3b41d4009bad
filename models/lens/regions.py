"""Build Lens's image half for an image backbone."""

from aspectlens.annotations.errors import UserError
from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE
from aspectlens.models.lens.grounding_model import GroundingModel
from aspectlens.models.lens.region_model import RegionModel
from aspectlens.models.lens.region_query_model import LearnedQueryModel


def build_region_model(
    picture_backbone: str, picture_side: int, text_hidden_size: int
) -> RegionModel:
    """An untrained head. The backbone is downloaded and loaded when the first image arrives."""
    image_backbone = ImageBackbone(picture_backbone, picture_side)
    spec = image_backbone.spec
    if spec.model_type == "resnet":
        raise UserError(
            f"Lens needs a vision transformer, and {picture_backbone} is a ResNet. "
            f"Set picture_backbone to {SIGLIP_BACKBONE}."
        )
    if spec.fixed_side not in (None, picture_side):
        raise UserError(
            f"picture_side is {picture_side}, but {picture_backbone} accepts only "
            f"{spec.fixed_side}. Set picture_side to {spec.fixed_side}."
        )
    if spec.has_text_tower:
        return GroundingModel(image_backbone)
    return LearnedQueryModel(image_backbone, text_hidden_size)
