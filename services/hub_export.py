"""Publish a project as a private data set on the Hugging Face Hub."""

from collections.abc import Callable
from dataclasses import replace

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    get_token,
)
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.writer import choose_format
from aspectlens.annotations.schema import SPLITS
from aspectlens.services.export_report import ExportReport
from aspectlens.services.exporting import ExportOptions, export_project

HUB_FORMAT = "parquet"
REPO_TYPE = "dataset"
EXPORT_FILE_NAMES = {*(f"{split}.parquet" for split in SPLITS), "changes.csv"}


def publish_project(
    store: Store,
    project: str,
    repo_id: str,
    options: ExportOptions | None = None,
    on_post: Callable[[], object] = lambda: None,
) -> tuple[ExportReport, str]:
    """Upload a Parquet file for each split and a data card, in one commit. Return the URL too."""
    options = options or ExportOptions()
    _check_request(repo_id, choose_format(store.home, options.format or HUB_FORMAT).name)
    with store.create_temp_directory() as directory:
        report = export_project(
            store, project, directory, replace(options, format=HUB_FORMAT), on_post
        )
        if not report.splits:
            raise UserError(
                f"{project} has no post to publish. Label some first.", "nothing_to_export"
            )
        api = HfApi()
        try:
            url = api.create_repo(repo_id, repo_type=REPO_TYPE, private=True, exist_ok=True)
            # `private` is ignored for a repository that already exists.
            if not api.dataset_info(repo_id).private:
                raise UserError(
                    f"{repo_id} exists and is public, so nothing was uploaded. Make it private on "
                    "the Hub, or choose another name.",
                    "hub_repository_public",
                )
            stale_names = set(api.list_repo_files(repo_id, repo_type=REPO_TYPE)) & EXPORT_FILE_NAMES
            paths = {path.name: path for path in sorted(directory.iterdir())}
            operations: list[CommitOperation] = [
                *(CommitOperationDelete(name) for name in sorted(stale_names - paths.keys())),
                *(CommitOperationAdd(name, path) for name, path in paths.items()),
            ]
            api.create_commit(
                repo_id, operations, repo_type=REPO_TYPE, commit_message="Export from AspectLens"
            )
        except UserError:
            raise
        except Exception as error:  # The client raises HTTP, transport and storage errors.
            raise _build_hub_error(repo_id, error) from error
    return report, str(url)


def _check_request(repo_id: str, format_name: str) -> None:
    try:
        validate_repo_id(repo_id)
        is_valid = "/" in repo_id
    except HFValidationError:
        is_valid = False
    if not is_valid:
        raise UserError(
            f"{repo_id[:100]!r} is not a data set's name. Write it as {{option}}.",
            "invalid_option",
            Option("to_hub", "OWNER/NAME"),
        )
    if format_name != HUB_FORMAT:
        raise UserError(
            "A data set on the Hub is always Parquet. Leave out {option}.",
            "invalid_option",
            Option("format"),
        )
    if not get_token():
        raise UserError(
            "No Hugging Face token was found. Run `hf auth login`, or set HF_TOKEN to a token "
            "with write access.",
            "hub_unauthorized",
        )


def _build_hub_error(repo_id: str, error: Exception) -> UserError:
    if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403):
        return UserError(
            f"The Hub refused to write to {repo_id}. Use a token with write access to its owner.",
            "hub_unauthorized",
        )
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return UserError(
        f"The upload to {repo_id} failed ({cause}). Check the network and try again.",
        "hub_unavailable",
    )
