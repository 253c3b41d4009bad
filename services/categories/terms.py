"""Keys under which the variants of a term or a name are counted together."""

import re
import unicodedata

_SEPARATORS = re.compile(r"[\s_\-\u2010-\u2015]+")
_POSSESSIVE = re.compile(r"\s?['’]s?$")
_IRREGULAR_PLURALS = {
    "children": "child",
    "feet": "foot",
    "halves": "half",
    "knives": "knife",
    "men": "man",
    "mice": "mouse",
    "people": "person",
    "scarves": "scarf",
    "shelves": "shelf",
    "teeth": "tooth",
    "women": "woman",
}
# The first rule that matches maps a singular and its plural to one stem, which need not be a word.
_STEM_RULES = [
    (re.compile(r"(?<=..)ies?$"), "y"),  # battery, batteries; movie, movies
    (re.compile(r"(?<=..ss)es?$|(?<=..[xzo])es?$|(?<=.[cs]h)es?$"), ""),  # glass, glasses
    (re.compile(r"(?<=.[^s])s$"), ""),  # speaker, speakers
]
_SINGULARS_IN_S = re.compile(r"(bus|lens|gas|bonus|status|virus|campus|canvas|news)(es)?")


def get_entity_key(text: str) -> str:
    """What "#NewYork", "new york" and "New York's" share."""
    return "".join(_split_words(text)) or text


def get_term_key(text: str) -> str:
    """What "Head phones", "head-phone" and "headphones" share."""
    words = _split_words(text)
    if not words:
        return text
    if singular := _SINGULARS_IN_S.fullmatch(words[-1]):
        return "".join([*words[:-1], singular[1]])
    key = "".join([*words[:-1], _IRREGULAR_PLURALS.get(words[-1], words[-1])])
    for pattern, replacement in _STEM_RULES:
        if pattern.search(key):
            return pattern.sub(replacement, key)
    return key


def _split_words(text: str) -> list[str]:
    folded = _POSSESSIVE.sub("", unicodedata.normalize("NFKC", text).casefold().strip())
    return [word for part in _SEPARATORS.split(folded) if (word := part.lstrip("#@"))]
