"""Part-of-speech tags and dependency arcs from spaCy, on our word segmentation. No torch."""

from collections.abc import Sequence
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

from aspectlens.annotations.errors import UserError
from aspectlens.models.features import Example

PIPELINE = "en_core_web_sm"


class Parse(NamedTuple):
    tags: list[str]  # Penn Treebank tags.
    heads: list[int]  # The index of each word's head; a root is its own head.


# Keyed by `get_parse_key`. A recipe fills it, so that its runs parse their data once.
precomputed_parses: dict[str, Parse] = {}
_lock = Lock()


def get_parse_key(example: Example) -> str:
    words = (word.form.strip()[:100] or "?" for word in example.words)
    return " ".join(words).encode(errors="replace").decode()


def prepare_parses(examples: Sequence[Example]) -> None:
    """Set `cache["parse"]` of each example."""
    pending = [(x, get_parse_key(x)) for x in examples if "parse" not in x.cache]
    missing = list(dict.fromkeys(key for _, key in pending if key not in precomputed_parses))
    parses = dict(zip(missing, _parse_sentences(missing), strict=True)) if missing else {}
    for example, key in pending:
        example.cache["parse"] = parses.get(key) or precomputed_parses[key]


def _parse_sentences(sentences: list[str]) -> list[Parse]:
    pipeline = _load_pipeline()
    from spacy.tokens import Doc

    # Outside a memory zone, spaCy's vocabulary grows with every new word.
    with _lock, pipeline.memory_zone():
        documents = (Doc(pipeline.vocab, words=sentence.split(" ")) for sentence in sentences)
        return [
            Parse([word.tag_ for word in document], [word.head.i for word in document])
            for document in pipeline.pipe(documents)
        ]


@cache
def _load_pipeline() -> Any:
    import spacy

    try:
        return spacy.load(PIPELINE, exclude=["attribute_ruler", "lemmatizer", "ner", "senter"])
    except OSError as error:
        raise UserError(
            "This model needs spaCy's English pipeline, which is not installed. "
            f"In the app's environment, run: python -m spacy download {PIPELINE}",
            "missing_dependency",
        ) from error
