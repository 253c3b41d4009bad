"""Every format and its capabilities. A format's module, and its library, loads on first use."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.schema import AspectLabel, Post, Scheme, Span, Split

if TYPE_CHECKING:
    from aspectlens.annotations.formats.common.source import Row, Source

ASPECT_LABEL_FIELDS = tuple(
    name for name in AspectLabel.model_fields if name not in Span.model_fields
)

# A feature is a field of a post or an aspect, or one of: "columns" (a post's own keys),
# "aspect_keys" (a span's own keys) and "unlabelled" (posts without a label).
POST_FEATURES = frozenset({"id", "picture", "split", "columns", "complete", "unlabelled"})
LABEL_FEATURES = POST_FEATURES | {*ASPECT_LABEL_FIELDS, "implicit_aspects"}
ALL_FEATURES = LABEL_FEATURES | {"aspect_keys"}
NO_FEATURES: frozenset[str] = frozenset()
IMAGE_FEATURES = frozenset({"picture"})
TRIPLET_FEATURES = frozenset({"opinions", "implicit_aspects"})
QUADRUPLE_FEATURES = TRIPLET_FEATURES | {"category"}


@dataclass(frozen=True)
class Format:
    """`module` has `read`, `write` and optional hooks; "module.x" prefers `read_x` and so on."""

    name: str
    title: str
    module: str
    suffix: str | None = None  # None for a format that is only read.
    features: frozenset[str] = ALL_FEATURES
    is_benchmark: bool = False  # Each split has its own file, which is named after it.
    scheme: Scheme | None = None  # The labelling convention of the benchmarks in this format.
    native_keys: frozenset[str] = frozenset()  # Own keys that the reader adds and the writer keeps.
    split_file_names: Mapping[Split, str] = field(default_factory=dict, hash=False)
    # How a post refers to its image: by a relative path, by its name alone, or by its content.
    image_reference: Literal["path", "name", "embedded"] = "path"
    displays_urls: bool = False  # Whether the tool shows an image that is given as a URL.
    import_note: str = ""  # For the data card: what the receiving tool needs.

    def read(self, source: "Source") -> Iterator["Row"]:
        return self.get_function("read")(source)

    def write(self, posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
        self.get_function("write")(posts, path, losses)

    def get_function(self, name: str) -> Callable[..., Any]:
        if function := self.find_hook(name):
            return function
        raise AttributeError(f"The format {self.name} has no function {name}.")

    def find_hook(self, name: str) -> Callable[..., Any] | None:
        """`fit_post`, `write_splits` or `write_config`, if the format's module defines it."""
        return _find_function(self.module, name)


@cache
def _find_function(module_path: str, name: str) -> Callable[..., Any] | None:
    module_name, _, variant = module_path.partition(".")
    module = import_module(f"{__package__}.{module_name}")
    return getattr(module, f"{name}_{variant}", None) or getattr(module, name, None)


def _define_benchmark(
    name: str,
    title: str,
    module: str,
    suffix: str | None,
    features: frozenset[str],
    scheme: Scheme,
    *native_keys: str,
    **options: Any,
) -> Format:
    keys = frozenset(native_keys)
    return Format(
        name, title, module, suffix, features, True, scheme, keys, image_reference="name", **options
    )


_LABEL_STUDIO_NOTE = (
    "Use label_config.xml as the project's labelling interface. Label Studio shows the pictures "
    "only with local file serving: start it with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
    "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT set to this directory, and add its pictures directory "
    "to the project as a Local files source storage."
)
_FORMATS = (
    Format("jsonl", "JSON Lines", "jsonl", ".jsonl"),
    Format("csv", "CSV, a row for each post", "delimited", ".csv"),
    Format("csv-aspects", "CSV, a row for each aspect", "delimited.aspects", ".csv"),
    Format("tsv", "TSV, a row for each post", "delimited.tsv", ".tsv"),
    Format("tsv-aspects", "TSV, a row for each aspect", "delimited.tsv_aspects", ".tsv"),
    Format("xlsx", "Excel, a row for each post", "xlsx", ".xlsx"),
    Format("xlsx-aspects", "Excel, a row for each aspect", "xlsx.aspects", ".xlsx"),
    Format(
        "parquet",
        "Parquet, for Hugging Face datasets",
        "parquet",
        ".parquet",
        LABEL_FEATURES,
        image_reference="embedded",
    ),
    _define_benchmark(
        "tombert", "TomBERT tsv", "tombert", ".tsv", IMAGE_FEATURES, "twitter", "index"
    ),
    _define_benchmark(
        "tombert-txt", "TomBERT txt", "tombert.txt", ".txt", IMAGE_FEATURES, "twitter"
    ),
    _define_benchmark(
        "vlp", "VLP-MABSA json", "vlp", ".json", IMAGE_FEATURES, "twitter", "opinions", "noun"
    ),
    _define_benchmark(
        "conll",
        "CoNLL",
        "conll",
        ".txt",
        IMAGE_FEATURES,
        "twitter",
        "term_tags",
        split_file_names={"dev": "valid"},
    ),
    _define_benchmark(
        "semeval", "SemEval XML", "semeval", ".xml", frozenset({"id"}), "semeval", "categories"
    ),
    _define_benchmark("pyabsa", "PyABSA apc", "pyabsa", ".apc", NO_FEATURES, "semeval"),
    _define_benchmark(
        "pyabsa-atepc", "PyABSA atepc", "pyabsa.atepc", ".atepc", NO_FEATURES, "semeval"
    ),
    _define_benchmark(
        "aste",
        "ASTE triplets",
        "aste",
        ".txt",
        TRIPLET_FEATURES,
        "general",
        "subdomain",
        "implied_opinions",
    ),
    _define_benchmark(
        "acos",
        "ACOS quadruples (MEMD)",
        "acos",
        ".json",
        QUADRUPLE_FEATURES,
        "general",
        "category",
        "implied_opinions",
    ),
    _define_benchmark(
        "asqp",
        "ASQP quadruples (OATS)",
        "asqp",
        ".txt",
        QUADRUPLE_FEATURES,
        "general",
        "category",
        "implied_opinions",
    ),
    Format(
        "label-studio",
        "Label Studio",
        "label_studio",
        ".json",
        LABEL_FEATURES,
        displays_urls=True,
        import_note=_LABEL_STUDIO_NOTE,
    ),
    Format(
        "doccano",
        "doccano",
        "doccano",
        ".jsonl",
        POST_FEATURES,
        import_note="Offsets count UTF-16 units, as doccano does, end exclusive.",
    ),
    Format("prodigy", "Prodigy", "prodigy", ".jsonl", LABEL_FEATURES, displays_urls=True),
    Format("spacy", "spaCy DocBin", "docbin", ".spacy", POST_FEATURES),
    Format("argilla", "Argilla", "argilla"),
    Format("text", "Plain text, a post a line", "plain_text"),
    Format(
        "pairs",
        "Pictures with same-named .txt files",
        "plain_text.pairs",
        image_reference="embedded",
    ),
    _define_benchmark("kef", "KEF's adjective-noun pairs", "kef", None, NO_FEATURES, "twitter"),
    _define_benchmark("acl14", "ACL-14", "acl14", None, NO_FEATURES, "twitter"),
    _define_benchmark("newsmtsc", "NewsMTSC", "newsmtsc", None, NO_FEATURES, "twitter"),
)
FORMATS = {file_format.name: file_format for file_format in _FORMATS}
WRITABLE_FORMATS = {
    name: file_format for name, file_format in FORMATS.items() if file_format.suffix
}
FORMAT_ALIASES = {
    "json": "jsonl",
    "txt": "text",
    "apc": "pyabsa",
    "pyabsa-apc": "pyabsa",
    "atepc": "pyabsa-atepc",
    "tombert-tsv": "tombert",
    "labelstudio": "label-studio",
    "acl-14": "acl14",
    "dmaste": "aste",
    "memd": "acos",
    "oats": "asqp",
}


def find_format(name: str, *, to_write: bool = False) -> Format:
    formats = WRITABLE_FORMATS if to_write else FORMATS
    key = name.strip().lower().replace("_", "-")
    if file_format := formats.get(FORMAT_ALIASES.get(key, key)):
        return file_format
    raise UserError(
        f"The format {name!r} cannot be {'written' if to_write else 'read'}. "
        f"Set {{option}} to one of: {', '.join(formats)}.",
        "unknown_format",
        Option("format"),
    )
