"""Streamed JSON records, from a file with one on each line or with one list of them."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.source import MAX_ROW_LENGTH, Record, Row, Source

MAX_NESTING = 200  # The parser's own limit.
MAX_LITERAL_LENGTH = 100_000
CHUNK_SIZE = 1 << 16
ITEM_SEPARATOR = re.compile(r"[\s,]*")
# What precedes JSON that is stored as a script, as in X's archive: `window.YTD.tweets.part0 = [`.
SCRIPT_PREFIX = r"\s*(?:(?:(?:var|let|const)\s+)?[\w$.]{1,200}\s*=\s*(?=[\[{]))?"
NESTING_ERROR = f"JSON is nested deeper than the limit of {MAX_NESTING} levels. Flatten it."


def iter_json_texts(source: Source) -> Iterator[tuple[str, str]]:
    """The location and unparsed text of each record."""
    with source.open() as file:
        head = file.read(CHUNK_SIZE)
    match = re.match(SCRIPT_PREFIX, head)
    start = match.end() if match else 0
    if head.startswith("[", start):
        yield from _iter_items(source, start + 1, in_list=True)
    elif head[:start].strip() or re.match(r"\{[ \t]*\n|\{.*[\[{][ \t]*\n", head[start:]):
        yield from _iter_items(source, start, in_list=False)
    else:
        lines = source.iter_lines()
        yield from ((f"line {line_number}", line) for line_number, line in lines if line.strip())


def _iter_items(source: Source, position: int, in_list: bool) -> Iterator[tuple[str, str]]:
    decoder = json.JSONDecoder(parse_int=str)  # Used only to find where an item ends.
    name = source.path.name
    with source.open() as file:
        buffer = file.read(CHUNK_SIZE)
        line_number, record_number = 1 + buffer.count("\n", 0, position), 1
        while True:
            separator = ITEM_SEPARATOR.match(buffer, position)
            start = separator.end() if separator else position
            if in_list and buffer.startswith("]", start):
                if (buffer[start + 1 :] + file.read(CHUNK_SIZE)).strip() not in ("", ";"):
                    raise UserError(f"{name} has more content after its list. Keep one list.")
                return
            try:
                end = decoder.raw_decode(buffer, start)[1]
            except RecursionError as error:
                raise UserError(f"{name}, record {record_number}: {NESTING_ERROR}") from error
            except json.JSONDecodeError as error:
                pending = len(buffer) - position
                chunk = file.read(max(CHUNK_SIZE, pending)) if pending < MAX_ROW_LENGTH else ""
                if chunk:
                    buffer, position = buffer[position:] + chunk, 0
                    continue
                if not in_list and buffer[start:].strip() in ("", ";"):
                    return
                if pending >= MAX_ROW_LENGTH and error.pos > start + MAX_ROW_LENGTH // 2:
                    raise source.build_length_error(line_number) from error
                line_number += buffer.count("\n", position, error.pos)
                raise UserError(
                    f"{name}, line {line_number}: record {record_number} is not valid JSON "
                    f"({error.msg}). Fix it, or export the file again if it was truncated.",
                    "invalid_json",
                ) from error
            line_number += buffer.count("\n", position, start)
            yield f"record {record_number} (line {line_number})", buffer[start:end]
            line_number += buffer.count("\n", start, end)
            position, record_number = end, record_number + 1


def parse_json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion" in str(error):  # The parser raises no distinct type for it.
            raise UserError(NESTING_ERROR, "invalid_json") from error
        cause = str(error).replace("line 1 ", "")
        raise UserError(
            f"This is not valid JSON ({cause}). Fix or remove it.", "invalid_json"
        ) from error


def parse_literal(text: str) -> Any:
    """Parse JSON, or a Python literal such as pandas writes for a list."""
    try:
        return parse_json(text)
    except UserError:
        if len(text) > MAX_LITERAL_LENGTH:
            raise
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            # Through JSON, so that the result holds no value that a record cannot.
            return parse_json(json.dumps(_evaluate_literal(text.strip())))
        raise


def _evaluate_literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # A warning would quote the user's text.
        return ast.literal_eval(text)


def parse_object(text: str) -> Record:
    value = parse_json(text)
    if not isinstance(value, dict):
        raise UserError('This is not a JSON object. Write a post as {"text": "..."}.')
    return value


def iter_json_rows(source: Source, parse: Callable[[Record, Source], Record]) -> Iterator[Row]:
    for location, text in iter_json_texts(source):
        yield source.parse_row(location, lambda raw, _: parse(parse_object(raw), source), text)


def dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def write_json_lines(records: Iterable[Record], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{dump_json(record)}\n" for record in records)


def write_json_list(records: Iterable[Record], path: Path) -> None:
    """ASCII only, because the programs that read these lists often use the locale's encoding."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("[")
        for index, record in enumerate(records):
            file.write((", " if index else "") + json.dumps(record))
        file.write("]")
