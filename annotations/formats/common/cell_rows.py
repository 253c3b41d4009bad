"""Read rows of named cells as posts: the step that tables, Parquet and JSON objects share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from aspectlens.annotations.formats.common.annotators import (
    get_label_studio_task_key,
    iter_merged_rows,
)
from aspectlens.annotations.formats.common.aspect_rows import LABEL_FIELD_COLUMNS, iter_grouped_rows
from aspectlens.annotations.formats.common.column_sample import ROLE_NAMES, normalize_column_name
from aspectlens.annotations.formats.common.columns import choose_columns
from aspectlens.annotations.formats.common.key_paths import Cells, flatten_objects, iter_paths
from aspectlens.annotations.formats.common.records import build_labelled_record
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.source_profiles import ProfileMatch, match_profile
from aspectlens.annotations.schema import POST_PREDICTION_KEYS

SAMPLE_SIZE = 200
MAX_COLUMNS = 2000
RECORD_KEYS = ("id", "text", "picture", "split", "aspects")

CellRow = tuple[str, Cells] | Row  # A location and its cells, or a row that is already invalid.


def list_columns(sample: Iterable[Cells], header: Iterable[str] = ()) -> list[str]:
    """`header`, then the other keys and dotted paths of `sample`."""
    paths = (path for cells in sample for path in islice(iter_paths(cells), MAX_COLUMNS))
    return list(dict.fromkeys(chain(header, paths)))[:MAX_COLUMNS]


def is_own_export_header(header: Iterable[str]) -> bool:
    names = set(header)
    return {"text", "split"} <= names and ("aspects" in names or {"aspect", "start"} <= names)


def iter_cell_posts(
    rows: Iterator[CellRow], source: Source, header: Sequence[str] | None = None
) -> Iterator[Row]:
    """Without `header`, the rows are JSON objects, in which any key may first occur late."""
    head = list(islice(rows, SAMPLE_SIZE))
    sample = [row[1] for row in head if not isinstance(row, Row)]
    source.is_own_export = is_own_export_header(header or ())
    chosen = dict(source.options.columns)
    if header is None and not sample:
        chosen["text"], sample = "text", [{"text": ""}]
    prepare_cells = _assign_roles(source, list_columns(sample, header or ()), sample, chosen)
    roles = dict(source.roles)
    prepared: Iterator[CellRow] = (
        row if isinstance(row, Row) else (row[0], prepare_cells(row[1]))
        for row in chain(head, rows)
    )
    if "aspect" in roles or "start" in roles:
        yield from iter_grouped_rows(prepared, roles, source)
        return
    if header is None:
        disabled = {*chosen, "aspects"} if "aspect" in chosen else chosen
        roles = {key: key for key in RECORD_KEYS if key not in disabled} | roles

    def parse(cells: Cells, source: Source) -> Record:
        build = _build_json_record if header is None else build_labelled_record
        return build(cells, roles, source)

    posts = (
        row if isinstance(row, Row) else source.parse_row(row[0], parse, row[1]) for row in prepared
    )
    if {"annotation_id", "annotator"} <= set(header or ()) and not source.is_own_export:
        yield from iter_merged_rows(posts, get_label_studio_task_key, source)
    else:
        yield from posts


def _assign_roles(
    source: Source, header: list[str], sample: list[Cells], chosen: dict[str, str]
) -> Callable[[Cells], Cells]:
    """Set `source.header` and `source.roles`. Return the function that prepares a row for them."""
    match = match_profile(header, sample)
    computed = _list_computed_roles(match, header, chosen) if match else []
    if match:
        columns = {role: match.get_column_name(role) for role in match.profile.templates}
        header = list(dict.fromkeys([*header, *columns.values()]))
        sample = [
            cells | {name: match.compute_value(role, cells) for role, name in columns.items()}
            for cells in sample
        ]
        chosen = chosen | {role: columns[role] for role in computed if role in ROLE_NAMES}
    source.header = header
    source.roles = choose_columns(source, header, sample, chosen)
    # Around a nested text, the date and rating are nested too, and must become columns.
    is_nested = (match and match.is_nested) or not any(
        source.roles["text"] in cells for cells in sample
    )

    image_column = source.roles.get("picture", "")
    source.has_optional_images = "picture" in computed or "." in image_column

    field_names = _find_label_field_columns(source)

    def prepare_cells(cells: Cells) -> Cells:
        cells = flatten_objects(cells) if is_nested else cells
        if field_names:
            cells = {field_names.get(name, name): cell for name, cell in cells.items()}
        return match.add_columns(cells, computed) if match else cells

    return prepare_cells


def _find_label_field_columns(source: Source) -> dict[str, str]:
    """Column -> field, for other spellings of the label fields, such as "Aspect Type"."""
    if source.is_own_export or {"aspect", "aspects", "start"}.isdisjoint(source.roles):
        return {}
    field_names = {}
    for field in ("implicit_aspects",) if "aspects" in source.roles else LABEL_FIELD_COLUMNS:
        key = normalize_column_name(field)
        names = [name for name in source.header if normalize_column_name(name) == key]
        if len(names) == 1 and names[0] not in (field, *source.roles.values()):
            field_names[names[0]] = field
    return field_names


def _list_computed_roles(
    match: ProfileMatch, header: list[str], chosen: Mapping[str, str]
) -> list[str]:
    """The profile's roles, except those for which the user chose or added another column."""
    has_image_column = not {"picture", "image"}.isdisjoint(map(normalize_column_name, header))
    return [
        role
        for role in match.profile.templates
        if chosen.get(role) == match.get_column_name(role)
        or not (role in chosen or (role == "picture" and has_image_column))
    ]


def _build_json_record(cells: Cells, roles: Mapping[str, str], source: Source) -> Record:
    assigned = roles.values()
    predicted = {key: cells[key] for key in POST_PREDICTION_KEYS & cells.keys() - set(assigned)}
    others = {key: value for key, value in cells.items() if key not in predicted}
    return build_labelled_record(others, roles, source) | predicted
