"""The public HTTP API. Its function and parameter names are released."""

from pathlib import Path
from typing import Any

import gradio as gr
from pydantic import ValidationError

from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.annotations.schema import Post
from aspectlens.services.model_store import DEFAULT_MODEL
from aspectlens.ui.web import inference
from aspectlens.ui.web.auth import public_api
from aspectlens.ui.web.files import create_image_input, find_upload

MAX_BATCH_POSTS = 10_000
# Gradio's default is one call at a time.
_SINGLE_POST_QUEUE: dict[str, Any] = {"concurrency_limit": 16, "concurrency_id": "api"}


def register_api() -> None:
    with gr.Column(visible=False):
        post_inputs = [gr.Textbox(label="text"), create_image_input(label="picture")]
        model = gr.Textbox(DEFAULT_MODEL, label="model")
        attention = gr.Checkbox(label="attention")
        record = gr.JSON(label="record")
        trigger = gr.Button()
    trigger.click(predict, post_inputs, record, **_SINGLE_POST_QUEUE)
    trigger.click(predict_with, [*post_inputs, model, attention], record, **_SINGLE_POST_QUEUE)
    gr.api(predict_batch, concurrency_limit=2)


@public_api
def predict(text: str, picture: str | None = None) -> dict[str, Any]:
    """Find a post's aspects and their polarities. Returns one record."""
    return predict_with(text, picture)


@public_api
def predict_with(
    text: str, picture: str | None = None, model: str = DEFAULT_MODEL, attention: bool = False
) -> dict[str, Any]:
    """The same as /predict with another model, or with each aspect's attention."""
    post = Post(text=text or "", picture=picture)
    prediction = inference.predict_post(post, model, attention=attention)
    prediction.picture = Path(picture).name if picture else None
    return prediction.to_record()


@public_api
def predict_batch(
    posts: list, model: str = DEFAULT_MODEL, scheme: str | None = None, given: bool = False
) -> list[dict]:
    """Predict a list of texts or records. Returns a record for each, in order."""
    if not isinstance(posts, list):
        raise UserError("posts must be a list of texts or records.")
    if len(posts) > MAX_BATCH_POSTS:
        raise UserError(
            f"posts has {len(posts):,} items, over the limit of {MAX_BATCH_POSTS:,}. "
            "Split it into several calls."
        )
    inputs = [_parse_post(value, index) for index, value in enumerate(posts)]
    predictions = inference.predict_posts(inputs, model, scheme=scheme or None, given=bool(given))
    for prediction in predictions:  # The upload's path on the server is not returned.
        prediction.picture = prediction.picture and Path(prediction.picture).name
    return [prediction.to_record() for prediction in predictions]


def _parse_post(value: Any, index: int) -> Post:
    record = {"text": value} if isinstance(value, str) else value
    if not isinstance(record, dict):
        raise UserError(f"posts[{index}] is neither a text nor a record.")
    upload = record.get("picture")
    path = _find_image_upload(upload)
    if upload and not path:
        raise UserError(
            f"The picture of posts[{index}] is not an uploaded file, or its upload has expired. "
            "Upload it, as gradio_client's handle_file does."
        )
    try:
        return Post.from_record(record | {"picture": path and str(path)})
    except ValidationError as error:
        raise UserError(f"posts[{index}] is invalid: {format_validation_error(error)}.") from error


def _find_image_upload(upload: Any) -> Path | None:
    """OwnershipMiddleware has checked the owner of every {"path": ...} in the request."""
    if isinstance(upload, dict) and isinstance(upload.get("path"), str):
        return find_upload(upload["path"])
    return None
