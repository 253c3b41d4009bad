"""Analyse: the aspects of one post, updated as it is typed."""

from urllib.parse import quote

import gradio as gr

from aspectlens.annotations.schema import Post
from aspectlens.models.encoders.hub import list_active_downloads
from aspectlens.ui.examples import EXAMPLES, Example
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.prediction_requests import (
    ImagePayload,
    PredictionPayload,
    build_image_preview,
    list_offered_models,
    predict_payload,
)
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web import inference
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import VISITOR_LIMIT_NOTE
from aspectlens.ui.web.rpc import Payload, Reply, register_rpc
from aspectlens.ui.web.serializers import serialize_fields, serialize_post


def build(page: PageContext) -> None:
    gr.set_static_paths([example.picture for example in EXAMPLES if example.picture])
    create_script_view("analyse/analyse.js", elem_id="analyse")
    # Not queued: a page has one request in flight, and Gradio's queue adds a round trip.
    for handler in (get_options, get_status, build_image_preview, encode_image, predict):
        register_rpc("visitor")(handler)


def get_options(payload: Payload, caller: Caller) -> Reply:
    return {
        "models": [model.name for model in list_offered_models(caller)],
        "examples": [_serialize_example(example) for example in EXAMPLES],
        "upload_note": VISITOR_LIMIT_NOTE if caller.budget else "",
    }


def get_status(payload: Payload, caller: Caller) -> Reply:
    """What a slow request is waiting for, or None if no model is downloading or warming up."""
    is_loading = list_active_downloads() or not inference.warm_up_finished.is_set()
    return {"message": inference.describe_warm_up_progress() if is_loading else None}


def encode_image(payload: ImagePayload, caller: Caller) -> Reply:
    """Load the image encoder and cache the image's features, ahead of the predictions."""
    post = Post(text=".", picture=payload.image.resolve_path())
    inference.predict_post(post, attention=True, use_zero_gpu=False)
    return {}


def predict(payload: PredictionPayload, caller: Caller) -> Reply:
    reply: Reply = {"record": serialize_post(predict_payload(payload, None))}
    if payload.span:
        (aspect,) = predict_payload(payload, payload.span).aspects or []
        reply["selected_aspect"] = serialize_fields(aspect)
    return reply


def _serialize_example(example: Example) -> dict[str, str | None]:
    url = f"gradio_api/file={quote(example.picture.as_posix())}" if example.picture else None
    return {"title": example.title, "text": example.text, "thumbnail_url": url}
