"""The data sets of the general scheme: what is trained on, and what is held out."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path

from aspectlens.annotations.duplicates import compute_text_hash
from aspectlens.annotations.formats import read_posts
from aspectlens.annotations.schema import Domain, ImplicitAspect, Opinion, Post
from recipes import corpora
from recipes.edits import concatenate_posts
from recipes.lens.context import RecipeContext
from recipes.lens.general.written_posts import load_written_posts

SEEN_DOMAINS = ("beauty", "electronics", "fashion", "home")  # Of DMASTE.
UNSEEN_DOMAINS = ("book", "grocery")
MEMD_DOMAINS = ("Books", "Clothing", "Hotel", "Laptop", "Restaurant")
HELD_OUT_AIRLINE = "Delta"
HELD_OUT_INDUSTRIES = ("electronics", "services")
MAX_IMPLICIT_WORDS = 8

_PRONOUNS = re.compile(r"(?i)it|its|they|them|their|this|these|that|those|he|she|him|her|his")
_INTENSIFIERS = re.compile(
    r"(?i)(?:(?:very|really|so|super|extremely|absolutely|incredibly|truly|quite|highly) )+"
)


def prepare_datasets(context: RecipeContext) -> None:
    """Write every set that later stages read, without any duplicate of a dev or test post."""
    data = context.data
    evaluation_sets = {
        f"{split}-{name}": posts
        for split in ("dev", "test")
        for name, posts in load_evaluation_sets(data, split).items()
    }
    held_out = {compute_text_hash(p.text) for posts in evaluation_sets.values() for p in posts}
    held_out |= corpora.load_evaluation_keys(data)
    for name, posts in _load_training_sets(data).items():
        context.write_posts(name, (p for p in posts if compute_text_hash(p.text) not in held_out))
    for name, posts in evaluation_sets.items():
        context.write_posts(name, posts)
    (context.work / "datasets.done").touch()


def load_evaluation_sets(data: Path, split: str) -> dict[str, list[Post]]:
    """social_posts and the everyday posts have only a dev split."""
    sets = {
        "dmaste-seen": [p for name in SEEN_DOMAINS for p in _read_dmaste(data, name, split)],
        **{f"dmaste-{name}": _read_dmaste(data, name, split) for name in UNSEEN_DOMAINS},
        **{f"memd-{name.lower()}": _read_memd(data, name, split) for name in MEMD_DOMAINS},
        **{
            name: [post for post in posts if _choose_split(post) == split]
            for name, posts in _load_customer_tweets(data).items()
            if name not in ("train", "firms")
        },
    }
    if split == "dev":
        sets["social"] = _read(data / "social_posts" / "dev.jsonl")
        sets["everyday"] = load_written_posts("everyday")[::10]
    return sets


def _load_training_sets(data: Path) -> dict[str, list[Post]]:
    """`gold-*` sets are labelled, and `text-*` sets are for the teachers to label.

    `domain` tells the teachers whose convention a set follows: `posts` is the general scheme,
    `reviews` marks no neutral entities, and `news` marks only names.
    """
    dmaste = [post for name in SEEN_DOMAINS for post in _read_dmaste(data, name, "train")]
    memd = [post for name in MEMD_DOMAINS for post in _read_memd(data, name, "train")]
    twitter = corpora.load_training_posts(data, "twitter15", "twitter17")
    news = corpora.load_training_posts(data, "news-mt")
    for post in twitter:
        post.aspects = [a.model_copy(update={"aspect_type": "entity"}) for a in post.aspects or ()]
    oats = [_read(data / "oats" / name / "train.txt") for name in ("amazon_ff", "hotels")]
    oats = [_strip_labels(sentences) for sentences in oats]
    return {
        "gold-social": _set_domain(_read(data / "social_posts" / "train.jsonl"), "posts"),
        "gold-everyday": _set_domain(load_written_posts("everyday"), "posts"),
        "gold-support": _set_domain(load_written_posts("support"), "posts"),
        "gold-dmaste": _set_domain(map(_resolve_mixed_polarity, dmaste), "reviews"),
        "gold-memd": _set_domain(map(_convert_memd_post, memd), "reviews"),
        "gold-twitter": _set_domain(twitter, "news"),
        "gold-news": _set_domain(news, "news"),
        "text-customers": _load_customer_tweets(data)["train"],
        "text-firms": _load_customer_tweets(data)["firms"],
        "text-tweets": _strip_labels(
            corpora.load_mvsa(data, "train")
            + twitter
            + corpora.load_training_posts(data, "acl14")[::2]
        ),
        "text-sentences": _strip_labels(
            corpora.load_training_posts(data, "rest14", "lap14")
            + [sentence for sentences in oats for sentence in sentences[::2]]
            + news[::2]
        ),
        "text-reviews": [
            concatenate_posts(sentences[start : start + 3])
            for sentences in oats
            for start in range(0, len(sentences), 3)
        ],
    }


@cache
def _load_customer_tweets(data: Path) -> dict[str, list[Post]]:
    """Rows with their whole-post label as `is_complaint`. None of social_posts is held out.

    Half of the lost-luggage tweets are held out too, since one airline has few of them. `firms`
    repeats the few rows of `train` that address a firm other than an airline.
    """
    social_posts = [
        p for name in ("train", "dev") for p in _read(data / f"social_posts/{name}.jsonl")
    ]
    in_social = {compute_text_hash(post.text) for post in social_posts}
    sets = defaultdict[str, list[Post]](list)
    for name in ("airlines", "complaints"):
        with (data / "customer_tweets" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            label = row.get("airline_sentiment") or row["complaint"]
            is_complaint = label in ("negative", "1")
            held_out_names = _find_held_out_sets(row)
            if held_out_names and compute_text_hash(row["text"]) in in_social:
                continue
            # A neutral or a random tweet may be negative without complaining.
            is_random = row.get("industry", "").startswith("random")
            is_unknown = is_random or label == "neutral"
            record = {"text": row["text"], "is_complaint": None if is_unknown else is_complaint}
            train_names = ["train"] if is_random or name == "airlines" else ["train", "firms"]
            for set_name in held_out_names or train_names:
                sets[set_name].append(Post.model_validate(record))
    return dict(sets)


def _find_held_out_sets(row: dict[str, str]) -> list[str]:
    names = []
    if row.get("airline") == HELD_OUT_AIRLINE:
        names.append("airline")
    if row.get("industry") in HELD_OUT_INDUSTRIES:
        names.append("industries")
    if row.get("negativereason") == "Lost Luggage" and (names or _hash_text(row["text"])[1] % 2):
        names.append("luggage")
    return names


def _convert_memd_post(post: Post) -> Post:
    """MEMD's labels in the general scheme: no pronoun as an aspect, and no leading intensifier."""
    aspects, implicit_spans = [], list(post.implicit_aspects or ())
    for aspect in _resolve_mixed_polarity(post).aspects or ():
        opinions = aspect.opinions or []
        if _PRONOUNS.fullmatch(aspect.text):
            implicit_spans += [ImplicitAspect(**span.model_dump()) for span in opinions]
            if not opinions:
                implicit_spans.append(ImplicitAspect(start=0, end=len(post.text), text=post.text))
        else:
            opinions = [Opinion(**_trim_intensifiers(span)) for span in opinions]
            aspects.append(aspect.model_copy(update={"opinions": opinions, "category": None}))
    # A whole sentence stands for an evaluation whose words nobody marked.
    is_located = all(
        span.polarity and len(span.text.split()) <= MAX_IMPLICIT_WORDS for span in implicit_spans
    )
    implicit = [ImplicitAspect(**_trim_intensifiers(span)) for span in implicit_spans]
    return Post(text=post.text, aspects=aspects, implicit_aspects=implicit if is_located else None)


def _trim_intensifiers(span: Opinion | ImplicitAspect) -> dict:
    prefix = _INTENSIFIERS.match(span.text)
    start = span.start + (prefix.end() if prefix else 0)
    return {"start": start, "end": span.end, "polarity": span.polarity}


def _resolve_mixed_polarity(post: Post) -> Post:
    """An aspect with opinions of several polarities takes the majority's, and neutral on a tie."""
    post = post.model_copy(deep=True)
    for aspect in post.aspects or ():
        if not aspect.polarity and aspect.opinions:
            polarities = [opinion.polarity for opinion in aspect.opinions]
            margin = polarities.count("positive") - polarities.count("negative")
            aspect.polarity = "positive" if margin > 0 else "negative" if margin else "neutral"
    return post


def _read_dmaste(data: Path, domain: str, split: str) -> list[Post]:
    return _read(data / "dmaste" / domain / f"{split}.txt")


def _read_memd(data: Path, domain: str, split: str) -> list[Post]:
    return _read(data / "memd" / domain / f"{split.title()}.json")


def _read(path: Path) -> list[Post]:
    return [post.model_copy(update={"split": None}) for post in read_posts(path)]


def _set_domain(posts: Iterable[Post], domain: Domain) -> list[Post]:
    return [post.model_copy(update={"domain": domain}) for post in posts]


def _strip_labels(posts: Iterable[Post]) -> list[Post]:
    return [Post(text=post.text) for post in posts]


def _choose_split(post: Post) -> str:
    return "dev" if _hash_text(post.text)[0] % 3 == 0 else "test"


def _hash_text(text: str) -> bytes:
    return sha256(text.encode()).digest()
