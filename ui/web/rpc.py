"""Handlers that shared/rpc.js calls. Each takes a validated payload and returns a reply."""

from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import gradio as gr
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from aspectlens.annotations.db.store import StoreUnavailableError
from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.ui.web.auth import Caller, Role, get_caller, requires_role

Reply = dict[str, Any]
Handler = Callable[[Any, Caller], Reply]
RowId = Annotated[int, Field(ge=0, lt=2**53)]
Name = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]

MODEL_CALL_CONCURRENCY = 2


class Payload(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ProjectPayload(Payload):
    project: Name


class PostPayload(Payload):
    post_id: RowId


def register_rpc(role: Role, *, queue: bool = False) -> Callable[[Handler], None]:
    """Register `handler(payload, caller)`, validating `payload` against its type annotation.

    Set `queue` only for handlers that run a model, so that a save never waits behind one.
    """

    def register(handler: Handler) -> None:
        payload_type = get_type_hints(handler)["payload"]

        def handle_request(payload: dict, request: gr.Request) -> dict:
            try:
                return handler(payload_type.model_validate(payload), get_caller(request))
            except ValidationError as error:
                message = f"The request is malformed ({format_validation_error(error)})."
                return build_error_reply(UserError(message, "malformed_request"))
            except UserError as error:
                return build_error_reply(error)

        handle_request.__name__ = handler.__name__
        limit = MODEL_CALL_CONCURRENCY if queue else None
        gr.api(requires_role(role)(handle_request), queue=queue, concurrency_limit=limit)

    return register


def build_error_reply(error: UserError) -> Reply:
    """Errors are replies, so that a script can tell them from a failed request.

    `passing` means retryable. A page that was opened before an upgrade reads these keys, and would
    take any other reply to a save for an acknowledgement.
    """
    is_retryable = isinstance(error, StoreUnavailableError)
    return {"refused": str(error), "passing": is_retryable, "code": error.code}
