"""A table's column names and first rows, from which the role of each column is chosen."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from aspectlens.annotations.errors import Option
from aspectlens.annotations.formats.common.key_paths import get_value
from aspectlens.annotations.formats.common.options import AmbiguousInputError

# Each role's usual names, normalized. A column with the role's own name takes precedence.
_NAMES = {
    "text": "text fulltext rawtext tweet tweets tweettext tweetcontent post posts posttext content "
    "rawcontent body message caption review reviews reviewtext reviewbody sentence sentences "
    "comment comments commenttext feedback texts texte texto",
    "id": "id idstr tweetid statusid postid reviewid sentenceid commentid messageid textid",
    "picture": "picture pictures image images photo photos img pic imageid imagepath imageurl",
    "split": "split",
    "aspects": "aspects aspectterms",
    "aspect": "aspect aspects aspectterm aspecttext term target span entity",
    "polarity": "polarity sentiment label aspectpolarity aspectsentiment sentimentlabel",
    "start": "start from begin startoffset startchar charstart aspectstart startindex",
    "end": "end to stop endoffset endchar charend aspectend endindex",
    "category": "category aspectcategory",
}
ROLE_NAMES = {role: frozenset(names.split()) for role, names in _NAMES.items()}
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "[]", "\\n"}
NUMBER_OR_DATE = re.compile(r"(?=\D{0,3}\d)[-+$€£]?[\d\s.,:/%+TZ-]+")


class AmbiguousColumnError(AmbiguousInputError):
    """The user must choose the column for `role`."""

    def __init__(self, cause: str, role: str, example: str, header: Sequence[str]) -> None:
        hint = "; without a header row, give its number" if role == "text" else ""
        option = Option("column", shlex.quote(f"{role}={example}"))
        super().__init__(f"{cause} Choose one, as in {{option}}{hint}.", "ambiguous_column", option)
        self.cause, self.role, self.header = cause, role, list(header)


def normalize_column_name(name: object) -> str:
    return _normalize_name(str(name)[:200])


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def split_column_name(name: str) -> list[str]:
    """The lower-case words of `reviewText`, `Review Text` or `review.text_2`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).casefold())


def is_text_name(name: object) -> bool:
    return normalize_column_name(name) in ROLE_NAMES["text"]


@dataclass
class ColumnSample:
    file_name: str
    header: Sequence[str]
    rows: Sequence[Mapping[str, Any]]
    chosen: Mapping[str, str]  # Role -> the column that the user named, or "" for none.
    is_json: bool = False
    roles: dict[str, str] = field(default_factory=dict)

    def list_free_columns(self) -> list[str]:
        assigned = set(self.roles.values())
        return [name for name in self.header if name not in assigned]

    def find_named_columns(self, role: str, parent: str = "") -> list[str]:
        """The unassigned columns, directly under the path `parent`, with a name of `role`."""
        # A name that the header repeats was numbered, as in "text (2)".
        keys = {
            name: normalize_column_name(re.sub(r" \(\d+\)$", "", name.removeprefix(parent)))
            for name in self.list_free_columns()
            if name.startswith(parent) and (parent or not self.is_nested(name))
        }
        exact = [name for name, key in keys.items() if key == role]
        return exact or [name for name, key in keys.items() if key in ROLE_NAMES[role]]

    def is_nested(self, name: str) -> bool:
        return "." in name and bool(self.rows) and all(name not in row for row in self.rows)

    def get_raw_values(self, name: str) -> list[Any]:
        values = (get_value(row, name) for row in self.rows)
        return [value for value in values if value not in (None, "")]

    def get_values(self, name: str) -> list[str]:
        return [str(value)[:2000] for value in self.get_raw_values(name)]

    def has_one_text_per_value(self, name: str) -> bool:
        """False for a column whose values recur with other texts, such as a place's id or photo."""
        pairs = {
            (str(value), str(get_value(row, self.roles["text"])))
            for row in self.rows
            if (value := get_value(row, name))
        }
        return len(pairs) == len(dict(pairs))

    def assign_role(self, role: str, candidates: Sequence[str]) -> None:
        """Assign the only candidate, unless the user chose. Raise if there are several."""
        if role in self.chosen or not candidates:
            return
        if len(candidates) > 1:
            raise self.build_error(f"has several columns that may be the {role}", role, candidates)
        self.roles[role] = candidates[0]

    def build_error(self, cause: str, role: str, names: Sequence[str]) -> AmbiguousColumnError:
        def count_words(name: str) -> int:
            values = self.get_raw_values(name)
            return sum(len(value[:2000].split()) for value in values if isinstance(value, str))

        listed = ", ".join(repr(name[:80]) for name in names[:20]) or "none"
        example = max(names, key=count_words, default="NAME")[:200]
        message = f"{self.file_name} {cause} (columns: {listed})."
        return AmbiguousColumnError(message, role, example, self.header)
