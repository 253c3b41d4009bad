"""The Gradio app: its pages, and the minimum role for each."""

import importlib
from typing import Any

import gradio as gr

from aspectlens.annotations.backup.snapshots import SnapshotWriter
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.workflow.accounts import has_accounts
from aspectlens.services.settings import Settings
from aspectlens.services.suggestions import SuggestionService
from aspectlens.ui.page import PageContext, guard_handlers
from aspectlens.ui.views import create_script_view
from aspectlens.ui.web.api import register_api
from aspectlens.ui.web.auth import Caller, Role, get_caller
from aspectlens.ui.web.hosting import Hosting

# Each key is a module in ui/pages.
PAGES: dict[str, Role] = {
    "analyse": "visitor",
    "compare": "visitor",
    "collection": "visitor",
    "annotate": "visitor",
    "review": "reviewer",
    "data": "admin",
    "models": "admin",
    "people": "admin",
}
DEMO_NOTICE = (
    "This is the demo. If you started this app, open the link that it printed, or sign in with "
    "that link's token, to work on projects."
)

# The URL names the open page, so that a reload, which a lost connection also causes, returns to it.
_STORE_PAGE_IN_URL = """() => {{
    const url = new URL(location);
    url.searchParams.set("tab", "{name}");
    history.replaceState(null, "", url);
}}"""


def build_app(
    settings: Settings,
    hosting: Hosting,
    store: Store,
    suggester: SuggestionService,
    snapshots: SnapshotWriter | None,
) -> gr.Blocks:
    def get_login_method() -> str | None:
        if hosting.projects_disabled_reason:
            return None
        if has_accounts(store):
            return "password"
        return None if hosting.on_space else "token"

    def build_header_state(caller: Caller) -> dict[str, Any]:
        if caller.user:
            login_method, notice = None, snapshots.error if snapshots else None
        else:
            login_method = get_login_method()
            notice = DEMO_NOTICE if login_method == "token" else hosting.projects_disabled_reason
        return {
            "name": caller.name,
            "role": caller.role,
            "signed_in": caller.signed_in,
            "login_method": login_method,
            "pages": [name for name, role in PAGES.items() if caller.has_role(role)],
            "notices": [notice] if notice else [],
        }

    def initialize(request: gr.Request) -> list[Any]:
        caller = get_caller(request)
        tab_updates = (gr.Tab(visible=caller.has_role(PAGES[name])) for name in tabs)
        return [build_header_state(caller), *tab_updates]

    def get_header_state(request: gr.Request) -> dict:
        return build_header_state(get_caller(request))

    with gr.Blocks(title="AspectLens", analytics_enabled=False) as app:
        header = create_script_view("shared/header.js", elem_id="header")
        tabs: dict[str, gr.Tab] = {}
        with gr.Tabs(elem_id="pages", overflow_behavior="wrap"):
            for name, role in PAGES.items():
                tab = gr.Tab(name.title(), role == "visitor", id=name, elem_id=f"page-{name}")
                with tab, guard_handlers(app, name, role):
                    page = PageContext(settings, store, suggester, app, tab)
                    importlib.import_module(f"aspectlens.ui.pages.{name}").build(page)
                    tab.select(None, js=_STORE_PAGE_IN_URL.format(name=name))
                tabs[name] = tab
        with guard_handlers(app, "shell", "visitor"):
            outputs = [header, *tabs.values()]
            app.load(initialize, None, outputs, queue=False, show_progress="hidden")
            gr.api(get_header_state, queue=False)
            register_api()
    return app
