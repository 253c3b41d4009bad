"""Error responses and cookies, for the middleware and the routes."""

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from aspectlens.annotations.workflow.accounts import SESSION_SECONDS

SESSION_COOKIE = "aspectlens_session"
VISITOR_COOKIE = "aspectlens_visitor"
UPLOAD_PATH = "/gradio_api/upload"


def build_error_response(request: Request, message: str, status: int) -> Response:
    if request.scope["path"].endswith(UPLOAD_PATH):  # Gradio's page shows this body verbatim.
        return PlainTextResponse(message, status)
    # Gradio's clients read `detail` from some responses and `error` from others.
    return JSONResponse({"error": message, "detail": message}, status)


def is_https(request: Request) -> bool:
    return "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))


def set_credential_cookie(request: Request, response: Response, name: str, value: str) -> None:
    response.set_cookie(
        name, value, SESSION_SECONDS, httponly=True, samesite="lax", secure=is_https(request)
    )
