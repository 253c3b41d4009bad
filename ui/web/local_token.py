"""The secret that identifies the local user while no account exists.

Neither an address nor a header can show that a caller is local, because a reverse proxy
reproduces both.
"""

import os
import secrets
from hashlib import sha256
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from starlette.requests import Request

from aspectlens.annotations.atomic_write import reserve_temp_path
from aspectlens.services.settings import MIN_TOKEN_LENGTH, Settings

TOKEN_FILENAME = "token"


class LocalToken:
    def __init__(self, value: str) -> None:
        self.value = value
        self.cookie_value = quote(value, safe="")
        # Browsers share cookies between ports, so each token needs a cookie name of its own.
        self.cookie_name = f"aspectlens_token_{sha256(value.encode()).hexdigest()[:8]}"
        self._single_use_token: str | None = None

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """ASPECTLENS_TOKEN, or else the token file in the home directory, created at first use."""
        if settings.token:
            return cls(settings.token.get_secret_value())
        path = settings.home / TOKEN_FILENAME
        if not path.is_file() or len(path.read_text().strip()) < MIN_TOKEN_LENGTH:
            _write_token_file(path)
        return cls(path.read_text().strip())

    def issue_single_use_token(self) -> str:
        """A token for a browser's command line, which other users of the machine can read."""
        self._single_use_token = secrets.token_hex(24)
        return self._single_use_token

    def redeem(self, candidate: str) -> bool:
        """Whether `candidate` is the token, or the single-use token, which this call expires."""
        if self._single_use_token and _is_equal(candidate, self._single_use_token):
            self._single_use_token = None
            return True
        return _is_equal(candidate, self.value)

    def is_presented(self, request: Request) -> bool:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_equal(credentials.strip(), self.value):
            return True
        return _is_equal(unquote(request.cookies.get(self.cookie_name, "")), self.value)


def _is_equal(candidate: str, secret: str) -> bool:
    return secrets.compare_digest(candidate.encode(errors="replace"), secret.encode())


def _write_token_file(path: Path) -> None:
    with reserve_temp_path(path) as temp_path:
        # Created with its final mode, so that no other user can open it in between.
        descriptor = os.open(temp_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "w") as file:
            file.write(secrets.token_hex(24))
