"""Temporary files: uploads, images for the browser, and downloads."""

import base64
import io
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID, uuid4

import gradio as gr

from aspectlens.annotations.images import load_image
from aspectlens.services.settings import Settings
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.budget import MEGABYTE, VISITOR_REQUEST_BYTES

DISPLAY_MAX_SIDE = 1200  # Most posted images fit, and resizing costs more than encoding.
VISITOR_LIMIT_NOTE = f"Visitors may upload {VISITOR_REQUEST_BYTES // MEGABYTE} MB at a time."
EXPIRED_UPLOAD = "The upload has expired or is someone else's. Add the file again."

_UPLOAD_DIRECTORY_NAME = re.compile(r"(?P<owner_id>[0-9a-f]{16})-[0-9a-f]{32}")


@dataclass(frozen=True)
class Download:
    """A file that one caller may fetch. Write it to `path`."""

    path: Path

    @property
    def url(self) -> str:
        return f"downloads/{self.path.parents[1].name}/{quote(self.path.name)}"


def get_temp_directory(purpose: str) -> Path:
    """A directory whose entries `delete_expired_files` deletes."""
    directory = Settings.from_environment().home / "tmp" / purpose
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def allocate_directory(
    caller: Caller, purpose: str, max_bytes: int, name_prefix: str = ""
) -> Iterator[Path]:
    """Create a temporary directory for the block to fill with at most `max_bytes`.

    It is deleted if the block raises. Otherwise it counts against a visitor's disk budget until it
    is deleted or expires.
    """
    directory = get_temp_directory(purpose) / f"{name_prefix}{uuid4().hex}"
    directory.mkdir()
    try:
        if caller.budget:
            caller.budget.reserve_disk(caller.address, directory, max_bytes)
        yield directory
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    finally:
        if caller.budget:
            caller.budget.settle_disk(directory)


def allocate_upload_directory(caller: Caller, byte_count: int) -> AbstractContextManager[Path]:
    """The directory of one upload request. Its name records the owner."""
    return allocate_directory(caller, "uploads", byte_count, f"{caller.owner_id}-")


def may_read_upload(caller: Caller, path: str) -> bool:
    """False if `path` lies in another caller's upload directory. Gradio checks other paths."""
    try:
        parts = Path(os.path.realpath(path).lower()).parts
    except ValueError:
        return False
    matches = filter(None, map(_UPLOAD_DIRECTORY_NAME.fullmatch, parts))
    return all(match["owner_id"] == caller.owner_id for match in matches)


def find_upload(path: str) -> Path | None:
    """`path` if it is an uploaded file that has not expired, and otherwise None."""
    with suppress(OSError, ValueError):
        resolved = Path(path).resolve()
        if resolved.is_relative_to(get_temp_directory("uploads").resolve()) and resolved.is_file():
            return resolved
    return None


def create_download(owner: Caller, name: str) -> Download:
    path = get_download_path(owner, uuid4(), name.replace("/", "-").replace("\\", "-"))
    path.parent.mkdir(parents=True)
    if owner.budget:
        try:
            owner.budget.reserve_disk(owner.address, path.parents[1], 0, is_download=True)
        except BaseException:
            shutil.rmtree(path.parents[1], ignore_errors=True)
            raise
    return Download(path)


def get_download_path(owner: Caller, token: UUID, name: str) -> Path:
    """The path includes the owner's id, so the same URL finds no file for another caller."""
    return get_temp_directory("downloads") / str(token) / owner.owner_id / name


def delete_expired_files(max_age: float) -> None:
    """Delete the temporary entries that have not changed for `max_age` seconds."""
    for entry in get_temp_directory("").glob("*/*"):
        with suppress(FileNotFoundError):  # Its owner may be deleting it too.
            changed_at = max(path.lstat().st_ctime for path in (entry, *entry.rglob("*")))
            if time.time() - changed_at < max_age:
                continue
            if entry.is_dir():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink()


def build_image_url(stored_name: str) -> str:
    """The URL of a project's image, which only members can load."""
    return f"pictures/{quote(stored_name)}"


def encode_image_data_url(path: str | Path, max_side: int = DISPLAY_MAX_SIDE) -> str:
    """An image as a JPEG data: URL, upright as the model receives it."""
    encoded = io.BytesIO()
    load_image(path, max_side).save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def create_image_input(**options: Any) -> gr.Image:
    """An image input whose value is the uploaded file's path, so that only our loader opens it."""
    component = gr.Image(type="filepath", **options)
    # Gradio's preprocessing opens the file, and logs a traceback with its name if it is invalid.
    component.preprocess = _get_uploaded_path  # type: ignore[method-assign]
    return component


def _get_uploaded_path(payload: Any) -> str | None:
    if payload is None:
        return None
    # Gradio has checked that a path is an upload, but it skips that for a stream or no path.
    if not payload.path or payload.is_stream:
        raise gr.Error("Upload the picture as a file.", print_exception=False)
    if not Path(payload.path).is_file():
        raise gr.Error("The picture's upload has expired. Add it again.", print_exception=False)
    return payload.path
