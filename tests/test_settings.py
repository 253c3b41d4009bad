"""Settings from the environment, and the environment of child processes."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from aspectlens.annotations.errors import UserError
from aspectlens.services.settings import Settings
from aspectlens.services.subprocesses import start_module
from tests.helpers import ROOT


def test_settings_follow_the_environment(home, monkeypatch):
    assert Settings.from_environment().database_url == f"sqlite:///{home}/aspectlens.db"
    variables = {"HOME": "~/labels", "DATABASE_URL": "", "DEVICE": " CUDA ", "INT8": "off"}
    for name, value in variables.items():
        monkeypatch.setenv(f"ASPECTLENS_{name}", value)
    settings = Settings.from_environment()
    assert settings.database_url == f"sqlite:///{Path.home()}/labels/aspectlens.db"
    assert (settings.device, settings.int8) == ("cuda", False)
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    assert Settings.from_environment().device == "cpu"


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        ("ASPECTLENS_DEVICE", "tpu", "is 'tpu'. Input should be 'cpu' or 'cuda'"),
        ("ASPECTLENS_VISITOR_RATE", "0", "is '0'. Input should be greater than 0"),
        ("ASPECTLENS_TOKEN", "secret", "is invalid. Value should have at least 16"),
    ],
)
def test_an_invalid_value_names_its_variable(monkeypatch, variable, value, expected):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UserError, match=re.escape(f"{variable} {expected}")):
        Settings.from_environment()


def test_only_the_settings_module_reads_the_variables():
    access = re.compile(r"(environ|getenv)\b.*ASPECTLENS_")
    directories = ("annotations", "aspectlens", "models", "services", "ui")
    paths = [path for name in directories for path in (ROOT / name).rglob("*.py")]
    assert [path for path in paths if access.search(path.read_text())] == []


def test_a_child_gets_overrides_but_no_secret_and_no_working_directory(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise ImportError")
    (tmp_path / "modules").mkdir()
    source = "import json, os, aspectlens; print(json.dumps(dict(os.environ)))"
    (tmp_path / "modules" / "print_environment.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "modules"))
    monkeypatch.setenv("ASPECTLENS_ADMIN_PASSWORD", "a secret")
    child = start_module(
        "print_environment", env={"ASPECTLENS_INT8": "off"}, cwd=tmp_path, stdout=subprocess.PIPE
    )
    child_env = json.loads(child.communicate()[0])
    assert (child_env["ASPECTLENS_INT8"], child_env["TORCH_DISABLE_NATIVE_JIT"]) == ("off", "1")
    assert "ASPECTLENS_ADMIN_PASSWORD" not in child_env
