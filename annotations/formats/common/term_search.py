"""Find the offsets of a term that a file gives only as text."""

import re
from collections import defaultdict
from collections.abc import Iterator

TOKEN = re.compile(r"\w+|\S")

Offsets = tuple[int, int]


class TermFinder:
    """An index of one text's tokens, so that a lookup does not scan the text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._offsets = [match.span() for match in TOKEN.finditer(text)]
        self._tokens = [text[start:end] for start, end in self._offsets]
        self._folded_tokens = [token.casefold() for token in self._tokens]
        self._indexes: dict[str, list[int]] = defaultdict(list)
        for index, token in enumerate(self._folded_tokens):
            self._indexes[token].append(index)

    def find_term(self, term: str) -> list[Offsets]:
        """Whole-word matches, in the term's own case if there are any. Spacing is ignored.

        Failing that, matches inside a word at a capital (#LoveLisbon) or in a script that is
        written without spaces.
        """
        tokens = TOKEN.findall(term)
        if not tokens:
            return []
        folded, length = [token.casefold() for token in tokens], len(tokens)
        rarest = min(range(length), key=lambda index: len(self._indexes.get(folded[index], ())))
        starts = [
            start
            for index in self._indexes.get(folded[rarest], ())
            if (start := index - rarest) >= 0
            and self._folded_tokens[start : start + length] == folded
        ]
        exact = [start for start in starts if self._tokens[start : start + length] == tokens]
        matches: list[Offsets] = []
        for start in exact or starts:
            if not matches or self._offsets[start][0] >= matches[-1][1]:
                matches.append((self._offsets[start][0], self._offsets[start + length - 1][1]))
        return matches or list(filter(self._is_word_part, self.iter_substrings(term)))

    def iter_substrings(self, term: str) -> Iterator[Offsets]:
        start = self.text.find(term) if term else -1
        while start >= 0:
            yield start, start + len(term)
            start = self.text.find(term, start + len(term))

    def _is_word_part(self, offsets: Offsets) -> bool:
        start, end = offsets
        starts_inside = start and re.match("[A-Za-z][^A-Z]", self.text[start - 1 : start + 1])
        return not starts_inside and not re.match("[a-z]", self.text[end : end + 1])
