"""Select and load the encoders of an image backbone."""

from aspectlens.models.encoders.backbones import load_backbone
from aspectlens.models.encoders.image import ClsTokenEncoder, ImageEncoder, ResNetEncoder
from aspectlens.models.encoders.image_siglip import SiglipImageEncoder, SiglipPromptEncoder
from aspectlens.models.encoders.image_spec import get_image_spec

_ENCODER_CLASSES: dict[str, type[ImageEncoder]] = {
    "siglip": SiglipImageEncoder,
    "resnet": ResNetEncoder,
}


def load_image_encoder(backbone: str, *, shared: bool = True) -> ImageEncoder:
    """A frozen encoder. With `shared=False` its weights are a private copy, safe to modify."""
    encoder_class = _ENCODER_CLASSES.get(get_image_spec(backbone).model_type, ClsTokenEncoder)
    model = load_backbone(backbone, trainable=not shared, model_class=encoder_class.model_class)
    return encoder_class(model).requires_grad_(False).eval()


def load_prompt_encoder(backbone: str, *, shared: bool = True) -> SiglipPromptEncoder:
    """The frozen text tower of a backbone whose spec has `has_text_tower`."""
    model_class = SiglipPromptEncoder.model_class
    model = load_backbone(backbone, trainable=not shared, model_class=model_class)
    return SiglipPromptEncoder(model).requires_grad_(False).eval()
