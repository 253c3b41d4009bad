"""The cache of int8 ONNX exports, and the subprocesses that fill it."""

import logging
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread

from aspectlens.models.encoders.hub import get_backbone_directory
from aspectlens.models.encoders.image_spec import get_image_export_name
from aspectlens.services.model_store import ModelInfo
from aspectlens.services.settings import Settings
from aspectlens.services.subprocesses import start_module

EXPORT_VERSION = 4  # Increment it when the exported graphs change.
MAX_CACHE_BYTES = 2 * 10**9

logger = logging.getLogger(__name__)
_export_threads: dict[Path, Thread] = {}
_lock = Lock()


def get_export_directory(info: ModelInfo, wait: bool) -> Path | None:
    """The export of a checkpoint's text encoder and heads. A missing export is started.

    None means that it is not ready, has failed, or is disabled.
    """
    name = f"{info.version}-{EXPORT_VERSION}"
    arguments = "aspectlens.models.lens.onnx_export", str(info.directory)
    return _get_or_export(name, info.name, info.config.backbone, arguments, wait)


def get_image_directory(backbone: str, side: int) -> Path | None:
    """The export of an image backbone, which all checkpoints share. Waits for a missing one."""
    arguments = "aspectlens.models.encoders.image_export", backbone, str(side)
    return _get_or_export(
        get_image_export_name(backbone, side), backbone, backbone, arguments, True
    )


def _get_or_export(
    name: str, label: str, backbone: str, arguments: tuple[str, ...], wait: bool
) -> Path | None:
    settings = Settings.from_environment()
    if not settings.int8:
        return None
    directory = settings.cache_directory / "int8" / name
    if directory.exists():
        with suppress(OSError):  # The cache may be read-only.
            os.utime(directory)  # For `_prune_cache`; most mounts update access times only daily.
        return directory
    get_backbone_directory(backbone)  # In this process, which shows the progress and any error.
    with _lock:
        if directory not in _export_threads:
            logger.info("Preparing %s for this processor (once only, about a minute).", label)
            thread = Thread(target=_run_export, args=(arguments, directory), daemon=True)
            _export_threads[directory] = thread
            thread.start()
        thread = _export_threads[directory]
    if wait:
        thread.join()
    return directory if directory.exists() else None


def _run_export(arguments: tuple[str, ...], directory: Path) -> None:
    """The subprocess outlives a short command, so that the next command finds the export."""
    _prune_cache(directory.parent)
    with tempfile.TemporaryFile("w+") as output:
        process = start_module(
            *arguments,
            str(directory),
            env={"CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        if process.wait() == 0:
            with _lock:
                del _export_threads[directory]  # Export again if the cache is cleared.
            return
        output.seek(0)
        cause = (output.read().strip().splitlines() or ["the process was killed"])[-1]
    # For an invalid checkpoint, loading it in PyTorch raises the same UserError to the caller.
    if "UserError" not in cause:
        logger.warning("The int8 export failed (%s). PyTorch answers instead, more slowly.", cause)


def _prune_cache(root: Path) -> None:
    """Delete the least recently used exports beyond MAX_CACHE_BYTES."""
    exports = [path for path in root.glob("[!.]*") if path.is_dir() and path.suffix != ".partial"]
    total_bytes = 0
    for directory in sorted(exports, key=os.path.getmtime, reverse=True):
        total_bytes += sum(file.stat().st_size for file in directory.iterdir())
        if total_bytes > MAX_CACHE_BYTES:
            shutil.rmtree(directory, ignore_errors=True)
