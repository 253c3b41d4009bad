"""Model-written, model-labelled posts, from the inline markup of the files NAME_posts.txt.

`[text|T+]` is an aspect, with its type (E or T) and polarity (+, - or 0). `{text|-1,2}` is an
opinion of the first and second aspects. `<text|->` is an implicit aspect.
"""

import re
from pathlib import Path
from typing import Any, Literal

from aspectlens.annotations.schema import Post

_MARKUP = re.compile(
    r"\[(?P<aspect>[^\[\]|]+)\|(?P<aspect_label>[ET][-+0])\]"
    r"|\{(?P<opinion>[^{}|]+)\|(?P<opinion_label>[-+0][\d,]+)\}"
    r"|<(?P<implicit>[^<>|]+)\|(?P<implicit_label>[-+0])>"
)
_POLARITIES = {"+": "positive", "-": "negative", "0": "neutral"}
_TYPES = {"E": "entity", "T": "term"}


def load_written_posts(name: Literal["everyday", "support"]) -> list[Post]:
    lines = Path(__file__).with_name(f"{name}_posts.txt").read_text(encoding="utf-8").splitlines()
    return [parse_markup(line) for line in lines]


def parse_markup(line: str) -> Post:
    text, position = "", 0
    spans: dict[str, list[tuple[dict[str, Any], str]]] = {
        kind: [] for kind in ("aspect", "opinion", "implicit")
    }
    for match in _MARKUP.finditer(line):
        kind = next(kind for kind in spans if match[kind])
        text += line[position : match.start()]
        offsets = {"start": len(text), "end": len(text) + len(match[kind])}
        spans[kind].append((offsets, match[f"{kind}_label"]))
        text, position = text + match[kind], match.end()
    aspects: list[dict[str, Any]] = [
        span | {"aspect_type": _TYPES[label[0]], "polarity": _POLARITIES[label[1]], "opinions": []}
        for span, label in spans["aspect"]
    ]
    for span, label in spans["opinion"]:
        for number in label[1:].split(","):
            aspects[int(number) - 1]["opinions"].append(span | {"polarity": _POLARITIES[label[0]]})
    implicit = [span | {"polarity": _POLARITIES[label]} for span, label in spans["implicit"]]
    return Post.model_validate(
        {"text": text + line[position:], "aspects": aspects, "implicit_aspects": implicit}
    )
