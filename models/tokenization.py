"""Split text into words, and words into an encoder's tokens, independently of spacing."""

import html
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from tokenizers import Tokenizer

from aspectlens.models.encoders.hub import get_hub_file

MAX_TOKENS_PER_WORD = 16

_LINK = r"(?:https?://|www\.|pic\.twitter\.com/)[!-~]*[\w/]"
_CLITIC = r"['’`](?<=\w ?.) ?(?i:s|t|re|ve|ll|d|m)\b"
_WORD = regex.compile(rf"(?P<link>{_LINK})|\w+|(?P<clitic>{_CLITIC})|(?=\S)\X")
# `amp;` repeats in text that was escaped more than once.
_HTML_ENTITY = regex.compile(r"&(?:amp;){0,3}(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]\w{1,30});")
_ASCII_QUOTES = str.maketrans({"’": "'", "‘": "'", "`": "'", "“": '"', "”": '"', "\ufe0f": None})
_NO_SPACE_BEFORE = frozenset(".,!?;:%)")
_NO_SPACE_AFTER = frozenset("#@($")


class Word(NamedTuple):
    start: int
    end: int
    form: str  # The encoder's input, with a leading space where English writes one.


def split_words(text: str) -> list[Word]:
    """Words, symbols and whole emoji, with offsets into `text`.

    "# MCM" and "#MCM" give the same forms, HTML entities are decoded, and links are skipped.
    """
    if "&" in text:
        decoded, offsets = _decode_entities(text)
        if words := _split_decoded(decoded):
            return [Word(offsets[start], offsets[end], form) for start, end, form in words]
    return _split_decoded(text)


def _split_decoded(text: str) -> list[Word]:
    matches = list(_WORD.finditer(text))
    words: list[Word] = []
    previous = ""
    for match in [match for match in matches if match.lastgroup != "link"] or matches:
        form = match.group()
        if not form.isalnum():
            form = form.translate(_ASCII_QUOTES).replace(" ", "")
        is_attached = (
            match.lastgroup == "clitic" or form in _NO_SPACE_BEFORE or previous in _NO_SPACE_AFTER
        )
        words.append(Word(match.start(), match.end(), form if is_attached else " " + form))
        previous = form
    return words


def _decode_entities(text: str) -> tuple[str, list[int]]:
    """The decoded text, and the offset in `text` of each of its characters and of its end."""
    parts: list[str] = []
    offsets: list[int] = []
    position = 0
    for match in _HTML_ENTITY.finditer(text):
        character = html.unescape(f"&{match[1]};")
        if len(character) == 1:
            parts += [text[position : match.start()], character]
            offsets += range(position, match.start() + 1)
            position = match.end()
    return "".join([*parts, text[position:]]), [*offsets, *range(position, len(text) + 1)]


class WordTokenizer:
    """An encoder's tokenizer, applied to one word at a time so that results can be cached."""

    def __init__(self, backbone: str) -> None:
        path = get_hub_file(backbone, "tokenizer.json")
        self._tokenizer = Tokenizer.from_file(str(path))
        self._tokenizer.no_padding()
        self.bos_token_id, self.eos_token_id = self._tokenizer.encode("").ids
        self.encode_word = lru_cache(maxsize=100_000)(self._encode_word)

    def _encode_word(self, form: str) -> tuple[int, ...]:
        # JSON can hold a lone surrogate, which the tokenizer rejects.
        valid_text = form[:200].encode(errors="replace").decode()
        input_ids = self._tokenizer.encode(valid_text, add_special_tokens=False).ids
        return tuple(input_ids[:MAX_TOKENS_PER_WORD]) or (self.eos_token_id,)


@cache
def load_tokenizer(backbone: str) -> WordTokenizer:
    return WordTokenizer(backbone)
