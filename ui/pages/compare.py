"""Compare: one post through several models, each with its own explanations."""

import time

from aspectlens.annotations.errors import UserError
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.services.model_store import DEFAULT_MODEL, find_model
from aspectlens.ui.examples import COMPARE_EXAMPLE
from aspectlens.ui.page import PageContext
from aspectlens.ui.pages.prediction_requests import (
    PredictionPayload,
    list_offered_models,
    predict_payload,
)
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import VISITOR_LIMIT_NOTE
from aspectlens.ui.web.rpc import Payload, Reply, register_rpc
from aspectlens.ui.web.serializers import serialize_post

MAX_TEXT_LENGTH = 2000  # The explanations grow with aspects times words.

_warm_models: set[tuple[str, str | None]] = set()  # By name and scheme.


def build(page: PageContext) -> None:
    create_script_view("compare/compare.js", elem_id="compare")
    for handler in (get_options, predict):
        register_rpc("visitor")(handler)


def get_options(payload: Payload, caller: Caller) -> Reply:
    models = [
        {
            "name": model.name,
            "summary": model.summary,
            "scores": model.scores,
            "is_default": model.shipped and model.name in MODEL_REGISTRY,
        }
        for model in list_offered_models(caller)
    ]
    return {
        "models": models,
        "example": {"title": COMPARE_EXAMPLE.title, "text": COMPARE_EXAMPLE.text},
        "upload_note": VISITOR_LIMIT_NOTE if caller.budget else "",
    }


def predict(payload: PredictionPayload, caller: Caller) -> Reply:
    """One model's prediction with its explanations, and the time that it took."""
    if len(payload.text) > MAX_TEXT_LENGTH:
        raise UserError(
            f"The post has {len(payload.text):,} characters, and Compare takes "
            f"{MAX_TEXT_LENGTH:,}. Shorten it, or use Analyse.",
            "text_too_long",
        )
    if (key := (payload.model, payload.scheme)) not in _warm_models:
        # Loading the model is not counted in its time.
        predict_payload(payload.model_copy(update={"text": "The tea was fine."}), None)
        _warm_models.add(key)
    start_time = time.perf_counter()
    prediction = predict_payload(payload, payload.span, explain=True)
    seconds = time.perf_counter() - start_time
    needs_spans = not (payload.span or find_model(payload.model).finds_spans)
    return {
        "record": serialize_post(prediction),
        "seconds": seconds,
        "span_model": find_model(DEFAULT_MODEL, payload.scheme).name if needs_spans else None,
    }
