"""Detect whether a post is clearly in another language than English."""

from functools import cache
from typing import Any

import regex

_NOT_PROSE = regex.compile(r"[#@]\s?\w+|https?://\S+|\bRT\b|[^\p{L}\p{M}\s'’]")
_NAME = regex.compile(r"(?<=\S\s+)\p{Lu}\p{Ll}+")
_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)
_MAX_CHARACTERS = 1000
_MIN_WORD_COUNT = 3
_MIN_MARGIN = 12.0  # The log-likelihood of the likeliest language, minus that of English.

# Frequent in English and rare in other languages. Enough of them make the classifier unnecessary.
_ENGLISH_WORDS = frozenset(
    {
        *("the", "and", "you", "your", "with", "this", "that", "have", "from", "what", "they"),
        *("been", "would", "very", "but", "not", "are", "it", "my", "our", "when", "just", "how"),
    }
)
_MIN_ENGLISH_RATIO = 0.1


def is_foreign(text: str) -> bool:
    """Names, tags and very short posts mislead a language classifier, so they are ignored."""
    text = text[:_MAX_CHARACTERS]
    if text.isascii():
        words = text.lower().split()
        matches = [word for word in words if word in _ENGLISH_WORDS]
        if len(set(matches)) > 1 and len(matches) >= _MIN_ENGLISH_RATIO * len(words):
            return False
    prose = _NOT_PROSE.sub(" ", text)
    if len(_OTHER_SCRIPT.findall(prose)) > max(len("".join(prose.split())) / 2, 1):
        return True
    words = _NAME.sub("", prose).lower().split()
    if len(words) < _MIN_WORD_COUNT:
        return False
    ranked = _load_identifier().rank(" ".join(words))
    return ranked[0][1] - dict(ranked)["en"] > _MIN_MARGIN


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
