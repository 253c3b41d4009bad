"""A project's progress, its label distribution, and annotators' throughput."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median

from sqlalchemy import select

from aspectlens.annotations.db.adjudication import (
    ANSWER_KINDS,
    HAS_FINAL_LABEL,
    STATES,
    resolve_label,
)
from aspectlens.annotations.db.projects import read_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import is_visible, posts, responses, state_counts, users
from aspectlens.annotations.schema import POLARITIES

MAX_SECONDS_PER_SAVE = 300  # Longer times are capped, because the annotator was probably idle.


@dataclass(frozen=True)
class Throughput:
    annotator: str
    posts: int
    median_seconds: float
    posts_per_hour: float
    by_day: dict[str, int]  # Posts first answered on each UTC date.


def get_state_counts(store: Store, project: str) -> dict[str, int]:
    """The number of posts in each of `STATES`. Every post is in exactly one."""
    with store.read_transaction() as db:
        query = select(state_counts).where(
            state_counts.c.project_id == read_project(db, project).id
        )
        counts = {row.state: row.posts for row in db.execute(query)}
    return {state: counts[state] for state in STATES}


def count_polarities(store: Store, project: str) -> dict[str, int]:
    """The number of aspects of each polarity in the final labels. A shared label counts once."""
    with store.read_transaction() as db:
        rows = db.execute(
            select(*posts.c["state", "label", "imported"])
            .where(posts.c.project_id == read_project(db, project).id, is_visible(posts))
            .where(posts.c.polarities > 0, HAS_FINAL_LABEL)
        )
        labels = filter(None, (resolve_label(*row) for row in rows))
        counts = Counter(aspect.polarity for label in labels for aspect in label.aspects)
    return {polarity: counts[polarity] for polarity in POLARITIES}


def compute_throughput(store: Store, project: str) -> list[Throughput]:
    """Each annotator's throughput, most posts first. Later edits add to a post's time."""
    durations: dict[str, dict[int, float]] = defaultdict(dict)
    days: dict[str, Counter[str]] = defaultdict(Counter)
    with store.read_transaction() as db:
        for name, post_id, seconds, created_at in db.execute(
            select(users.c.name, *responses.c["post_id", "seconds", "created_at"])
            .join_from(responses, users)
            .where(responses.c.project_id == read_project(db, project).id)
            .where(responses.c.kind.in_(ANSWER_KINDS))
            .order_by(responses.c.id)
        ):
            by_post = durations[name]
            if post_id not in by_post:
                days[name][datetime.fromtimestamp(created_at, UTC).date().isoformat()] += 1
            by_post[post_id] = by_post.get(post_id, 0) + min(seconds, MAX_SECONDS_PER_SAVE)
    results = []
    for name, by_post in durations.items():
        total_seconds = sum(by_post.values())
        per_hour = len(by_post) * 3600 / total_seconds if total_seconds else 0
        median_seconds = median(by_post.values())
        results.append(Throughput(name, len(by_post), median_seconds, per_hour, dict(days[name])))
    return sorted(results, key=lambda result: -result.posts)
