"""The docs' examples run, their links resolve, and the app serves them."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from urllib.parse import urljoin

import pytest
from typer.main import get_command

import aspectlens
from aspectlens.services.settings import VARIABLES
from aspectlens.ui.cli.main import app
from aspectlens.ui.examples import EXAMPLES
from tests.helpers import ROOT, create_http_client

DOCUMENTS = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
for_each_document = pytest.mark.parametrize("document", DOCUMENTS, ids=lambda path: path.name)


def list_code_blocks(document):
    """Each block's language and code."""
    return re.findall(r"^```(\w*)\n(.*?)^```", document.read_text(), re.DOTALL | re.MULTILINE)


def test_the_examples_of_the_api_page_run(server, home, tmp_path):
    shutil.copy(EXAMPLES[0].picture, tmp_path / "photo.jpg")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    interpreters = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    output = ""
    for language, code in list_code_blocks(ROOT / "docs/api.md"):
        if language in interpreters:
            command = [*interpreters[language], code.replace("http://127.0.0.1:7860", server.url)]
            result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stderr}"
            output += result.stdout
    for expected in ('"in_picture"', "pair_f1", "alex", "waiter negative"):
        assert expected in output
    assert len((tmp_path / "judged.jsonl").read_text().splitlines()) == 4


@for_each_document
def test_every_command_parses(document):
    """Other pages' commands need the reader's own data, so they are parsed and not run."""
    code = "".join(code for language, code in list_code_blocks(document) if language in ("", "sh"))
    for line in re.findall(r"\baspectlens ([a-z].*)", code.replace("\\\n", " ")):
        words = shlex.split(line, comments=True)
        words = list(takewhile(lambda word: word not in ("|", ">", "&&", "<"), words))
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_parser(command.context_class(command)).parse_args(words)


@for_each_document
def test_python_examples_parse_and_use_only_public_names(document):
    blocks = [code for language, code in list_code_blocks(document) if language == "python"]
    for node in ast.walk(ast.parse("\n".join(blocks))):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "aspectlens":
            assert node.attr in aspectlens.__all__


@for_each_document
def test_links_resolve_to_files(document):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", document.read_text())
    assert [target for target in targets if not (document.parent / target).exists()] == []


def test_every_setting_is_documented():
    documented = (ROOT / "docs/deployment.md").read_text()
    own_variables = [name for name in VARIABLES.values() if name.startswith("ASPECTLENS_")]
    assert [name for name in own_variables if f"| `{name}` |" not in documented] == []


def test_the_app_serves_the_docs_and_no_other_file(server):
    client = create_http_client(server, token=None, follow_redirects=True)
    pending, visited = {str(client.get("/manual/").url)}, set()
    while pending:
        visited.add(url := pending.pop())
        page = client.get(url).raise_for_status().text
        links = {urljoin(url, link) for link in re.findall(r'(?:href|src)="([^"#:]+)["#]', page)}
        pending |= {link for link in links if "/manual/" in link} - visited
    assert {f"{server.url}/manual/docs/{path.name}" for path in ROOT.glob("docs/*.md")} <= visited
    for name in ("pyproject.toml", "docs/..%2Fapp.py", "models/checkpoints/lens/config.json"):
        assert client.get(f"/manual/{name}").status_code == 404
