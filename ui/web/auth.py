"""The caller of a request, and the roles that handlers require."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal, TypeVar

import gradio as gr
from gradio.context import LocalContext
from starlette.requests import Request

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.workflow.accounts import User
from aspectlens.ui.web.budget import VisitorBudget

Role = Literal["visitor", "annotator", "reviewer", "admin"]
Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Caller:
    user: User | None = None
    signed_in: bool = False  # False for the local user, who has the token and no account.
    # The remaining fields are set only for visitors.
    address: str = ""
    visitor_cookie: str = ""
    budget: VisitorBudget | None = None

    @property
    def name(self) -> str:
        return self.user.name if self.user else "(visitor)"

    @property
    def role(self) -> str:
        return self.user.role if self.user else "visitor"

    @property
    def owner_id(self) -> str:
        """Identifies the owner of uploads, downloads and sessions. A new role gives a new id."""
        if self.user:
            identity = f"{self.role}:{self.name}"
        elif self.visitor_cookie:
            identity = f"cookie:{self.visitor_cookie}"
        else:
            identity = f"address:{self.address}"
        return sha256(identity.encode()).hexdigest()[:16]

    def has_role(self, role: Role) -> bool:
        return role == "visitor" or (self.user is not None and self.user.has_role(role))

    def require_role(self, role: Role) -> User:
        """The caller's account, if it has `role` or a higher one."""
        if self.user is None:
            raise UserError("You are not signed in. Sign in and try again.", "not_signed_in")
        if not self.has_role(role):
            raise UserError(
                f"This needs the {role} role, which you lack. Ask an admin for it.", "forbidden"
            )
        return self.user


VISITOR = Caller()


def get_caller(request: gr.Request | Request | None) -> Caller:
    """The caller that AuthMiddleware identified for `request`."""
    http_request = request.request if isinstance(request, gr.Request) else request
    return http_request.scope.get("caller", VISITOR) if http_request else VISITOR


def get_current_caller() -> Caller:
    """The caller of the Gradio handler that is running in this thread."""
    return get_caller(LocalContext.request.get(None))


def requires_role(role: Role) -> Callable[[Handler], Handler]:
    """Override the minimum role of the handler's page, for this handler."""

    def decorate(handler: Handler) -> Handler:
        handler.__dict__["minimum_role"] = role
        return handler

    return decorate


def public_api(handler: Handler) -> Handler:
    """List a handler in the HTTP API under its own name. Its role is still checked."""
    handler.__dict__["is_public_api"] = True
    return handler
