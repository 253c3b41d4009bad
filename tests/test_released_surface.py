"""What programs written for version 0.1.0 (commit 980a88f) rely on. Additions are allowed."""

import json
from pathlib import Path

import pytest
from typer.main import get_command

from aspectlens.annotations import schema
from aspectlens.annotations.formats import FORMATS, WRITABLE_FORMATS
from aspectlens.services.model_store import list_models
from aspectlens.services.settings import VARIABLES
from aspectlens.ui.cli.main import app
from tests.helpers import create_http_client

RELEASED = json.loads(Path(__file__).with_name("released_surface.json").read_text())


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_command_keeps_its_flags_and_requires_nothing_new(name):
    command, expected = get_command(app), RELEASED["commands"][name]
    for word in name.split():
        command = command.commands[word]
    options = [param for param in command.params if param.param_type_name == "option"]
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    assert flags >= set(expected["flags"])
    assert {option.opts[0] for option in options if option.required} <= set(expected["required"])
    assert len(command.params) - len(options) == expected["arguments"]


@pytest.mark.parametrize("name", RELEASED["record_keys"])
def test_record_keeps_its_keys(name):
    keys = getattr(schema, name).model_json_schema()["properties"]
    assert set(keys) >= set(RELEASED["record_keys"][name])


def test_format_and_model_names_remain(home):
    assert set(FORMATS) >= set(RELEASED["formats"])
    assert set(WRITABLE_FORMATS) >= set(RELEASED["writable_formats"])
    assert {model.name for model in list_models()} >= set(RELEASED["models"])


def test_environment_variables_remain():
    assert set(VARIABLES.values()) >= set(RELEASED["variables"])
    options = get_command(app).commands["serve"].params
    assert {option.envvar for option in options} >= {"GRADIO_SERVER_NAME", "GRADIO_SERVER_PORT"}


def test_endpoints_keep_their_parameters_and_defaults(server):
    client = create_http_client(server, token=None)
    endpoints = client.get("/gradio_api/info").json()["named_endpoints"]
    for name, expected in RELEASED["endpoints"].items():
        parameters = endpoints[name]["parameters"]
        actual = [[item["parameter_name"], item["parameter_default"]] for item in parameters]
        assert actual[: len(expected)] == expected
    assert set(endpoints) == {*RELEASED["endpoints"], "/predict_batch"}
    assert client.get("/health").json() == {"status": "ok"}
    assert client.post("/login", data={"username": "a", "password": "b"}).status_code == 401
