"""Parquet, with images embedded as Hugging Face `datasets` stores them."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, Literal, get_args, get_origin

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from aspectlens.annotations.atomic_write import reserve_temp_path
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.cell_rows import CellRow, iter_cell_posts
from aspectlens.annotations.formats.common.image_paths import is_file
from aspectlens.annotations.formats.common.json_text import dump_json, parse_json
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.table_layout import Table, open_post_table
from aspectlens.annotations.schema import AspectLabel, ImplicitAspect, Post, Split

READ_BATCH_SIZE = 64
ROW_GROUP_SIZE = 2000
IMAGE_ROW_GROUP_SIZE = 100
MAX_BATCH_BYTES = 2 * 10**9
JSON_COLUMNS_KEY = b"aspectlens_json_columns"
SCALAR_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def _convert_annotation(annotation: Any) -> pa.DataType:
    """The Arrow type for the annotation of a span's field."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return pa.string()
    if origin in (list, tuple):
        return pa.list_(_convert_annotation(arguments[0]))
    if origin:  # Annotated, or a union with None.
        return _convert_annotation(arguments[0])
    if issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return pa.struct([(name, _convert_annotation(fields[name].annotation)) for name in fields])
    return pa.int32() if annotation is int else SCALAR_TYPES[annotation]


FIELD_TYPES = {
    "picture": pa.struct([("bytes", pa.binary()), ("path", pa.string())]),
    "aspects": pa.list_(
        pa.struct([*_convert_annotation(AspectLabel), pa.field("confidence", pa.float64())])
    ),
    "implicit_aspects": _convert_annotation(list[ImplicitAspect]),
    "complete": pa.bool_(),
}


def read(source: Source) -> Iterator[Row]:
    try:
        with pq.ParquetFile(source.path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield from iter_cell_posts(_iter_rows(file, source), source, file.schema_arrow.names)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(
            f"{source.path.name} is damaged or is not Parquet. Save it again.", "damaged_file"
        ) from error


def _iter_batches(file: pq.ParquetFile, source: Source) -> Iterator[pa.RecordBatch]:
    """A small file can repeat one large value without limit, so decoded bytes are counted too."""
    remaining_bytes = source.options.max_unpacked_bytes
    size_error = UserError(
        f"{source.path.name} unpacks to over the limit of {remaining_bytes / 10**6:,.0f} MB. "
        "Split it.",
        "file_too_large",
    )
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    stated_bytes = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
    if stated_bytes > remaining_bytes:
        raise size_error
    max_group_bytes = max([1, *(group.total_byte_size for group in groups)])
    batch_size = min(READ_BATCH_SIZE, min(remaining_bytes, MAX_BATCH_BYTES) // max_group_bytes)
    for batch in file.iter_batches(max(1, batch_size), use_threads=False):
        if (remaining_bytes := remaining_bytes - batch.nbytes) < 0:
            raise size_error
        yield batch


def _iter_rows(file: pq.ParquetFile, source: Source) -> Iterator[CellRow]:
    metadata = file.schema_arrow.metadata or {}
    json_columns = set(json.loads(metadata.get(JSON_COLUMNS_KEY, b"[]")))
    class_names = _parse_class_names(metadata.get(b"huggingface", b"{}"))
    rows = (row for batch in _iter_batches(file, source) for row in batch.to_pylist())
    for row_number, row in enumerate(rows, 1):
        cells = {}
        for name, value in row.items():
            if name in json_columns and isinstance(value, str):
                value = parse_json(value)
            elif type(value) is int and 0 <= value < len(class_names.get(name, ())):
                value = class_names[name][value]
            if value is not None or name == "text":
                cells[name] = _convert_value(value, source)
        yield f"row {row_number}", cells


def _parse_class_names(metadata: bytes) -> dict[str, list[str]]:
    """`datasets` stores a class as its index, and the names in the metadata."""
    match json.loads(metadata):
        case {"info": {"features": dict(features)}}:
            return {
                name: feature["names"]
                for name, feature in features.items()
                if isinstance(feature, dict) and "names" in feature
            }
    return {}


def _convert_value(value: Any, source: Source) -> Any:
    """A JSON value. An embedded image is written to a temporary file, and becomes its path."""
    match value:
        case str() | int() | float() | None:
            return value
        case {"bytes": bytes(content)}:
            name = PurePosixPath(str(value.get("path") or "").replace("\\", "/")).name
            digest = hashlib.sha256(content).hexdigest()[:16]
            is_valid_name = name.strip(". ") and len(name.encode()) < 200 and "\0" not in name
            path = (
                source.get_temp_directory() / digest / (name if is_valid_name else f"{digest}.jpg")
            )
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                with reserve_temp_path(path) as temp_path:
                    temp_path.write_bytes(content)
            return str(path)
        case dict():
            return {
                k: _convert_value(item, source) for k, item in value.items() if item is not None
            }
        case list():
            return [_convert_value(item, source) for item in value]
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    """An image is embedded if `post.picture` is the absolute path of a file."""
    with open_post_table(map(_convert_large_integers, posts)) as table:
        _write_records(table.iter_records(), table, path, losses)


def write_splits(posts: Iterable[Post], paths: Mapping[Split, Path], losses: Counter[str]) -> None:
    """A file for each split that has posts. `datasets` requires them to share one schema."""
    with open_post_table(map(_convert_large_integers, posts)) as table, ExitStack() as stack:
        splits = {record["split"] for record in table.iter_records()}
        for split in splits:
            records = (record for record in table.iter_records() if record["split"] == split)
            temp_path = stack.enter_context(reserve_temp_path(paths[split]))
            _write_records(records, table, temp_path, losses)


def _write_records(
    records: Iterable[Record], table: Table, path: Path, losses: Counter[str]
) -> None:
    types = {name: _choose_column_type(name, table) for name in table.column_types}
    json_columns = [name for name, data_type in types.items() if data_type is None]
    metadata = {
        b"huggingface": json.dumps({"info": {"features": {"picture": {"_type": "Image"}}}}),
        JSON_COLUMNS_KEY: json.dumps(json_columns),
    }
    schema = pa.schema([(name, types[name] or pa.string()) for name in types], metadata)
    group_size = IMAGE_ROW_GROUP_SIZE if table.column_types["picture"] else ROW_GROUP_SIZE
    rows = (_build_row(record, json_columns, losses) for record in records)
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, group_size)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def _choose_column_type(name: str, table: Table) -> pa.DataType | None:
    """None for a column of mixed or nested values, which is stored as JSON text."""
    python_types = table.column_types[name] - {type(None)} or {str}
    scalar_type = SCALAR_TYPES.get(python_types.pop()) if len(python_types) == 1 else None
    return FIELD_TYPES.get(name, scalar_type)


def _convert_large_integers(post: Post) -> Post:
    columns = (post.model_extra or {}).items()
    update = {
        key: str(value) for key, value in columns if type(value) is int and abs(value) >= 2**63
    }
    return post.model_copy(update=update) if update else post


def _build_row(record: Record, json_columns: list[str], losses: Counter[str]) -> Record:
    record |= {name: dump_json(record[name]) for name in json_columns if name in record}
    record.setdefault("complete", True)
    if name := record.get("picture"):
        path = Path(name)
        if path.is_absolute() and is_file(path):
            record["picture"] = {"bytes": path.read_bytes(), "path": path.name}
        else:
            record["picture"] = None  # `datasets` would try to open or fetch a name.
            losses["posts written without their picture, which is missing or only a URL"] += 1
    return record
