"""Accounts, passwords and sessions."""

import re
import secrets
import threading
import time
from dataclasses import dataclass
from hashlib import sha256
from math import ceil
from typing import Literal, get_args
from unicodedata import normalize

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, insert, select, update

from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import leases, login_attempts, sessions, users
from aspectlens.annotations.errors import UserError

Role = Literal["annotator", "reviewer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
LOCAL_NAME = "local"
SESSION_SECONDS = 30 * 24 * 3600
MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_LENGTH = 1000
UNTHROTTLED_ATTEMPTS = 5
MAX_DELAY_SECONDS = 60

_NAME_PATTERN = re.compile(r"\w[\w.@+' -]{0,63}")
_ACCOUNTS = select(*users.c["id", "name", "role"]).where(users.c.password_hash.is_not(None))
_hasher = PasswordHasher()
_hash_semaphore = threading.Semaphore(2)  # Each hash takes 64 MB, so concurrent logins queue.


@dataclass(frozen=True)
class User:
    id: int
    name: str
    role: Role

    def has_role(self, role: Role) -> bool:
        """Whether this user has `role` or a higher one."""
        return ROLES.index(self.role) >= ROLES.index(role)


def has_accounts(store: Store) -> bool:
    with store.read_transaction() as db:
        return db.execute(_ACCOUNTS.limit(1)).first() is not None


def list_users(store: Store) -> list[User]:
    with store.read_transaction() as db:
        return [User(*row) for row in db.execute(_ACCOUNTS.order_by(users.c.folded_name))]


def find_user(store: Store, name: str) -> User | None:
    with store.read_transaction() as db:
        return _find_user(db, name)


def get_local_user(store: Store) -> User:
    """The only user of a store with no accounts. Nobody can sign in under this name."""
    local = select(users.c.id).where(users.c.folded_name == LOCAL_NAME)
    with store.read_transaction() as db:
        user_id = db.scalar(local)
    if user_id is None:
        row = {"name": LOCAL_NAME, "folded_name": LOCAL_NAME, "role": "admin"}
        with store.write_transaction(triggers_snapshot=False) as db:
            user_id = (
                db.scalar(local) or db.execute(insert(users).returning(users.c.id), row).one().id
            )
    return User(user_id, LOCAL_NAME, "admin")


def add_user(store: Store, name: str, password: str, role: str | None = None) -> User:
    """Create an account. `role` defaults to admin while there is none, and then to annotator.

    With a removed user's name, it reactivates that user and their responses.
    """
    name = normalize("NFC", name.strip())
    if not _NAME_PATTERN.fullmatch(name) or _fold_name(name) == LOCAL_NAME:
        raise UserError(
            f"That name cannot be used. Use 1 to 64 letters, digits, spaces or . @ + ' - _, "
            f"starting with a letter or digit, and not {LOCAL_NAME!r}."
        )
    row = {"name": name, "password_hash": _hash_password(password)}
    with store.write_transaction() as db:
        if _find_user(db, name):
            raise UserError(f"There is already a user named {name!r}. Choose another name.")
        has_admin = db.execute(_ACCOUNTS.where(users.c.role == "admin")).first() is not None
        row["role"] = _validate_role(role or ("annotator" if has_admin else "admin"))
        if not has_admin and row["role"] != "admin":
            raise UserError(
                "There is no admin yet, so nobody could manage this account. Add an admin first.",
                "admin_required",
            )
        # With an account the local user can no longer work, so their posts return to the queue.
        local_id = select(users.c.id).where(users.c.folded_name == LOCAL_NAME)
        db.execute(delete(leases).where(leases.c.user_id.in_(local_id)))
        removed = update(users).where(users.c.folded_name == _fold_name(name)).values(row)
        if not db.execute(removed).rowcount:
            db.execute(insert(users), row | {"folded_name": _fold_name(name)})
        return _require_user(db, name)


def remove_user(store: Store, name: str) -> None:
    """Delete a user's sessions and leases, and disable the account. Their responses remain."""
    with store.write_transaction() as db:
        user = _require_user(db, name)
        if len(db.execute(_ACCOUNTS.limit(2)).all()) > 1:
            _check_other_admin(db, user)
        db.execute(update(users).where(users.c.id == user.id).values(password_hash=None))
        db.execute(delete(sessions).where(sessions.c.user_id == user.id))
        db.execute(delete(leases).where(leases.c.user_id == user.id))


def set_role(store: Store, name: str, role: str) -> None:
    with store.write_transaction() as db:
        user = _require_user(db, name)
        if _validate_role(role) != "admin":
            _check_other_admin(db, user)
        db.execute(update(users).where(users.c.id == user.id).values(role=role))


def set_password(store: Store, name: str, password: str) -> None:
    """Change a password, and delete the user's sessions."""
    password_hash = _hash_password(password)
    with store.write_transaction() as db:
        user = _require_user(db, name)
        db.execute(update(users).where(users.c.id == user.id).values(password_hash=password_hash))
        db.execute(delete(sessions).where(sessions.c.user_id == user.id))
        db.execute(
            delete(login_attempts).where(
                login_attempts.c.name_hash == _compute_digest(_fold_name(name))
            )
        )


def log_in(store: Store, name: str, password: str) -> str:
    """Check a password and return a new session's token."""
    # Hashed, because people type passwords into the name field by mistake.
    name_hash = _compute_digest(_fold_name(name))
    _record_login_attempt(store, name_hash)
    account = select(*users.c["id", "password_hash"]).where(users.c.folded_name == _fold_name(name))
    with store.read_transaction() as db:
        credentials = (
            db.execute(account).first() if _NAME_PATTERN.fullmatch(_fold_name(name)) else None
        )
    matches = _verify_password(credentials.password_hash if credentials else None, password)
    token = secrets.token_urlsafe(32)
    with store.write_transaction(triggers_snapshot=matches) as db:
        # The password may have been changed while it was being checked.
        if not credentials or not matches or db.execute(account).first() != credentials:
            raise UserError("The name or the password is wrong. Try again, or ask an admin.")
        db.execute(delete(login_attempts).where(login_attempts.c.name_hash == name_hash))
        db.execute(delete(sessions).where(sessions.c.expires_at < time.time()))
        session = {"user_id": credentials.id, "expires_at": time.time() + SESSION_SECONDS}
        db.execute(insert(sessions), session | {"token_hash": _compute_digest(token)})
    return token


def get_session_user(store: Store, token: str) -> User | None:
    is_valid = (sessions.c.token_hash == _compute_digest(token)) & (
        sessions.c.expires_at > time.time()
    )
    with store.read_transaction() as db:
        row = db.execute(_ACCOUNTS.join(sessions).where(is_valid)).first()
    return User(*row) if row else None


def log_out(store: Store, token: str) -> None:
    if get_session_user(store, token):
        with store.write_transaction() as db:
            db.execute(delete(sessions).where(sessions.c.token_hash == _compute_digest(token)))


def _record_login_attempt(store: Store, name_hash: str) -> None:
    """Count an attempt as failed before checking it, so that parallel guesses gain nothing."""
    now, has_name = time.time(), login_attempts.c.name_hash == name_hash
    with store.write_transaction(triggers_snapshot=False) as db:
        db.execute(delete(login_attempts).where(login_attempts.c.last_at < now - 3600))
        previous = db.execute(select(*login_attempts.c["failures", "last_at"]).where(has_name))
        failures, last_at = previous.first() or (0, now)
        if failures >= UNTHROTTLED_ATTEMPTS:
            delay = (
                last_at + min(2 ** (failures - UNTHROTTLED_ATTEMPTS + 1), MAX_DELAY_SECONDS) - now
            )
            if delay > 0:
                raise UserError(f"Too many failed logins. Wait {ceil(delay)} s, then try again.")
        db.execute(delete(login_attempts).where(has_name))
        attempt = {"name_hash": name_hash, "failures": failures + 1, "last_at": now}
        db.execute(insert(login_attempts), attempt)


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise UserError(
            f"A password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters. "
            "Choose another."
        )
    with _hash_semaphore:
        return _hasher.hash(normalize("NFC", password))


def _verify_password(password_hash: str | None, password: str) -> bool:
    with _hash_semaphore:
        if password_hash is None:
            _hasher.hash("")  # An unknown name takes as long to refuse as a wrong password.
            return False
        try:
            return _hasher.verify(password_hash, normalize("NFC", password))
        except VerificationError:
            return False


def _find_user(db: Connection, name: str) -> User | None:
    row = db.execute(_ACCOUNTS.where(users.c.folded_name == _fold_name(name))).first()
    return User(*row) if row else None


def _require_user(db: Connection, name: str) -> User:
    if user := _find_user(db, name):
        return user
    raise UserError(f"There is no user named {name!r}. See `aspectlens users list`.")


def _check_other_admin(db: Connection, user: User) -> None:
    others = _ACCOUNTS.where(users.c.role == "admin", users.c.id != user.id)
    if user.role == "admin" and not db.execute(others).first():
        raise UserError(f"{user.name} is the only admin. Make someone else an admin first.")


def _validate_role(role: str) -> str:
    if role not in ROLES:
        raise UserError(f"There is no role {role!r}. Choose from {', '.join(ROLES)}.")
    return role


def _fold_name(name: str) -> str:
    return normalize("NFC", name.strip()).casefold()


def _compute_digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
