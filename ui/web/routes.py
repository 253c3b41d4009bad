"""The routes that are served beside Gradio's: login and logout, images, downloads and assets."""

from importlib.metadata import distribution
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from aspectlens.annotations.db.image_store import get_display_path
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.workflow import accounts
from aspectlens.annotations.workflow.queue import release_leases
from aspectlens.ui.theme import ASSETS_DIRECTORY
from aspectlens.ui.web.auth import get_caller
from aspectlens.ui.web.files import get_download_path
from aspectlens.ui.web.hosting import Hosting
from aspectlens.ui.web.local_token import LocalToken
from aspectlens.ui.web.manual import get_manual_page
from aspectlens.ui.web.middleware import is_cross_site
from aspectlens.ui.web.responses import SESSION_COOKIE, build_error_response, set_credential_cookie


class _AssetFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"  # Revalidated, so an upgrade takes effect.
        return response


def build_routes(store: Store, hosting: Hosting, token: LocalToken | None) -> list[BaseRoute]:
    def authenticate(name: str, password: str) -> tuple[str, str]:
        """The name and value of the cookie for these credentials."""
        if token and name == accounts.LOCAL_NAME and not accounts.has_accounts(store):
            if not token.redeem(password.strip().rpartition("token=")[2]):  # Or the whole link.
                raise UserError("The token is wrong. Copy it from the link that the app printed.")
            return token.cookie_name, token.cookie_value
        return SESSION_COOKIE, accounts.log_in(store, name, password)

    async def log_in(request: Request) -> Response:
        """Accepts the form that `gradio_client.Client(auth=...)` sends."""
        if hosting.projects_disabled_reason:
            return build_error_response(request, hosting.projects_disabled_reason, 403)
        if is_cross_site(request):
            return build_error_response(request, "Sign in on the app's own page.", 403)
        form = await request.form(max_files=0)
        name, password = str(form.get("username", "")), str(form.get("password", ""))
        try:
            cookie = await run_in_threadpool(authenticate, name, password)
        except UserError as error:
            return build_error_response(request, str(error), 401)
        response = JSONResponse({"success": True})
        set_credential_cookie(request, response, *cookie)
        return response

    def log_out(request: Request) -> Response:
        response = JSONResponse({"success": True})
        caller = get_caller(request)
        if caller.user and caller.signed_in:
            release_leases(store, caller.user)
            accounts.log_out(store, request.cookies[SESSION_COOKIE])
            response.delete_cookie(SESSION_COOKIE)
        return response

    def get_project_image(request: Request) -> Response:
        if not get_caller(request).has_role("annotator"):
            return build_error_response(request, "Sign in to see a project's pictures.", 401)
        try:
            path = get_display_path(store, request.path_params["name"])
        except UserError as error:
            return build_error_response(request, str(error), 404)
        # The name is the hash of the content.
        return FileResponse(path, headers={"Cache-Control": "private, max-age=86400, immutable"})

    return [
        Route("/login", log_in, methods=["POST"]),
        Route("/logout", log_out, methods=["POST"]),
        Route("/health", lambda _: JSONResponse({"status": "ok"})),
        Route("/pictures/{name}", get_project_image),
        Route("/downloads/{token:uuid}/{name}", _get_download),
        Route("/manual/{name:path}", get_manual_page),
        Route("/ui/vendor/plotly.min.js", _get_plotly),
        Mount("/ui", _AssetFiles(directory=ASSETS_DIRECTORY)),
    ]


def _get_download(request: Request) -> Response:
    name = Path(request.path_params["name"]).name
    path = get_download_path(get_caller(request), request.path_params["token"], name)
    if not path.is_file():
        message = "This download has expired or is someone else's. Make it again."
        return build_error_response(request, message, 404)
    return FileResponse(path, filename=name, headers={"Cache-Control": "no-store"})


def _get_plotly(_: Request) -> Response:
    path = str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))
    return FileResponse(path, headers={"Cache-Control": "public, max-age=86400"})
