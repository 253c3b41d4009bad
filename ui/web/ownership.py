"""The middleware that restricts Gradio's uploads, sessions and events to their owners.

Gradio serves each of them to any caller who knows its name.
"""

import hmac
import json
import re
import secrets
from collections import OrderedDict
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.budget import BudgetError
from aspectlens.ui.web.files import EXPIRED_UPLOAD, allocate_upload_directory, may_read_upload
from aspectlens.ui.web.middleware import get_request_size
from aspectlens.ui.web.responses import UPLOAD_PATH, build_error_response

MAX_TRACKED_EVENTS = 10_000
_FILE_ROUTE = re.compile(r"/gradio_api/file[=/](.*)", re.DOTALL)
_HEARTBEAT_ROUTE = re.compile(r"(.*/gradio_api/heartbeat/)([^/]+)")
_EVENT_ROUTE = re.compile(r".*/gradio_api/call/(?:v2/)?[^/]+/([^/]+)")
_EVENT_ID = re.compile(rb'\{"event_id":\s*"(\w+)"')


class OwnershipMiddleware:
    """Runs inside AuthMiddleware, and so after the caller is known and the body is limited."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._session_key = secrets.token_bytes(32)
        self._event_owners: OrderedDict[str, str] = OrderedDict()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = scope.get("caller")
        if caller is None or "/gradio_api/" not in scope["path"]:
            await self.app(scope, receive, send)
        elif scope["method"] != "POST":
            await self._handle_read(Request(scope, receive), caller, send)
        elif scope["path"].endswith(UPLOAD_PATH):
            await self._handle_upload(Request(scope, receive), caller, send)
        else:
            await self._handle_call(Request(scope, receive), caller, send)

    def _derive_session_hash(self, caller: Caller, session_hash: object) -> str:
        """The name under which Gradio knows a session. It differs for each owner."""
        message = f"{caller.owner_id}:{session_hash}".encode(errors="replace")
        return hmac.digest(self._session_key, message, "sha256").hex()[:32]

    async def _handle_read(self, request: Request, caller: Caller, send: Send) -> None:
        scope, path = request.scope, request.scope["path"]
        if match := _FILE_ROUTE.search(path):
            if not may_read_upload(caller, match[1]):
                return await _send_error(request, EXPIRED_UPLOAD, 403, send)
        elif match := _EVENT_ROUTE.fullmatch(path):
            if self._event_owners.get(match[1], caller.owner_id) != caller.owner_id:
                return await _send_error(request, "This event is another caller's.", 403, send)
        elif match := _HEARTBEAT_ROUTE.fullmatch(path):
            scope["path"] = match[1] + self._derive_session_hash(caller, match[2])
        elif "session_hash" in request.query_params:
            session_hash = self._derive_session_hash(caller, request.query_params["session_hash"])
            query = {**request.query_params, "session_hash": session_hash}
            scope["query_string"] = urlencode(query).encode()
        return await self.app(scope, request.receive, send)

    async def _handle_upload(self, request: Request, caller: Caller, send: Send) -> None:
        """The patched upload route writes to `scope["upload_directory"]`."""
        with ExitStack() as stack:
            allocation = allocate_upload_directory(caller, get_request_size(request))
            try:
                directory = await run_in_threadpool(lambda: stack.enter_context(allocation))
            except BudgetError as error:
                return await _send_error(request, str(error), 429, send)
            request.scope["upload_directory"] = directory
            return await self.app(request.scope, request.receive, send)

    async def _handle_call(self, request: Request, caller: Caller, send: Send) -> None:
        file_paths: list[str] = []

        def collect_file_path(value: dict[str, Any]) -> dict[str, Any]:
            if isinstance(value.get("path"), str):
                file_paths.append(value["path"])
            return value

        try:
            body = await request.body()
            payload = json.loads(body, object_hook=collect_file_path)
        except ClientDisconnect:
            return None
        except (ValueError, RecursionError):
            return await _send_error(request, "The request's body is not valid JSON.", 422, send)
        if not all(may_read_upload(caller, path) for path in file_paths):
            return await _send_error(request, EXPIRED_UPLOAD, 403, send)
        if isinstance(payload, dict) and payload.get("session_hash") is not None:
            payload["session_hash"] = self._derive_session_hash(caller, payload["session_hash"])
            body = json.dumps(payload, ensure_ascii=False).encode(errors="surrogatepass")
            MutableHeaders(scope=request.scope)["content-length"] = str(len(body))

        pending: list[Message] = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return pending.pop() if pending else await request.receive()

        async def send_and_track_event(message: Message) -> None:
            if match := _EVENT_ID.match(message.get("body", b"")):
                self._event_owners[match[1].decode()] = caller.owner_id
                if len(self._event_owners) > MAX_TRACKED_EVENTS:
                    self._event_owners.popitem(last=False)
            await send(message)

        # A script's two requests may come from two addresses, so its event has only its random id.
        has_stable_id = caller.user or caller.visitor_cookie
        return await self.app(
            request.scope, replay_body, send_and_track_event if has_stable_id else send
        )


async def _send_error(request: Request, message: str, status: int, send: Send) -> None:
    await build_error_response(request, message, status)(request.scope, request.receive, send)
