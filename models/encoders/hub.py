"""Files of pretrained models: from the local cache, or else from the Hugging Face hub."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from aspectlens.annotations.errors import UserError

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
TOKENIZER_FILE, PREPROCESSOR_FILE = "tokenizer.json", "preprocessor_config.json"
_TEXT_FILES = (CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE)
_IMAGE_FILES = (CONFIG_FILE, WEIGHTS_FILE)
_TEXT_AND_IMAGE_FILES = (CONFIG_FILE, TOKENIZER_FILE, PREPROCESSOR_FILE, WEIGHTS_FILE)


@dataclass(frozen=True)
class PinnedRepository:
    revision: str
    files: tuple[str, ...]


# A checkpoint's adapters are valid only for the weights that they were trained on.
PINNED_REPOSITORIES = {
    "FacebookAI/roberta-base": PinnedRepository(
        "e2da8e2f811d1448a5b465c236feacd80ffbac7b", _TEXT_FILES
    ),
    "FacebookAI/roberta-large": PinnedRepository(
        "722cf37b1afa9454edce342e7895e588b6ff1d59", _TEXT_FILES
    ),
    "distilbert/distilroberta-base": PinnedRepository(
        "fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b", _TEXT_FILES
    ),
    "sentence-transformers/all-MiniLM-L6-v2": PinnedRepository(
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", _TEXT_FILES
    ),
    "sentence-transformers/all-MiniLM-L12-v2": PinnedRepository(
        "a50ef00143b4d5391434df20ae11632588ac25be", _TEXT_FILES
    ),
    "Xenova/all-MiniLM-L6-v2": PinnedRepository(
        "751bff37182d3f1213fa05d7196b954e230abad9", (TOKENIZER_FILE, "onnx/model_quantized.onnx")
    ),
    "facebook/dinov2-small": PinnedRepository(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056", _IMAGE_FILES
    ),
    "microsoft/resnet-18": PinnedRepository(
        "65a5785d9156231087c481e0c7dd33a5ff6f7e3e", _IMAGE_FILES
    ),
    "google/siglip-base-patch16-224": PinnedRepository(
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", _TEXT_AND_IMAGE_FILES
    ),
    "google/siglip2-base-patch16-224": PinnedRepository(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", _TEXT_AND_IMAGE_FILES
    ),
}


@dataclass(eq=False)
class DownloadProgress:
    repository: str
    received_bytes: float = 0
    total_bytes: float = 0


_active_downloads: list[DownloadProgress] = []


def list_active_downloads() -> list[DownloadProgress]:
    return list(_active_downloads)


@cache
def get_backbone_directory(name: str) -> Path:
    """A directory with every file of the backbone `name`, a hub repository or a local path."""
    if Path(name).is_dir():
        return Path(name)
    if pinned := PINNED_REPOSITORIES.get(name):
        paths = [get_hub_file(name, filename) for filename in pinned.files]
        return paths[0].parent
    directory = get_hub_file(name, CONFIG_FILE).parent
    optional_files = (TOKENIZER_FILE, PREPROCESSOR_FILE)
    has_optional_file = any((directory / filename).exists() for filename in optional_files)
    if not (has_optional_file and (directory / WEIGHTS_FILE).exists()):
        for filename in optional_files:  # A repository may have either of them, or both.
            with suppress(UserError):
                get_hub_file(name, filename)
    return get_hub_file(name, WEIGHTS_FILE).parent


def get_hub_file(repository: str, filename: str) -> Path:
    """One file of a hub repository or of a local directory. A cached file needs no network."""
    if Path(repository).is_dir():
        if not (path := Path(repository, filename)).is_file():
            raise UserError(
                f"The backbone directory {repository} has no {filename}. Add that file.",
                "backbone_unavailable",
            )
        return path
    try:
        revision = _get_revision(repository)
        cached = try_to_load_from_cache(repository, filename, revision=revision)
        return (
            Path(cached) if isinstance(cached, str) else _download(repository, filename, revision)
        )
    except Exception as error:  # The hub client raises its own, its HTTP library's and OS errors.
        raise UserError(
            f"The backbone {repository} has no {filename} in the cache, and it cannot be "
            f"downloaded. {_describe_failure(error)}",
            "backbone_unavailable",
        ) from error


def _get_revision(repository: str) -> str | None:
    """The pinned commit, or else that of the cached config, so that all files are of one commit."""
    if pinned := PINNED_REPOSITORIES.get(repository):
        return pinned.revision
    config_path = try_to_load_from_cache(repository, CONFIG_FILE)
    return Path(config_path).parent.name if isinstance(config_path, str) else None


def _download(repository: str, filename: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    progress = DownloadProgress(repository)

    class ProgressBar(tqdm):
        """A bar on a terminal and one line elsewhere. It also updates `progress` for the pages."""

        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            description = f"Downloading {repository}/{filename} (once only)"
            super().__init__(*args, **options | {"desc": description, "disable": None})
            progress.received_bytes = options.get("initial", 0)
            progress.total_bytes = options.get("total") or 0
            if self.disable:
                print(f"{description}: {progress.total_bytes / 10**6:,.1f} MB", file=sys.stderr)

        def update(self, n: float | None = 1) -> bool | None:
            progress.received_bytes += n or 0
            return super().update(n)

    _active_downloads.append(progress)
    try:
        return Path(
            hf_hub_download(repository, filename, revision=revision, tqdm_class=ProgressBar)
        )
    finally:
        _active_downloads.remove(progress)


def _describe_failure(error: BaseException) -> str:
    """The cause and the fix. The hub client wraps most causes in a generic error."""
    from huggingface_hub import errors, is_offline_mode

    if is_offline_mode():
        return "HF_HUB_OFFLINE is set. Unset it for one start."
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.HFValidationError):
        return "That is neither a directory nor a valid repository name. Correct the name."
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            return (
                f"The hub answered {status}. Check the name, that the repository has this file, "
                "and that HF_TOKEN may read it."
            )
        return f"The hub answered {status}. Try again later."
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200].rstrip('.')}."
    if isinstance(error, OSError) and error.errno:
        return f"{cause} Check the free space and the permissions of the cache, HF_HUB_CACHE."
    if type(error).__module__.startswith(("httpx", "httpcore")):
        return f"{cause} Check the network and any proxy, then try again."
    return f"{cause} Check the HF_* variables, and install the versions in requirements.lock."
