"""Builders of predicted posts and of finished analyses."""

import random
from datetime import date, timedelta

from aspectlens.annotations.schema import Aspect, ImplicitAspect, Opinion, Post
from aspectlens.services.collection.analysis import JobStatus
from aspectlens.services.collection.job import Job
from aspectlens.services.collection.query import Query

HOTEL_CATEGORIES = ["internet: wifi", "food: breakfast", "sleep: bed", "people: staff"]
MARKUP = '=1+1 <img src=x onerror="window.injected=1"></script> {{x}}'


def locate(text, phrase):
    start = text.index(phrase)
    return {"start": start, "end": start + len(phrase)}


def make_aspect(text, term, polarity, opinion=None, aspect_type="term", confidence=0.9, **fields):
    opinions = [Opinion(**locate(text, opinion), polarity=polarity)] if opinion else []
    return Aspect(
        **locate(text, term),
        polarity=polarity,
        opinions=opinions,
        aspect_type=aspect_type,
        confidence=confidence,
        **fields,
    )


def make_post(text, *aspects, implicit=None, **fields):
    """Each of `aspects` is a tuple of `make_aspect`'s arguments. `implicit` is negative."""
    spans = [ImplicitAspect(**locate(text, implicit), polarity="negative")] if implicit else []
    return Post(
        text=text,
        aspects=[make_aspect(text, *arguments) for arguments in aspects],
        implicit_aspects=spans,
        **{"model": "lens", **fields},
    )


def make_hotel_posts(count=600):
    """Wifi is criticised more at the hotel named MARKUP, and breakfast from April on."""
    generator, posts = random.Random(0), []
    for index in range(count):
        hotel = generator.choice([MARKUP, "Bay", "Park"])
        day = date(2024, 1, 1) + timedelta(generator.randrange(182))
        term = generator.choice(["wifi", "breakfast", "bed", "staff"])
        is_worse = hotel == MARKUP if term == "wifi" else term == "breakfast" and day.month >= 4
        is_negative = generator.random() < (0.95 if is_worse else 0.15)
        polarity, opinion = ("negative", "awful") if is_negative else ("positive", "great")
        text = f"The {term} was {opinion} on our stay {MARKUP if hotel == MARKUP else ''}"
        columns = {"hotel": hotel, "day": str(day), "stars": 1 if is_negative else 5}
        posts.append(make_post(text, (term, polarity, opinion), id=str(index), **columns))
    return posts


def store_analysis(directory, posts, **fields):
    job, status = Job(directory), JobStatus(name="posts.csv", model="lens", state="done", **fields)
    chunks = job.store_predictions(posts, status.date_column)
    status.done_count = status.total_count = sum(map(len, chunks))
    job.save_status(status)
    return job


def summarize(job, **query):
    return job.summarize(job.build_scope(Query(**query)))


def get_counts(summary, key, table_index=0):
    rows = summary.sections[key].tables[table_index].rows
    return {row.label: [share.count for share in row.shares] for row in rows}
