from types import SimpleNamespace

import pytest
from sqlalchemy import select

from aspectlens.annotations.db.tables import sessions, users
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.workflow import accounts
from aspectlens.annotations.workflow.accounts import (
    add_user,
    get_local_user,
    get_session_user,
    has_accounts,
    log_in,
    log_out,
    remove_user,
    set_password,
    set_role,
)
from tests.store.helpers import PASSWORD, add_users, get_labels, import_train_posts, save_aspects


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1e9, time=lambda: clock.now)
    monkeypatch.setattr(accounts, "time", clock)
    return clock


def test_a_session_lasts_until_it_is_ended(store, clock):
    (ana,) = add_users(store, "Ana")
    save_aspects(store, ana, *import_train_posts(store, 1))

    def expire_session(_):
        clock.now += accounts.SESSION_SECONDS

    for end_session in (
        lambda token: log_out(store, token),
        expire_session,
        lambda _: set_password(store, "ana", PASSWORD),
        lambda _: remove_user(store, "ana"),
    ):
        token = log_in(store, " ANA ", PASSWORD)
        assert get_session_user(store, token) == ana
        with store.read_transaction() as db:
            stored = str(db.execute(select(users, sessions).join(sessions)).all())
        assert "$argon2" in stored and token not in stored and PASSWORD not in stored
        end_session(token)
        assert get_session_user(store, token) is None
    assert get_labels(store) == {"0": []}
    with pytest.raises(UserError, match="is wrong"):
        log_in(store, "ana", PASSWORD)


def test_failed_logins_are_throttled_whether_or_not_the_name_exists(store, clock):
    add_users(store, "ana")
    for name in ("ana", "nobody\0"):
        for _ in range(accounts.UNTHROTTLED_ATTEMPTS):
            with pytest.raises(UserError, match="is wrong"):
                log_in(store, name, "guess")
        with pytest.raises(UserError, match="Wait 2 s"):
            log_in(store, name, PASSWORD)
    clock.now += 2
    with pytest.raises(UserError, match="is wrong"):
        log_in(store, "ana", "guess")
    with pytest.raises(UserError, match="Wait 4 s"):
        log_in(store, "ana", PASSWORD)
    clock.now += 4
    assert log_in(store, "ana", PASSWORD)


def test_account_rules(store):
    assert get_local_user(store) == get_local_user(store)
    assert not has_accounts(store)
    (admin,), (annotator,) = add_users(store, "ana", role="admin"), add_users(store, "ben")
    assert admin.has_role("reviewer") and not annotator.has_role("reviewer")
    for call, message in (
        (lambda: log_in(store, "local", ""), "is wrong"),
        (lambda: add_user(store, "Local", PASSWORD), "cannot be used"),
        (lambda: add_user(store, "<b>", PASSWORD), "cannot be used"),
        (lambda: add_user(store, "ANA", PASSWORD), "already a user"),
        (lambda: add_user(store, "cleo", "short"), "needs 8"),
        (lambda: add_user(store, "cleo", PASSWORD, "boss"), "no role"),
        (lambda: remove_user(store, "ana"), "only admin"),
        (lambda: set_role(store, "ana", "reviewer"), "only admin"),
    ):
        with pytest.raises(UserError, match=message):
            call()


def test_the_first_account_must_be_an_admin(store):
    with pytest.raises(UserError, match="Add an admin first"):
        add_user(store, "ana", PASSWORD, "annotator")
    assert not has_accounts(store)
    roles = [add_user(store, name, PASSWORD).role for name in ("ana", "ben")]
    assert roles == ["admin", "annotator"]
