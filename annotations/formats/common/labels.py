"""Mapping from the label names and codes that files use to the three polarities."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.common.options import AmbiguousInputError

NONE = "none"  # Keep the span, without a polarity.
DROP = "drop"  # Omit the span.
WILDCARD = "*"
SOURCE_LABEL = "source_label"

SPELLINGS = {
    "negative": ("negative", "neg", "-", "-ve"),
    "neutral": ("neutral", "neu", "neut", "ntr"),
    "positive": ("positive", "pos", "+", "+ve"),
    NONE: (NONE, "", "null", "conflict", "con", "unjudged", "aspect", "asp"),
}
# Mapping one of these loses its degree, so the original is kept under `SOURCE_LABEL`.
GRADED_LABELS = {
    f"{degree} {polarity}": polarity
    for degree in ("very", "strongly")
    for polarity in ("negative", "positive")
}
KNOWN_LABELS = {name: key for key, names in SPELLINGS.items() for name in names} | GRADED_LABELS
SIGNED_CODES = {"-1": "negative", "0": "neutral", "1": "positive"}
COUNTED_CODES = {"0": "negative", "1": "neutral", "2": "positive"}
SHORT_NAMES = {"negative": "NEG", "neutral": "NEU", "positive": "POS", None: "ASP"}
MAX_LISTED_LABELS = 20


class UnknownLabelsError(AmbiguousInputError):
    """A file's labels are not polarities, or are codes with several interpretations."""

    def __init__(self, file_name: str, first_location: str, labels: Counter[str]) -> None:
        self.labels = dict(labels.most_common(MAX_LISTED_LABELS))
        listed = ", ".join(f"{name[:40]!r} ({count:,})" for name, count in self.labels.items())
        listed += " and more" if len(labels) > MAX_LISTED_LABELS else ""
        listed += f", from {first_location} on"
        if all(map(is_code, labels)):
            message = (
                f"{file_name} has the label codes {listed}, whose meaning differs between data "
                "sets (0/1/2 or -1/0/1). Map each, as in {option} {option} {option}."
            )
            examples = [f"{code}={polarity}" for code, polarity in COUNTED_CODES.items()]
        else:
            message = (
                f"{file_name} has labels that are not polarities: {listed}. Map each to negative, "
                "neutral, positive, none or drop, as in {option}; {option} keeps all such spans "
                "without a polarity."
            )
            examples = [f"{next(iter(self.labels))[:40]}=neutral", f"{WILDCARD}={NONE}"]
        options = [Option("label", shlex.quote(example)) for example in examples]
        super().__init__(message, "unknown_labels", *options)


def normalize_label(label: object) -> str:
    """One spelling for labels that differ in case, spacing or a spreadsheet's `1.0` and `+1`."""
    return _normalize_text("" if label is None else str(label)[:200])


@lru_cache(maxsize=4096)
def _normalize_text(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("_", " ").replace("−", "-")
    text = " ".join(text.casefold().split()).removesuffix(".")
    if re.fullmatch(r"[+-]?[0-9]{1,9}([.,][0-9]+)?(e[+-]?0?[0-9])?", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def is_code(label: str) -> bool:
    return normalize_label(label).removeprefix("-").isdecimal()


def parse_label_mapping(labels: Mapping[str, str]) -> dict[str, str]:
    """Validate the user's mapping and normalize both of its sides."""
    mapping = {}
    for old, new in labels.items():
        target = DROP if normalize_label(new) == DROP else KNOWN_LABELS.get(normalize_label(new))
        if target is None:
            raise UserError(
                f"{new!r} is not a polarity, in {{option}}. "
                "Use negative, neutral, positive, none or drop.",
                "invalid_option",
                Option("label", shlex.quote(f"{old}={new}")),
            )
        mapping[normalize_label(old)] = target
    return mapping
