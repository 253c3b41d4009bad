"""The user's own models: name, add, pack and delete them."""

import re
import shutil
from collections.abc import Collection
from itertools import count
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from aspectlens.annotations.db import runs
from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.archive import extract_zip
from aspectlens.models.config import CARD_FILE, CONFIG_FILE, WEIGHTS_FILE
from aspectlens.services.model_store import ModelInfo, find_model, list_models
from aspectlens.services.settings import Settings

CHECKPOINT_FILES = (CONFIG_FILE, WEIGHTS_FILE, CARD_FILE)
MAX_UNPACKED_BYTES = 4 * 10**9


def get_models_directory(store: Store) -> Path:
    return Settings(home=store.home).models_directory


def get_listed_model(name: str) -> ModelInfo:
    """The model that `aspectlens models` lists as `name`. A path or a repo id is refused."""
    models = {model.name: model for model in list_models()}
    if name not in models:
        message = f"The model {name!r} is missing or damaged. Choose one of: {', '.join(models)}."
        raise UserError(message, "unknown_model")
    return models[name]


def find_unused_name(
    store: Store, stem: str, reserved: Collection[str] = (), *, numbered: bool = True
) -> str:
    stem = re.sub(r"[\W_]+", "-", stem.lower())[:40].strip("-") or "model"
    used_names = {*reserved, *(model.name for model in list_models())}
    used_names |= {path.name for path in get_models_directory(store).glob("*")}  # Damaged ones too.
    names = (f"{stem}-{number}" if number else stem for number in count(int(numbered)))
    return next(name for name in names if name not in used_names)


def pack_model(name: str, path: Path) -> None:
    """Write a zip of the weights, the config and the card. None of them contains a post."""
    directory = get_listed_model(name).directory
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for file_name in CHECKPOINT_FILES:
            if (directory / file_name).exists():
                archive.write(directory / file_name, f"{name}/{file_name}")


def delete_model(store: Store, name: str) -> None:
    """Delete a user's model with its scores and reports, unless a project or a run uses it."""
    model = get_listed_model(name)
    if model.shipped:
        raise UserError(f"{name} is a shipped model, which cannot be deleted.", "model_is_shipped")
    if users := [project.name for project in list_projects(store) if project.model == name]:
        raise UserError(
            f"{name} makes the suggestions for {', '.join(map(repr, users))}. "
            "Promote another model there first.",
            "model_in_use",
        )
    if (run := runs.get_active_run(store)) and name in (run.parent, run.model):
        message = f"A run for {run.project!r} is using {name}. Wait for it, or cancel it."
        raise UserError(message, "model_in_use")
    runs.delete_model_records(store, name)
    with store.create_temp_directory(model.directory.parent) as temp_directory:
        model.directory.rename(temp_directory / name)  # Atomic, unlike deleting its files.


def add_model(store: Store, source: str) -> str:
    """Validate the model in a directory, a zip or a hub repo, keep a copy and return its name."""
    source = source.strip()
    if not source:
        message = "Give a directory, a zip or a Hugging Face repo id such as owner/name."
        raise UserError(message, "unknown_model")
    get_models_directory(store).mkdir(exist_ok=True)
    with store.create_temp_directory(get_models_directory(store)) as temp_directory:
        extracted = (temp_directory / "extracted").resolve()
        try:
            return _copy_model(store, source, extracted)
        except UserError as error:  # Name the user's zip instead of the temporary directory.
            message = error.template.replace(str(extracted), Path(source).name)
            raise UserError(message, error.code, error.option) from error
        except OSError as error:
            raise UserError(
                f"The model could not be copied: {error.strerror}. "
                "Check the path, its permissions and the free disk space.",
                "copy_failed",
            ) from error


def _copy_model(store: Store, source: str, extracted: Path) -> str:
    path = Path(source)
    is_zip = path.suffix.lower() == ".zip" and path.is_file()
    model = _extract_model(path, extracted) if is_zip else find_model(source)
    for listed in list_models():
        if (listed.version, listed.config) == (model.version, model.config):
            return listed.name
    from aspectlens.models.checkpoint import load_checkpoint

    load_checkpoint(model.directory, model.config)
    copy = extracted.with_name("copy")
    copy.mkdir()
    for file_name in CHECKPOINT_FILES:
        if (model.directory / file_name).is_file():
            shutil.copyfile(model.directory / file_name, copy / file_name)
    name = find_unused_name(store, path.stem if is_zip else Path(model.name).name, numbered=False)
    copy.rename(get_models_directory(store) / name)
    return name


def _extract_model(path: Path, directory: Path) -> ModelInfo:
    extract_zip(path, directory, MAX_UNPACKED_BYTES)
    weight_paths = list(directory.rglob(WEIGHTS_FILE))
    if len(weight_paths) != 1:
        raise UserError(
            f"{path.name} holds {len(weight_paths)} AspectLens checkpoints. "
            "Give a zip of one, such as Download makes.",
            "invalid_checkpoint",
        )
    return find_model(str(weight_paths[0].parent))
