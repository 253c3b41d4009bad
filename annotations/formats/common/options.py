"""The options that control how a file is read, and the errors that ask for one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aspectlens.annotations.errors import Option, OptionFormatter, UserError, format_command_option
from aspectlens.annotations.schema import Split

MAX_UNPACKED_BYTES = 20 * 10**9


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    encoding: str | None = None
    image_directory: Path | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # The file's label -> a polarity.
    columns: Mapping[str, str] = field(default_factory=dict)  # Role -> column; "" for none.
    sheet: str | None = None
    split: Split | None = None  # For posts that state none.
    empty_as_none: bool = False  # Whether doccano's empty span list is a label of no aspects.
    upload_directory: Path | None = None  # If set, nothing outside it is read.
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES
    format_option: OptionFormatter = format_command_option  # Words the options in `Row.error`.


class AmbiguousInputError(UserError):
    """The file has several interpretations and the user must choose. Skipping rows is no fix."""


class AmbiguousSheetError(AmbiguousInputError):
    def __init__(self, cause: str, sheet_names: Sequence[str]) -> None:
        super().__init__(
            f"{cause} ({', '.join(sheet_names[:20])}). Choose one with {{option}}.",
            "ambiguous_sheet",
            Option("sheet"),
        )
