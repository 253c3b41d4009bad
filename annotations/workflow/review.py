"""Finding posts to review."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Select, exists, func, select, true

from aspectlens.annotations.annotation import Annotation
from aspectlens.annotations.db.adjudication import (
    STATES,
    get_category_key,
    get_latest_answers,
    resolve_label,
)
from aspectlens.annotations.db.posts import MAX_ID, read_histories
from aspectlens.annotations.db.projects import read_project
from aspectlens.annotations.db.search import iter_search_conditions
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.suggestions import read_suggestions
from aspectlens.annotations.db.tables import is_visible, post_categories, posts, responses, users
from aspectlens.annotations.duplicates import is_blind
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.project import MAX_CATEGORIES, Project
from aspectlens.annotations.schema import POLARITIES, Split

MAX_PAGE_SIZE = 500
MIN_ERROR_CONFIDENCE = 0.75


@dataclass(frozen=True)
class PostSummary:
    post_id: int
    source_id: str
    text: str
    picture: str | None
    split: Split
    state: str
    flagged: bool
    annotation: Annotation | None  # The current label, restricted to the labelled fields.
    annotators: list[str]


@dataclass(frozen=True)
class LikelyError:
    post: PostSummary
    suggested: Annotation
    confidence: float


def find_posts(
    store: Store,
    project: str,
    state: str | None = None,
    annotator: str | None = None,
    polarity: str | None = None,
    flagged: bool = False,
    text: str = "",
    after: int = 0,
    limit: int = 50,
    category: str | None = None,
) -> list[PostSummary]:
    """A page of posts with ids above `after`, in row order. `text` is a substring or a whole id.

    Posts in the state "copy" are listed only for a `text` or when `state` asks for them.
    """
    for value, choices in ((state, STATES), (polarity, POLARITIES)):
        if value and value not in choices:
            raise UserError(f"{value!r} is not a filter. Choose from {', '.join(choices)}.")
    text = text.replace("\0", "").strip()
    after, limit = max(0, min(after, MAX_ID)), max(0, min(limit, MAX_PAGE_SIZE))
    with store.read_transaction() as db:
        settings = read_project(db, project)
        query, key = _select_candidates(settings.id, annotator, category)
        if state:
            query = query.where(posts.c.state == state)
        elif not text:
            query = query.where(posts.c.state != "copy")
        if flagged:
            query = query.where(posts.c.flagged == true())
        query = query.where(key > after).order_by(key).limit(limit)
        queries = [query]
        if polarity:
            masks = [mask for mask in range(8) if mask >> POLARITIES.index(polarity) & 1]
            # One index scan for each combination of polarities, unless the text selects the rows.
            groups = [masks] if text else [[mask] for mask in masks]
            queries = [query.where(posts.c.polarities.in_(group)) for group in groups]
        rows: dict[int, Row[Any]] = {}
        if text:
            for condition in iter_search_conditions(db, text, key, after):
                rows |= {row.id: row for row in db.execute(queries[0].where(condition))}
                if len(rows) >= limit:
                    break
            queries = [
                queries[0].where(posts.c.project_id == settings.id, posts.c.source_id == text)
            ]
        rows |= {row.id: row for query in queries for row in db.execute(query)}
        return _build_summaries(db, settings, [rows[post_id] for post_id in sorted(rows)[:limit]])


def list_annotators(store: Store, project: str) -> list[str]:
    """Everyone with a response in `project`, including removed users and the local user."""
    with store.read_transaction() as db:
        in_project = responses.c.project_id == read_project(db, project).id
        response_id = select(responses.c.id).where(in_project, responses.c.user_id == users.c.id)
        query = select(users.c.name).where(response_id.limit(1).scalar_subquery().is_not(None))
        return list(db.scalars(query.order_by(users.c.folded_name)))


def list_categories(store: Store, project: str) -> list[str]:
    """The project's categories, then any others that its labels have."""
    with store.read_transaction() as db:
        settings = read_project(db, project)
        names = dict.fromkeys(category.name for category in settings.categories)
        column = post_categories.c.category
        query = select(func.min(column)).where(post_categories.c.project_id == settings.id)
        name = ""  # One index seek for each category, where DISTINCT would scan every row.
        while len(names) < 2 * MAX_CATEGORIES:
            if not (name := db.execute(query.where(column > name)).scalar_one()):
                break
            names[name] = None
        return list(names)


def find_likely_errors(store: Store, project: str, limit: int = 50) -> list[LikelyError]:
    """Unreviewed labels whose polarity the model contradicts, in descending confidence.

    Blind posts are omitted: correcting only the labels that the model contradicts biases its score.
    """
    with store.read_transaction() as db:
        settings = read_project(db, project)
        query = (
            select(posts)
            .where(posts.c.project_id == settings.id, posts.c.doubt >= MIN_ERROR_CONFIDENCE)
            .order_by(posts.c.doubt.desc())
        )
        rows: list[Row[Any]] = []
        with db.execute(query.execution_options(yield_per=200)) as candidates:
            for row in candidates:
                if len(rows) >= min(limit, MAX_PAGE_SIZE):
                    break
                if not is_blind(row.split, row.family, settings.blind_share):
                    rows.append(row)
        suggested = read_suggestions(db, settings, [row.suggestion_id for row in rows])
        return [
            LikelyError(summary, suggested[row.suggestion_id].annotation, row.doubt)
            for row, summary in zip(rows, _build_summaries(db, settings, rows), strict=True)
        ]


def _select_candidates(
    project_id: int, annotator: str | None, category: str | None
) -> tuple[Select[Any], Any]:
    """A query that starts from the narrowest index, and that index's post id column."""
    query = select(posts).where(is_visible(posts))
    if annotator:
        user_id = select(users.c.id).where(users.c.name == annotator).scalar_subquery()
        other = responses.alias()
        first_response_id = select(func.min(other.c.id)).where(
            other.c.post_id == responses.c.post_id, other.c.user_id == responses.c.user_id
        )
        query = query.join(responses).where(
            responses.c.project_id == project_id,
            responses.c.user_id == user_id,
            responses.c.id == first_response_id.scalar_subquery(),
        )
    if category:
        has_category = (post_categories.c.project_id == project_id) & (
            post_categories.c.category == get_category_key(category)
        )
        if not annotator:
            return query.join(post_categories).where(has_category), post_categories.c.post_id
        query = query.where(exists().where(post_categories.c.post_id == posts.c.id, has_category))
    if annotator:
        return query, responses.c.post_id
    return query.where(posts.c.project_id == project_id), posts.c.id


def _build_summaries(
    db: Connection, project: Project, rows: Sequence[Row[Any]]
) -> list[PostSummary]:
    histories = read_histories(db, [row.id for row in rows])
    fields = project.labelled_fields
    summaries = []
    for row in rows:
        label = None if row.state == "copy" else resolve_label(row.state, row.label, row.imported)
        answers = get_latest_answers(histories[row.id])
        summaries.append(
            PostSummary(
                post_id=row.id,
                source_id=row.source_id,
                text=row.text,
                picture=row.picture,
                split=row.split,
                state=row.state,
                flagged=row.flagged,
                annotation=label and label.restrict(fields),
                annotators=[answer.user for answer in answers.values()],
            )
        )
    return summaries
