"""The practice editor's handlers. They are open to visitors, so they have no store."""

import json
from functools import cache
from typing import Any
from zipfile import ZipFile

from pydantic import Field

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import ProjectSettings
from aspectlens.annotations.schema import Post
from aspectlens.ui.examples import EXAMPLES
from aspectlens.ui.pages.editor_payloads import (
    AnnotatedInlinePost,
    InlinePost,
    SpanPayload,
    predict_span_fields,
)
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import create_download, encode_image_data_url
from aspectlens.ui.web.inference import predict_post
from aspectlens.ui.web.rpc import Payload, Reply, register_rpc
from aspectlens.ui.web.serializers import serialize_label_config, serialize_post

MAX_CORRECTIONS = 200
PRACTICE_CONFIGS = {
    "plain": serialize_label_config(ProjectSettings()),
    "full": serialize_label_config(
        ProjectSettings(label_opinions=True, label_implicit_aspects=True)
    ),
}


class InlineSpanPayload(InlinePost, SpanPayload):
    pass


class CorrectionsPayload(Payload):
    records: list[AnnotatedInlinePost] = Field(max_length=MAX_CORRECTIONS)


def register_practice_handlers() -> None:
    @register_rpc("visitor", queue=True)
    def get_examples(payload: Payload, caller: Caller) -> Reply:
        return {"records": _predict_examples()}

    @register_rpc("visitor", queue=True)
    def predict_practice_span(payload: InlineSpanPayload, caller: Caller) -> Reply:
        with payload.write_temp_image() as image_path:
            return predict_span_fields(payload.text, image_path, payload)

    @register_rpc("visitor")
    def download_corrections(payload: CorrectionsPayload, caller: Caller) -> Reply:
        """Write a zip that `aspectlens import` and `aspectlens train` read."""
        # The annotator saw the model's prediction, so these posts must never score a model.
        overrides = {"picture": None, "split": "train"}
        posts = [
            Post.model_validate(dict(record) | overrides).as_label() for record in payload.records
        ]
        download = create_download(caller, "corrections.zip")
        with ZipFile(download.path, "w") as archive:
            for number, (post, record) in enumerate(zip(posts, payload.records, strict=True), 1):
                if record.picture:
                    post.picture = f"pictures/{number}.jpg"
                    archive.writestr(post.picture, record.picture)
            lines = (json.dumps(post.to_record(), ensure_ascii=False) + "\n" for post in posts)
            archive.writestr("corrections.jsonl", "".join(lines))
        return {"url": download.url}


@cache
def _predict_examples() -> list[dict[str, Any]]:
    records = []
    for example in EXAMPLES:
        image_path = str(example.picture) if example.picture else None
        post = predict_post(Post(text=example.text, picture=image_path), attention=True)
        if post.error:
            raise UserError(post.error)
        image_url = encode_image_data_url(image_path) if image_path else None
        records.append(serialize_post(post, image_url))
    return records
