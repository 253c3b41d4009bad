"""Detect a file's format from its content, and from its name where the content is ambiguous."""

import re
from contextlib import suppress
from itertools import islice, pairwise

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.common.archive import is_gzip
from aspectlens.annotations.formats.common.column_sample import is_text_name
from aspectlens.annotations.formats.common.directories import get_suffix
from aspectlens.annotations.formats.common.json_text import (
    SCRIPT_PREFIX,
    iter_json_texts,
    parse_object,
)
from aspectlens.annotations.formats.common.labels import SIGNED_CODES, normalize_label
from aspectlens.annotations.formats.common.options import AmbiguousInputError
from aspectlens.annotations.formats.common.placeholder import PLACEHOLDER
from aspectlens.annotations.formats.common.source import Record, Source
from aspectlens.annotations.formats.tombert import HEADER_PATTERN as TOMBERT_HEADER

SAMPLE_SIZE = 400
HEAD_LENGTH = 1 << 16
TAG = r"(?:O|[BIESULT](?:-\S+)?)"
CONLL_LINE = re.compile(rf"\S+(?:[ \t]+\S+)*?[ \t]+{TAG}(?:[ \t]+{TAG})?|IMGID:.*|#.*|-DOCSTART-.*")
ATEPC_LINE = re.compile(r"\S+ (?:O|[BI]-ASP) \S+")
TOMBERT_ROW = re.compile(r"\d+\t[^\t]{1,20}\t[^\t]*\t[^\t]*\$T\$[^\t]*\t[^\t]+\t*")
TUPLE_LINES = {
    "aste": re.compile(r"####\[\s*[(\[]\s*\["),
    "asqp": re.compile(r"####\[\s*(?:[(\[]\s*['\"]|\])"),
    "acos": re.compile(r"\t-?\d+,-?\d+ \S+ \S+ -?\d+,-?\d+$"),
}
JSON_START = re.compile(
    rf"""{SCRIPT_PREFIX}(?:(?:\[\s*)*\{{\s*(?:"[^"]*"|'[^']*')\s*:|\[\s*(?:\[|"[^"\n]*"\s*[,\]]))"""
)
XML_START = re.compile(r"\s*<(\?xml|!DOCTYPE|html|sentences|Reviews)\b", re.IGNORECASE)
# Lines with labels or structure, in a format that has no reader.
STRUCTURED_LINE = re.compile(
    r"\S####\S|\$T\$|\$LABEL\$|\[B?-?ASP\]|^__label__|\]##|^##\S|\{\s*\"[^\"]{1,80}\"\s*:"
)
FORMATS_BY_SUFFIX = {
    ".xml": "semeval",
    ".spacy": "spacy",
    ".conll": "conll",
    ".apc": "pyabsa",
    ".atepc": "pyabsa-atepc",
}
FORMATS_BY_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}
UNREADABLE_SUFFIXES = {".xls", ".ods", ".numbers", ".pdf", ".doc", ".docx"}
ARCHIVE_SUFFIXES = {".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst"}
OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # An old or encrypted Office file.


def detect_format(source: Source) -> str:
    name, suffix = source.path.name, get_suffix(source.path)
    with source.open_binary() as file:
        magic = file.read(4)
    if suffix in UNREADABLE_SUFFIXES or magic == OLE_MAGIC:
        raise UserError(
            f"{name} is of a kind that cannot be read. "
            "Save it as CSV, JSON Lines or xlsx without a password.",
            "unreadable_file",
        )
    is_binary = magic in FORMATS_BY_MAGIC or suffix == ".spacy"
    if suffix in ARCHIVE_SUFFIXES or (is_binary and is_gzip(source.path)):
        raise UserError(
            f"{name} is compressed in a way that cannot be read. Unpack it, or zip it.",
            "unreadable_file",
        )
    if format_name := FORMATS_BY_MAGIC.get(magic) or FORMATS_BY_SUFFIX.get(suffix):
        return format_name
    with source.open() as text:
        head = text.read(HEAD_LENGTH)
    if suffix in (".json", ".jsonl", ".ndjson") or JSON_START.match(head):
        return _detect_json_format(source)
    if XML_START.match(head):
        return "semeval"
    lines = head.split("\n")
    lines = lines[:-1] if len(head) == HEAD_LENGTH and len(lines) > 1 else lines
    has_code = len(lines) > 4 and normalize_label(lines[2]) in SIGNED_CODES
    if PLACEHOLDER in lines[0] and has_code and not lines[3]:
        return "tombert-txt"  # Its first post has no image.
    lines = [line.strip() for line in lines if line.strip()]
    format_name = _detect_text_format(lines, suffix)
    structured_count = sum(STRUCTURED_LINE.search(line) is not None for line in lines)
    if format_name == "text" and structured_count * 2 > len(lines):
        raise AmbiguousInputError(
            f"{name} looks like labelled or structured data, in no format that is recognised. "
            "Convert it to a table or JSON Lines; to read each line as a post, set {option}.",
            "unknown_format",
            Option("format", "text"),
        )
    return format_name


def _detect_json_format(source: Source) -> str:
    names, labels = [], []
    for _, text in islice(iter_json_texts(source), SAMPLE_SIZE):
        with suppress(UserError):  # The reader reports this record.
            record = parse_object(text)
            if name := _detect_record_format(record):
                names.append(name)
            if record.get("label") is not None:
                labels.append(record["label"])
    if names:  # A JSON Lines export of another tool's file keeps that tool's keys too.
        return "jsonl" if "jsonl" in names else names[0]
    return "doccano" if labels and all(label == [] for label in labels) else "jsonl"


def _detect_record_format(record: Record) -> str | None:
    if "words" in record and "text" not in record:
        return "vlp"
    if "quadruples" in record and "raw_words" in record:
        return "acos"
    if "sentence_normalized" in record:
        return "newsmtsc"
    if "aspects" in record and "'labels'" not in str(record["aspects"]):
        return "jsonl"
    if _is_argilla_record(record):
        return "argilla"
    if isinstance(record.get("data"), dict) and "text" not in record:
        # An API's reply may wrap its content in "data" too.
        has_answers = not record.keys().isdisjoint(("annotations", "completions", "predictions"))
        is_flat = not any(isinstance(value, dict | list) for value in record["data"].values())
        is_task = record.keys() <= {"id", "data", "meta"} and (is_flat or "text" in record["data"])
        return "label-studio" if has_answers or is_task else None
    if "annotation_id" in record and "annotator" in record:
        return "label-studio"
    if "_input_hash" in record or isinstance(record.get("spans"), list):
        return "prodigy"
    for key in ("label", "labels", "entities"):
        spans = record.get(key)
        first = spans[0] if isinstance(spans, list) and spans else None
        if isinstance(first, list) or (isinstance(first, dict) and "start_offset" in first):
            return "doccano"
    return "doccano" if isinstance(record.get("Comments"), list) else None


def _is_argilla_record(record: Record) -> bool:
    is_nested = isinstance(record.get("fields"), dict) and not record.keys().isdisjoint(
        ("responses", "suggestions", "_server_id")
    )
    return is_nested or any(key.endswith((".responses", ".suggestion")) for key in record)


def _detect_text_format(lines: list[str], suffix: str) -> str:
    sample = [line[:2000] for line in lines[:SAMPLE_SIZE]]
    if sample and sample[0].startswith("IMGID:"):
        return "conll"
    if any(map(TOMBERT_HEADER.match, sample[:30])) or (sample and TOMBERT_ROW.fullmatch(sample[0])):
        return "tombert"
    if suffix == ".csv":
        return "csv"
    for name, pattern in TUPLE_LINES.items():
        if any(map(pattern.search, lines)):
            return name
    if len(sample) >= 3 and PLACEHOLDER in sample[0] and PLACEHOLDER not in sample[1]:
        if len(sample) >= 7 and not any(PLACEHOLDER in line for line in sample[1:7]):
            return "kef"
        if len(sample) > 3 and PLACEHOLDER not in sample[3]:
            return "tombert-txt"
        codes = set(map(normalize_label, lines[2::3]))
        return "acl14" if suffix == ".raw" and codes <= SIGNED_CODES.keys() else "pyabsa"
    if _matches_most_lines(ATEPC_LINE, sample):
        return "pyabsa-atepc"
    has_outside_tag = any(re.search(r"\sO(\s|$)", line) for line in sample)
    if has_outside_tag and _matches_most_lines(CONLL_LINE, sample):
        return "conll"
    if suffix in (".tsv", ".tab"):
        return "tsv"
    return "csv" if _has_header(sample) else "text"


def _matches_most_lines(pattern: re.Pattern[str], lines: list[str]) -> bool:
    return sum(pattern.fullmatch(line[:200]) is not None for line in lines) > 0.9 * len(lines)


def _has_header(lines: list[str]) -> bool:
    """Whether a .txt file is a table, as Excel's "Unicode text" is, and not a post on each line."""
    for line, next_line in pairwise(lines[:10]):
        for separator in "\t,;|":
            cells = line.split(separator)
            has_names = len(cells) > 1 and max(map(len, cells)) < 40
            if has_names and any(map(is_text_name, cells)) and separator in next_line:
                return True
    return len(lines) > 1 and (lines[0].lower() == "text" or all("\t" in line for line in lines))
