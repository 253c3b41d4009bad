"""The requests that Analyse and Compare share: one post, its image and one model."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.images import ImageError
from aspectlens.annotations.schema import Aspect, Post, Scheme
from aspectlens.services.model_store import DEFAULT_MODEL, ModelInfo, list_models
from aspectlens.ui.examples import COMPARE_EXAMPLE, EXAMPLES
from aspectlens.ui.web import inference
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import EXPIRED_UPLOAD, encode_image_data_url, find_upload
from aspectlens.ui.web.rpc import Name, Payload, Reply


class ImageReference(Payload):
    """An upload's `path`, whose owner OwnershipMiddleware checks, or an example's title."""

    path: Annotated[str, Field(max_length=4096)] | None = None
    example: Name | None = None

    def resolve_path(self) -> str:
        for example in (*EXAMPLES, COMPARE_EXAMPLE):
            if example.picture and example.title == self.example:
                return str(example.picture)
        if upload := find_upload(self.path or ""):
            return str(upload)
        raise UserError(EXPIRED_UPLOAD, "upload_expired")


class SelectedSpan(Payload):
    start: int
    end: int


class ImagePayload(Payload):
    image: ImageReference


class PredictionPayload(Payload):
    text: str
    image: ImageReference | None = None
    model: Name = DEFAULT_MODEL
    scheme: Scheme | None = None
    span: SelectedSpan | None = None


def predict_payload(payload: PredictionPayload, span: SelectedSpan | None, **options: Any) -> Post:
    """Find the post's aspects or, if `span` is given, predict only that one."""
    post = Post(
        text=payload.text,
        picture=payload.image.resolve_path() if payload.image else None,
        aspects=[Aspect(start=span.start, end=span.end)] if span else None,
    )
    # These pages predict on every edit, which would exhaust a visitor's ZeroGPU quota.
    prediction = inference.predict_post(
        post,
        payload.model,
        scheme=payload.scheme,
        given=bool(span),
        fill_missing=bool(span),
        attention=True,
        use_zero_gpu=False,
        **options,
    )
    if prediction.error:
        raise UserError(prediction.error)
    return prediction


def build_image_preview(payload: ImagePayload, caller: Caller) -> Reply:
    """The upright image as a data URL, or None if it is unreadable, which predictions report."""
    path = payload.image.resolve_path()
    inference.charge_model_time(caller, inference.IMAGE_COST)
    with suppress(ImageError):
        return {"url": encode_image_data_url(path)}
    return {"url": None}


def list_offered_models(caller: Caller) -> list[ModelInfo]:
    names = inference.list_model_names(caller)
    return [model for model in list_models() if model.name in names]
