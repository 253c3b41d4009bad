"""Settings from the environment. No other module reads an ASPECTLENS_* variable."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path, user_data_path
from pydantic import Field, PositiveInt, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from aspectlens.annotations.errors import UserError

ENV_PREFIX = "ASPECTLENS_"
MIN_TOKEN_LENGTH = 16
SECRET_VARIABLES = ("ASPECTLENS_ADMIN_PASSWORD", "ASPECTLENS_TOKEN")


class Settings(BaseSettings):
    """Each field is the variable ASPECTLENS_FIELD, unless it has an alias. Empty means unset."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("aspectlens", False))
    database_url: str = Field(default="", repr=False)
    cache_directory: Path = Field(
        default_factory=lambda: user_cache_path("aspectlens", False), alias="ASPECTLENS_CACHE"
    )
    durable_directory: Path | None = Field(default=None, alias="ASPECTLENS_DURABLE_FOLDER")
    int8: bool = True
    requested_device: Literal["cpu", "cuda"] | None = Field(default=None, alias="ASPECTLENS_DEVICE")

    admin_name: str = "admin"
    admin_password: SecretStr | None = None
    token: SecretStr | None = Field(default=None, min_length=MIN_TOKEN_LENGTH)
    visitor_rate: PositiveInt = 300
    upload_seconds: PositiveInt = 3600

    space_id: str | None = Field(default=None, alias="SPACE_ID")
    on_zero_gpu: bool = Field(default=False, alias="SPACES_ZERO_GPU")

    @classmethod
    def from_environment(cls) -> "Settings":
        """The current settings. They are parsed again only when a variable has changed."""
        return _parse_settings(tuple(map(os.environ.get, _CACHE_KEY_VARIABLES)))

    @field_validator("home", "cache_directory")
    @classmethod
    def _make_absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("database_url")
    @classmethod
    def _default_to_sqlite(cls, url: str, info: ValidationInfo) -> str:
        return url or f"sqlite:///{info.data['home'] / 'aspectlens.db'}"

    @field_validator("requested_device", mode="before")
    @classmethod
    def _normalize_device(cls, device: str | None) -> str | None:
        return (device or "").strip().lower() or None

    @property
    def device(self) -> Literal["cpu", "cuda"] | None:
        """None means CUDA if present. On ZeroGPU, only a `spaces.GPU` function may use CUDA."""
        return "cpu" if self.on_zero_gpu else self.requested_device

    @property
    def models_directory(self) -> Path:
        """The checkpoints that users trained, a directory each."""
        return self.home / "models"


VARIABLES = {
    name: field.alias or f"{ENV_PREFIX}{name.upper()}"
    for name, field in Settings.model_fields.items()
}
# The last three determine platformdirs' defaults.
_CACHE_KEY_VARIABLES = (*VARIABLES.values(), "HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")


@lru_cache(1)
def _parse_settings(_cache_key: tuple[str | None, ...]) -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        details = error.errors()[0]
        location = str(details["loc"][0])
        variable = VARIABLES.get(location, location)
        value = "invalid" if variable in SECRET_VARIABLES else repr(details["input"])
        raise UserError(
            f"{variable} is {value}. {details['msg']}. Correct it or unset it.", "invalid_setting"
        ) from None
