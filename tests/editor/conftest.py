import pytest

from aspectlens.annotations.workflow.accounts import add_user
from tests.editor.editor_page import PASSWORD, USER_ROLES, EditorPage
from tests.helpers import WITHOUT_MODEL, Server


@pytest.fixture(scope="package")
def team(tmp_path_factory):
    """An app with accounts. It has no model, so its suggestions are the imported ones."""
    env = WITHOUT_MODEL | {"ASPECTLENS_VISITOR_RATE": "100000"}
    server = Server(tmp_path_factory.mktemp("team") / "home", env=env).start()
    for name, role in USER_ROLES.items():
        add_user(server.store, name, PASSWORD, role)
    yield server
    server.kill()


@pytest.fixture
def editor(page, server, request):
    """The editor on a server with a model and no accounts, in a project of this test's own."""
    return EditorPage(page, server, request.node.name)


@pytest.fixture
def team_editor(page, team, request):
    return EditorPage(page, team, request.node.name)
