"""Zero-shot categories and overall polarity, against people's labels."""

import csv
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from aspectlens.annotations.formats import read_posts
from aspectlens.annotations.schema import Post
from aspectlens.services.categories.assignment import assign_categories
from aspectlens.services.categories.definitions import load_categories
from aspectlens.services.categories.findings import list_findings
from aspectlens.services.collection.analysis import Analysis, JobStatus
from aspectlens.services.collection.content import Share
from aspectlens.services.collection.query import Query, Selection
from aspectlens.services.inference.predictor import predict
from benchmarks.collection.review_topics import REVIEW_TOPICS

AIRLINE_CATEGORIES = Path(__file__).parent / "airline_categories.txt"
UNSEEN_AIRLINE = "Delta"  # Lens was trained on no tweet of it outside social_posts.
MEMD_DOMAINS = ("Books", "Clothing", "Hotel", "Laptop", "Restaurant")

DataArgument = Annotated[
    Path, typer.Argument(help="Holds customer_tweets, social_posts, memd and oats.")
]
SampleOption = Annotated[int | None, typer.Option("--sample", help="Posts to draw; default all.")]
Split = Literal["dev", "test"]


def load_airline_posts(data: Path, split: Split) -> list[Post]:
    """Dev is the tweets that social_posts has, and test is the others. The order is shuffled."""
    labelled_ids = {
        post.id
        for name in ("train", "dev")
        for post in read_posts(data / "social_posts" / f"{name}.jsonl")
    }
    with (data / "customer_tweets" / "airlines.csv").open(encoding="utf-8", newline="") as file:
        posts = [
            Post.model_validate({"id": row.pop("tweet_id")} | row)
            for row in csv.DictReader(file)
            if (f"airlines:{row['tweet_id']}" in labelled_ids) == (split == "dev")
        ]
    random.Random(0).shuffle(posts)
    return posts


@contextmanager
def build_analysis(predictions: Iterable[Post]) -> Iterator[Analysis]:
    with TemporaryDirectory() as directory:
        analysis = Analysis(Path(directory))
        analysis.save_status(JobStatus(name="", model="", date_column="tweet_created"))
        for _ in analysis.store_predictions(predictions, "tweet_created"):
            pass
        yield analysis


def score_airline_categories(
    data: DataArgument,
    split: Split = "test",
    sample_size: SampleOption = None,
    model: str = "lens",
    categories: Path = AIRLINE_CATEGORIES,
) -> None:
    """How often a unanimous, specific `negativereason` is among a tweet's negative categories."""
    posts = [
        post
        for post in load_airline_posts(data, split)
        if (columns := post.get_columns())["negativereason"] not in ("", "Can't Tell")
        and columns["negativereason_confidence"] == "1.0"
    ][:sample_size]
    counts: dict[str, Counter[str]] = {"all": Counter(), UNSEEN_AIRLINE: Counter()}
    predictions = predict(posts, model, wait_for_export=True)
    for post in assign_categories(predictions, load_categories(categories)):
        columns = post.get_columns()
        negative = [finding for finding in list_findings(post) if finding.polarity == "negative"]
        names = {finding.category for finding in negative} - {None}
        for group in counts.keys() & {"all", columns["airline"]}:
            counts[group].update(
                {
                    "tweets": 1,
                    "reason found": columns["negativereason"] in names,
                    "at most two categories": len(names) <= 2,
                    "no negative finding": not negative,
                }
            )
    for group, counter in counts.items():
        total = counter.pop("tweets", 0)
        figures = ", ".join(f"{name} {count / total:.1%}" for name, count in counter.items())
        print(f"{group} ({total} tweets): {figures}")


def score_airline_ranking(
    data: DataArgument, split: Split = "test", sample_size: SampleOption = None, model: str = "lens"
) -> None:
    """Airlines' negative shares against people's labels, and findings for shuffled columns."""
    posts = load_airline_posts(data, split)[:sample_size]
    generator, airlines = random.Random(0), [post.get_columns()["airline"] for post in posts]
    shuffled = {f"shuffled {n}": generator.sample(airlines, len(posts)) for n in range(100)}
    posts = [
        post.model_copy(update={name: values[index] for name, values in shuffled.items()})
        for index, post in enumerate(posts)
    ]
    with build_analysis(predict(posts, model, wait_for_export=True)) as analysis:
        scope = analysis.build_scope(Query(by="airline", rating_column="airline_sentiment"))
        sections = analysis.summarize(scope).sections
        is_negative = scope.dataset.get_column("airline_sentiment").match_labels(["negative"])
        human_shares = []
        for row in sections["comparison"].tables[0].rows:  # By descending predicted share.
            count = is_negative[scope.select_posts(row.selection)].sum()
            human = Share.from_counts(count, row.post_count, Selection())
            human_shares.append(human)
            print(
                f"{row.label} ({row.post_count}): predicted {row.shares[0].text}, "
                f"people {human.text} ({human.interval_text})"
            )
        inverted = [pair for pair in combinations(human_shares, 2) if pair[0].ratio < pair[1].ratio]
        clear_count = sum(first.high < second.low for first, second in inverted)
        print(f"Inverted pairs: {len(inverted)}; with intervals apart: {clear_count}")
        print(sections["agreement"].statements[0].text)
        summaries = (analysis.summarize(analysis.build_scope(Query(by=name))) for name in shuffled)
        false_count = sum(
            bool(item.sections["comparison"].statements[0].selection) for item in summaries
        )
        print(f"Shuffled columns with a finding: {false_count} of {len(shuffled)}")


def score_review_categories(
    data: DataArgument, split: Split = "test", sample_size: SampleOption = None
) -> None:
    """Accuracy on people's spans, from the label names alone, and from described topics."""
    paths = {
        f"MEMD {name}": data / "memd" / name / f"{split.title()}.json" for name in MEMD_DOMAINS
    }
    paths["OATS food"] = data / "oats" / "amazon_ff" / f"{split}.txt"
    paths["OATS hotels (dev)"] = data / "oats" / "hotels" / "dev.txt"  # It has no test file.
    for name, path in paths.items():
        posts = list(read_posts(path, keep_invalid=True))
        random.Random(0).shuffle(posts)
        labels = sorted(set(filter(None, _list_labels(posts))))
        posts = posts[:sample_size]
        predicted = _list_labels(assign_categories(posts, load_categories(labels)))
        pairs = [pair for pair in zip(_list_labels(posts), predicted, strict=True) if pair[0]]
        topics = REVIEW_TOPICS[name]
        predicted = _list_labels(assign_categories(posts, load_categories(list(topics.values()))))
        gold = [_get_topic(label, topics) for label in _list_labels(posts)]
        topic_pairs = [pair for pair in zip(gold, predicted, strict=True) if pair[0]]
        print(
            f"{name}: {len(labels)} label names {_format_accuracy(pairs)}; "
            f"{len(topics)} described topics {_format_accuracy(topic_pairs)}"
        )


def _list_labels(posts: Iterable[Post]) -> list[str]:
    return [finding.category or "" for post in posts for finding in list_findings(post)]


def _get_topic(label: str, topics: dict[str, str]) -> str:
    lines = (line for pattern, line in topics.items() if re.search(pattern, label.lower()))
    return next(lines, "").partition(":")[0]


def _format_accuracy(pairs: Sequence[tuple[str, str]]) -> str:
    accuracy = sum(gold == predicted for gold, predicted in pairs) / len(pairs)
    majority = max(Counter(gold for gold, _ in pairs).values()) / len(pairs)
    return f"{accuracy:.1%} of {len(pairs)} (largest class {majority:.1%})"
