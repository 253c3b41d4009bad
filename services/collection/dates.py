"""Parse the date of a post from the value of its date column."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from dateutil import parser

from aspectlens.annotations.formats.common.columns import normalize_column_name

_DATE_COLUMN_NAME = re.compile("date|time|created|posted|published|^day$|^when$|fecha|datum")
_AUTHOR_COLUMN_NAME = re.compile("user|author|account")
# Such as 01/02/2024, which is in February or in January.
_AMBIGUOUS_DATE = re.compile(r"(\d{1,2})[./-] ?(\d{1,2})[./,-] ?(\d{4}|\d{2})(?![\d./-])")
_UNIX_TIME = re.compile(r"([12]\d{9}|9\d{8})(\d{3})?(\.\d+)?")
_EXCEL_SERIAL = re.compile(r"([345]\d{4})(\.\d+)?")  # Days since _EXCEL_EPOCH: 1982 to 2064.
_EXCEL_EPOCH = datetime(1899, 12, 30)


class ParsedDate(NamedTuple):
    day_first: date | None
    month_first: date | None


def parse_date(value: Any) -> ParsedDate:
    return _parse_text(str(value).strip()[:80])


@lru_cache(maxsize=4096)
def _parse_text(text: str) -> ParsedDate:
    if numbers := _AMBIGUOUS_DATE.match(text):
        first, second, year = map(int, numbers.groups())
        year += 2000 if year < 100 else 0
        return ParsedDate(_build_date(year, second, first), _build_date(year, first, second))
    day = None
    with suppress(ValueError, ArithmeticError):
        day = _parse_unambiguous(text).date()
    return ParsedDate(day, day)


def _build_date(year: int, month: int, day: int) -> date | None:
    with suppress(ValueError):
        return date(year, month, day)
    return None


def _parse_unambiguous(text: str) -> datetime:
    if unix_time := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(unix_time[1]), UTC)
    if serial := _EXCEL_SERIAL.fullmatch(text):
        return _EXCEL_EPOCH + timedelta(int(serial[1]))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # The parser takes missing fields from `default`, so "10:30" or "5" would parse as a date.
    first, second = (parser.parse(text, default=datetime(n, n, 1), ignoretz=True) for n in (1, 2))
    if first != second or text.isdecimal():
        raise ValueError("The date has no year or no month.")
    return first


def find_date_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The columns that hold dates, sorted so that the post's own date is likeliest first."""
    sort_keys = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row[name] for row in rows if row.get(name) not in (None, "")]
        dates = [value for value in values if any(parse_date(value))]
        key = normalize_column_name(name)
        has_date_name = _DATE_COLUMN_NAME.search(key) is not None
        is_numeric = all(str(value).replace(".", "", 1).isdecimal() for value in dates)
        if len(dates) > len(values) / 2 and (has_date_name or not is_numeric):
            sort_keys[name] = (bool(_AUTHOR_COLUMN_NAME.search(key)), not has_date_name)
    return sorted(sort_keys, key=sort_keys.__getitem__)
