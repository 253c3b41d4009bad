"""Every test that takes `store` or `database_url` runs on SQLite and on a real PostgreSQL."""

import pytest
from argon2 import PasswordHasher, profiles

from aspectlens.annotations.startup import open_store
from aspectlens.annotations.workflow import accounts
from tests.store.postgres import run_postgres


@pytest.fixture(scope="session")
def postgres():
    with run_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, home):
    if request.param == "sqlite":
        return f"sqlite:///{home / 'aspectlens.db'}"
    return request.getfixturevalue("postgres").create_database_url()


@pytest.fixture
def store(home, database_url):
    with open_store(home, database_url) as opened:
        yield opened


@pytest.fixture
def sqlite_store(home):
    with open_store(home) as opened:
        yield opened


@pytest.fixture(autouse=True)
def quick_hashing(monkeypatch):
    monkeypatch.setattr(accounts, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))
