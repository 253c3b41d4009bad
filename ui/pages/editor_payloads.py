"""What the project editor and the practice editor share: posts sent by the browser, and spans."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import MAX_TEXT_LENGTH, Aspect, ImplicitAspect, Post
from aspectlens.services.suggestions import add_project_categories
from aspectlens.ui.web.files import get_temp_directory
from aspectlens.ui.web.inference import predict_post
from aspectlens.ui.web.rpc import Payload, Reply
from aspectlens.ui.web.serializers import serialize_fields

JPEG_URL_PREFIX = b"data:image/jpeg;base64,"
MAX_IMAGE_URL_LENGTH = 4_000_000


def decode_jpeg_url(url: bytes) -> bytes:
    if not url.startswith(JPEG_URL_PREFIX):
        raise ValueError("a picture must be sent as a JPEG data: URL")
    return base64.b64decode(url[len(JPEG_URL_PREFIX) :], validate=True)


JpegBytes = Annotated[
    bytes, Field(max_length=MAX_IMAGE_URL_LENGTH), AfterValidator(decode_jpeg_url)
]


class InlinePost(Payload):
    """A post that is in no project. Its image is the one that the Analyse page displayed."""

    text: str = Field(min_length=1, max_length=MAX_TEXT_LENGTH)
    picture: JpegBytes | None = None

    @contextmanager
    def write_temp_image(self) -> Iterator[str | None]:
        """Yield the path of a temporary file that holds the image, or None if there is none."""
        if self.picture is None:
            yield None
            return
        with TemporaryDirectory(dir=get_temp_directory("scratch")) as directory:
            path = Path(directory, "picture.jpg")
            path.write_bytes(self.picture)
            yield str(path)


class AnnotatedInlinePost(InlinePost):
    aspects: list[Aspect] | None = None
    implicit_aspects: list[ImplicitAspect] | None = None


class SpanPayload(Payload):
    start: int
    end: int


def predict_span_fields(
    text: str, image_path: str | None, span: SpanPayload, project: Project | None = None
) -> Reply:
    """The fields that the model of `project`, or else the default model, gives one span."""
    post = Post(text=text, picture=image_path, aspects=[Aspect(start=span.start, end=span.end)])
    options: dict[str, Any] = {"given": True, "attention": True}
    if project:
        options |= {"scheme": project.scheme, "domain": project.domain}
        prediction = predict_post(post, project.effective_model, **options)
        (prediction,) = add_project_categories(project, [prediction])
    else:
        prediction = predict_post(post, **options)
    if prediction.error or not prediction.aspects:
        raise UserError(prediction.error or "The model returned no prediction for this span.")
    reply: Reply = serialize_fields(prediction.aspects[0])
    return reply
