"""The middleware that identifies each request's caller and applies the visitors' limits."""

import re
import secrets
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.workflow import accounts
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.budget import (
    MEGABYTE,
    MEMBER_REQUEST_BYTES,
    VISITOR_REQUEST_BYTES,
    BudgetError,
    VisitorBudget,
)
from aspectlens.ui.web.hosting import Hosting
from aspectlens.ui.web.local_token import LocalToken
from aspectlens.ui.web.responses import (
    SESSION_COOKIE,
    VISITOR_COOKIE,
    build_error_response,
    is_https,
    set_credential_cookie,
)

_STATIC_PREFIXES = ("/assets/", "/static/", "/ui/", "/theme.css")
# Routes that the app never uses, and that fetch other hosts, run ffmpeg or write files for anyone.
_DISABLED_ROUTES = re.compile(
    r"/gradio_api/(file[=/]https?:|proxy=|process_recording|deep_link|component_server|stream/)",
    re.IGNORECASE,
)


class AuthMiddleware:
    """Sets `scope["caller"]`. `token` is None where there is no local user, as on a Space."""

    def __init__(
        self,
        app: ASGIApp,
        store: Store,
        hosting: Hosting,
        token: LocalToken | None,
        budget: VisitorBudget,
    ) -> None:
        self.app = app
        self.store = store
        self.hosting = hosting
        self.token = token
        self.budget = budget

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(_STATIC_PREFIXES):
            return await self.app(scope, receive, send)
        request = Request(scope)
        try:
            caller = scope["caller"] = await self._identify_caller(request)
        except UserError as error:
            return await build_error_response(request, str(error), 503)(scope, receive, send)
        if response := self._intercept(request, caller):
            return await response(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._add_headers(request, caller, MutableHeaders(scope=message))
            await send(message)

        limit = MEMBER_REQUEST_BYTES if caller.user else VISITOR_REQUEST_BYTES
        return await RequestBodyLimitMiddleware(self.app, limit)(scope, receive, send_with_headers)

    async def _identify_caller(self, request: Request) -> Caller:
        address = request.client.host if request.client else ""
        if is_cross_site(request):
            return Caller(address=address, budget=self.budget)
        session_token = request.cookies.get(SESSION_COOKIE)
        has_token = bool(self.token and self.token.is_presented(request))
        if (session_token or has_token) and not self.hosting.projects_disabled_reason:
            member = await run_in_threadpool(self._find_member, session_token, has_token)
            if member:
                return member
        visitor_cookie = request.cookies.get(VISITOR_COOKIE, "")
        return Caller(address=address, visitor_cookie=visitor_cookie, budget=self.budget)

    def _find_member(self, session_token: str | None, has_token: bool) -> Caller | None:
        if session_token and (user := accounts.get_session_user(self.store, session_token)):
            return Caller(user, signed_in=True)
        if has_token and not accounts.has_accounts(self.store):
            return Caller(accounts.get_local_user(self.store))
        return None

    def _intercept(self, request: Request, caller: Caller) -> Response | None:
        """The response to a request that must not reach the app, or None."""
        if _DISABLED_ROUTES.search(request.scope["path"]):
            return build_error_response(request, "There is no such page.", 404)
        if _is_page_request(request) and "token" in request.query_params:
            return self._exchange_token_for_cookie(request)
        if caller.user or request.method != "POST":
            return None
        byte_count = get_request_size(request)
        if byte_count > VISITOR_REQUEST_BYTES:
            limit = VISITOR_REQUEST_BYTES // MEGABYTE
            message = f"Visitors may send {limit} MB at most. Send less, or sign in."
            return build_error_response(request, message, 413)
        # Logins are counted separately, so that a busy demo on a shared address blocks none.
        purpose = "login" if request.scope["path"].endswith("/login") else "demo"
        try:
            self.budget.charge_request(caller.address, purpose, byte_count)
        except BudgetError as error:
            return build_error_response(request, str(error), 429)
        return None

    def _exchange_token_for_cookie(self, request: Request) -> Response:
        """Redirect to the same page without the token, which keeps it out of the address bar."""
        query = URL(f"?{request.url.query}").remove_query_params("token").query
        response = RedirectResponse(f"./?{query}" if query else "./", 303)
        if self.token and self.token.redeem(request.query_params["token"]):
            name, value = self.token.cookie_name, self.token.cookie_value
            set_credential_cookie(request, response, name, value)
        return response

    def _add_headers(self, request: Request, caller: Caller, headers: MutableHeaders) -> None:
        if caller.user:  # Against clickjacking.
            hub = " https://huggingface.co" if self.hosting.on_space else ""
            headers.append("Content-Security-Policy", f"frame-ancestors 'self'{hub}")
        elif _is_page_request(request) and VISITOR_COOKIE not in request.cookies:
            # A Space's page frames the app from another site, which needs a partitioned cookie.
            policy = "SameSite=None; Secure; Partitioned" if is_https(request) else "SameSite=Lax"
            cookie = f"{VISITOR_COOKIE}={secrets.token_hex(16)}; Path=/; HttpOnly; {policy}"
            headers.append("Set-Cookie", cookie)


def get_request_size(request: Request) -> int:
    """The body's length in bytes. A chunked body counts as a visitor's maximum."""
    if "transfer-encoding" in request.headers:
        return VISITOR_REQUEST_BYTES
    return int(request.headers.get("content-length", 0))


def is_cross_site(request: Request) -> bool:
    """Whether a page of another origin made the browser send this, other than by a link."""
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-mode") == "navigate":
        return False
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Over plain HTTP beyond loopback, browsers send only Origin.
    own_hosts = (headers.get("host"), headers.get("x-forwarded-host"))
    return "origin" in headers and urlsplit(headers["origin"]).netloc not in own_hosts


def _is_page_request(request: Request) -> bool:
    scope = request.scope
    return request.method == "GET" and scope["path"] in ("/", f"{scope.get('root_path', '')}/")
