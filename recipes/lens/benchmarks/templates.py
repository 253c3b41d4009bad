"""Plain sentences from templates, labelled by construction: negation, contrast, no aspect."""

import random
import re
from collections.abc import Sequence

from aspectlens.annotations.schema import POLARITIES, Aspect, Polarity, Post

Slot = tuple[str, Polarity | None]

_GOOD = "great, lovely, excellent, amazing, superb, perfect, fantastic, brilliant, good, beautiful"
_BAD = "awful, terrible, bad, horrible, disappointing, dreadful, useless, poor, a disaster, a mess"
_QUALITIES = {"good": _GOOD.split(", "), "bad": _BAD.split(", ")}

# X is the aspect, with its article.
_CLAUSES: dict[Polarity, list[str]] = {
    "positive": [
        *["X was {good}", "X is {good}", "X looks {good} today", "X is really {good}"] * 2,
        "I love X", "loved X", "so happy with X", "X never disappoints", "X was not bad at all",
        "X wasn't {bad}", "can't fault X", "we really enjoyed X", "X made my day",
        "X could not have been better", "no complaints about X", "I am impressed by X",
    ],
    "negative": [
        *["X was {bad}", "X is {bad}", "X looks {bad} today", "X is just {bad}"] * 2,
        "I hate X", "X was not {good}", "X isn't {good} at all", "I did not like X",
        "I don't love X", "X let us down", "so sick of X", "X ruined the evening",
        "I am not impressed by X", "X was far from {good}", "never been happy with X",
    ],
    "neutral": [
        "here is X", "we saw X on Monday", "a photo of X", "they asked about X", "this is X",
        "X is on the left", "I read something about X", "X comes next", "more on X later",
        "does anyone know about X", "took a look at X this morning",
    ],
}  # fmt: skip
_PHRASES = {"positive": "{good} X", "negative": "{bad} X"}
_PREFIXES = [
    "",
    "",
    "",
    "",
    "Honestly, ",
    "Well, ",
    "Wow, ",
    "Update: ",
    "Back home now. ",
    "Ok so ",
]
_SUFFIXES = ["", "", ".", ".", "!", "...", " #weekend", " lol", " again", " tonight."]
_SMALL_TALK = [
    "ok", "well then", "good morning", "thanks so much", "see you", "I am so tired", "what a day",
    "not sure", "we will see", "it is what it is", "that was fun", "can't wait", "on my way",
    "I feel awful", "so happy", "let me think about it", "hello", "never mind", "yes", "no way",
    "nothing much happened", "I woke up early", "we left at noon", "it might rain", "haha",
]  # fmt: skip
_SMALL_TALK_SUFFIXES = [
    "",
    "",
    " today",
    " tomorrow",
    " right now",
    ", everyone",
    " again",
    " I guess",
]


def generate_sentence(slots: Sequence[Slot], rng: random.Random) -> Post:
    """A clause for each (term, polarity). A slot without a polarity gets any clause, unlabelled."""
    text, aspects = rng.choice(_PREFIXES), []
    for index, (term, polarity) in enumerate(slots):
        if index:
            has_same_polarity = polarity == slots[index - 1][1]
            text += rng.choice(
                [", ", ". ", *([" and "] * 2 if has_same_polarity else [" but ", ", but "])]
            )
        clause_polarity = polarity or rng.choice(POLARITIES)
        clause = rng.choice(_CLAUSES[clause_polarity])
        article = "" if term[0].isupper() or term in ("he", "she") else None
        if article is None and clause_polarity in _PHRASES and rng.random() < 0.15:
            clause, article = _PHRASES[clause_polarity], ""
        before, after = clause.format(**{k: rng.choice(v) for k, v in _QUALITIES.items()}).split(
            "X"
        )
        text += before + (rng.choice(["the ", "the ", "my ", "this "]) if article is None else "")
        aspects.append(Aspect(start=len(text), end=len(text) + len(term), polarity=polarity))
        text += term + after
    if rng.random() < 0.8:
        text = re.sub(r"(^|\. )[a-z]", lambda match: match.group().upper(), text)
    return Post(text=text + rng.choice(_SUFFIXES), aspects=aspects)


def generate_opinions(terms: Sequence[Sequence[str]], count: int, rng: random.Random) -> list[Post]:
    """Sentences of one to three aspects, each from one of the lists of `terms`."""
    posts = []
    for _ in range(count):
        sampled = rng.sample(rng.choice(terms), rng.choice([1, 2, 2, 2, 3]))
        polarities = rng.choices(POLARITIES, weights=(2, 1, 2), k=len(sampled))
        posts.append(generate_sentence(list(zip(sampled, polarities, strict=True)), rng))
    return posts


def generate_small_talk(count: int, rng: random.Random) -> list[Post]:
    texts = (
        rng.choice(_SMALL_TALK) + rng.choice(_SMALL_TALK_SUFFIXES) + rng.choice(_SUFFIXES[:6])
        for _ in range(count)
    )
    return [Post(text=rng.choice([text, text.capitalize()]), aspects=[]) for text in texts]
