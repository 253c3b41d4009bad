"""The controls of an upload's preview: a field for each read option that applies to the file."""

from collections.abc import Mapping
from dataclasses import dataclass

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats import FORMATS
from aspectlens.annotations.formats.common.column_sample import AmbiguousColumnError
from aspectlens.annotations.formats.common.directories import AmbiguousFileError
from aspectlens.annotations.formats.common.labels import DROP, NONE, WILDCARD, UnknownLabelsError
from aspectlens.annotations.formats.common.source import Source
from aspectlens.annotations.schema import POLARITIES

Choices = Mapping[str, str]  # Field key -> the value that the user chose.

COLUMN_PREFIX, LABEL_PREFIX = "column:", "label:"
MAX_LISTED_NAMES = 200
MAX_NUMBERED_COLUMNS = 8
ENCODINGS = {
    "": "UTF-8",
    "cp1252": "Western Windows (cp1252)",
    "mac-roman": "Western Mac",
    "cp1250": "Central European Windows",
    "cp1251": "Cyrillic Windows",
    "cp1254": "Turkish Windows",
    "cp1256": "Arabic Windows",
    "gb18030": "Chinese (GB18030)",
    "big5": "Chinese (Big5)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean",
    "utf-16-le": "UTF-16 without a mark",
}
UNCHOSEN = {"": "Choose…"}
LABEL_TARGETS = UNCHOSEN | {str(polarity): str(polarity) for polarity in POLARITIES}
LABEL_TARGETS |= {NONE: "a span without polarity", DROP: "leave these spans out"}
POST_ROLES = {"text": "Text", "picture": "Picture", "id": "Id"}
LABEL_ROLES = {"split": "Split", "aspects": "List of aspects", "aspect": "Aspect"}
LABEL_ROLES |= {"polarity": "Its polarity", "start": "Its start", "end": "Its end"}
LABEL_ROLES |= {"category": "Its category"}
# The label of the control for each option that an error can name.
OPTION_LABELS = {
    "format": "Format",
    "encoding": "Encoding",
    "sheet": "Sheet",
    "column": "Columns",
    "label": "Labels",
    "skip_bad": "Skip bad rows",
    "allow_missing_pictures": "Go on without the pictures",
    "empty_as_none": "An empty list means no aspects",
}


@dataclass(frozen=True)
class Field:
    """A select, or without `options` a checkbox. The page sends back `key` and the value."""

    group: str
    key: str
    label: str
    value: str
    options: Mapping[str, str] | None = None
    is_required: bool = False  # The file cannot be read until this is chosen.


def format_page_option(option: Option) -> str:
    if option.name == "pictures":
        return "an upload that has them, loose or in a zip"
    return f"“{OPTION_LABELS.get(option.name, option.name)}”"


def select_choices(prefix: str, choices: Choices) -> dict[str, str]:
    return {key.removeprefix(prefix): choices[key] for key in choices if key.startswith(prefix)}


def build_file_fields(
    choices: Choices, source: Source | None, error: UserError | None
) -> list[Field]:
    def build_field(key: str, options: Choices, error_code: str) -> Field:
        is_required = error is not None and error.code == error_code
        return Field("File", key, key.title(), choices.get(key, ""), options, is_required)

    formats = {"": "Detect it"} | {name: FORMATS[name].title for name in FORMATS}
    fields = [
        build_field("format", formats, "unknown_format"),
        build_field("encoding", ENCODINGS, "wrong_encoding"),
    ]
    if chosen_file := choices.get("file"):
        fields.append(build_field("file", {"": "Another…", chosen_file: chosen_file}, ""))
    elif isinstance(error, AmbiguousFileError):
        fields.append(build_field("file", UNCHOSEN | _list_options(error.names), error.code))
    if source and (len(source.sheet_names) > 1 or choices.get("sheet")):
        sheets = UNCHOSEN | _list_options(source.sheet_names)
        fields.append(build_field("sheet", sheets, "ambiguous_sheet"))
    if (source and source.has_empty_span_lists) or choices.get("empty_as_none"):
        key = "empty_as_none"
        fields.append(Field("Labels", key, OPTION_LABELS[key], choices.get(key, "")))
    return fields


def _list_options(names: list[str]) -> dict[str, str]:
    return {name: name for name in names[:MAX_LISTED_NAMES]}


def build_column_fields(
    choices: Choices, source: Source | None, error: UserError | None, with_labels: bool
) -> list[Field]:
    required_role = error.role if isinstance(error, AmbiguousColumnError) else None
    header = error.header if isinstance(error, AmbiguousColumnError) else source and source.header
    if not header:
        return []
    roles = {**(source.roles if source else {}), **select_choices(COLUMN_PREFIX, choices)}
    numbers = range(1, min(len(header), MAX_NUMBERED_COLUMNS) + 1)
    numbered = {str(number): f"No header row: column {number}" for number in numbers}
    is_table = source is not None and source.options.format not in ("jsonl", "parquet")
    names = {"": "—"} | {name: name for name in (*header, *filter(None, roles.values()))}
    return [
        Field(
            "Columns",
            COLUMN_PREFIX + role,
            label,
            roles.get(role, ""),
            names | numbered if role == "text" and is_table else names,
            role == required_role,
        )
        for role, label in (POST_ROLES | LABEL_ROLES).items()
        if role in POST_ROLES or with_labels or role == required_role
    ]


def build_label_fields(choices: Choices, error: UserError | None) -> list[Field]:
    unknown = error.labels if isinstance(error, UnknownLabelsError) else {}
    targets = dict.fromkeys(unknown, "") | select_choices(LABEL_PREFIX, choices)
    wildcard_target = targets.pop(WILDCARD, "")
    fields = [
        Field("Labels", LABEL_PREFIX + name, f"“{name}” is", target, LABEL_TARGETS, name in unknown)
        for name, target in sorted(targets.items())
    ]
    if wildcard_target or len(targets) > len(POLARITIES):
        key = LABEL_PREFIX + WILDCARD
        fields.append(Field("Labels", key, "Any other is", wildcard_target, LABEL_TARGETS))
    return fields
