"""The People page: add accounts, and change or remove them."""

from aspectlens.annotations.workflow import accounts
from aspectlens.ui.page import PageContext
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.rpc import Name, Payload, Reply, register_rpc


class UserPayload(Payload):
    name: Name


class RolePayload(UserPayload):
    role: accounts.Role


class PasswordPayload(UserPayload):
    password: str


class NewUserPayload(RolePayload, PasswordPayload):
    pass


def build(page: PageContext) -> None:
    store = page.store
    create_script_view("people/people.js", elem_id="people")

    def build_reply(caller: Caller) -> Reply:
        users = [{"name": user.name, "role": user.role} for user in accounts.list_users(store)]
        return {"caller_name": caller.name, "users": users}

    @register_rpc("admin")
    def list_users(payload: Payload, caller: Caller) -> Reply:
        return build_reply(caller)

    @register_rpc("admin")
    def add_user(payload: NewUserPayload, caller: Caller) -> Reply:
        accounts.add_user(store, payload.name, payload.password, payload.role)
        return build_reply(caller)

    @register_rpc("admin")
    def set_role(payload: RolePayload, caller: Caller) -> Reply:
        accounts.set_role(store, payload.name, payload.role)
        return build_reply(caller)

    @register_rpc("admin")
    def set_password(payload: PasswordPayload, caller: Caller) -> Reply:
        accounts.set_password(store, payload.name, payload.password)
        return build_reply(caller)

    @register_rpc("admin")
    def remove_user(payload: UserPayload, caller: Caller) -> Reply:
        accounts.remove_user(store, payload.name)
        return build_reply(caller)
