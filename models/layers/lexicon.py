"""Fifteen sentiment categories of words, from the packages vaderSentiment and empath. No torch."""

from functools import cache
from importlib.resources import files

from vaderSentiment.vaderSentiment import BOOSTER_DICT, NEGATE, SentimentIntensityAnalyzer

STRONG_RATING = 2  # On VADER's scale of -4 to 4.
EMOTIONS = (
    "anger",
    "anticipation",
    "disgust",
    "fear",
    "joy",
    "sadness",
    "surprise",
    "trust",
    "hate",
)


@cache
def load_categories() -> dict[str, frozenset[str]]:
    """Each category's words, in lower case."""
    ratings = SentimentIntensityAnalyzer().lexicon.items()
    words = {
        "strong positive": [word for word, rating in ratings if rating >= STRONG_RATING],
        "mild positive": [word for word, rating in ratings if 0 < rating < STRONG_RATING],
        "mild negative": [word for word, rating in ratings if -STRONG_RATING < rating < 0],
        "strong negative": [word for word, rating in ratings if rating <= -STRONG_RATING],
        "negator": [*NEGATE, "no", "'t"],
        "intensifier": [word for word, boost in BOOSTER_DICT.items() if boost > 0],
    }
    listing = files("empath") / "data" / "categories.tsv"
    rows = (line.split("\t") for line in listing.read_text(encoding="utf-8").splitlines())
    topics = {name: topic_words for name, *topic_words in rows}
    words |= {name: topics[name] for name in EMOTIONS}
    return {name: frozenset(members) for name, members in words.items()}
