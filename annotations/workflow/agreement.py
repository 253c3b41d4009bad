"""Agreement among annotators, and between annotators and the model. Scores are percentages."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby
from typing import Any, Literal

from sqlalchemy import select

from aspectlens.annotations.annotation import (
    LABEL_FIELDS,
    Annotation,
    LabelField,
    get_span_key,
    match_spans,
)
from aspectlens.annotations.db.adjudication import get_latest_answers
from aspectlens.annotations.db.projects import get_project, read_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import posts, responses, suggestions, users

CHANGES = ("kept", "polarity changed", "edges moved", "removed", "added")
_SPAN_FIELDS = ("opinions", "implicit_aspects")  # Their values are sets of spans.


@dataclass(frozen=True)
class PairAgreement:
    first: str
    second: str
    posts: int
    span_f1: float
    pair_f1: float


@dataclass(frozen=True)
class FieldAgreement:
    """Over the posts, and for a field of an aspect the spans, on which two answers label it."""

    field: LabelField
    posts: int
    score: float | None
    measure: Literal["F1", "accuracy"]


@dataclass(frozen=True)
class Agreement:
    """Over the posts with two or more answers. A score is None without the data for it."""

    posts: int
    span_f1: float | None
    pair_f1: float | None  # Span and polarity together.
    alpha: float | None  # Krippendorff's, on the polarity of spans that two or more marked.
    pairs: list[PairAgreement]
    fields: list[FieldAgreement]  # One for each of the project's labelled fields.


@dataclass(frozen=True)
class Anchoring:
    """Pair F1 between answers and suggestions, when they were shown and when they were not."""

    shown_f1: float | None
    shown_posts: int
    blind_f1: float | None
    blind_posts: int


@dataclass
class _SetOverlap:
    """Micro-averaged F1 over pairs of sets. For sets of one value each, it equals accuracy."""

    item_count: int = 0
    match_count: int = 0

    def add(self, first: set[Any], second: set[Any]) -> None:
        self.item_count += len(first) + len(second)
        self.match_count += len(first & second)

    @property
    def f1(self) -> float | None:
        return 200 * self.match_count / self.item_count if self.item_count else None


@dataclass
class _AspectOverlap:
    post_count: int = 0
    spans: _SetOverlap = field(default_factory=_SetOverlap)
    pairs: _SetOverlap = field(default_factory=_SetOverlap)

    def add(self, first: Annotation, second: Annotation) -> None:
        self.post_count += 1
        self.spans.add(first.span_keys, second.span_keys)
        self.pairs.add(first.pair_keys, second.pair_keys)


class _FieldOverlap(_SetOverlap):
    def __init__(self, name: LabelField) -> None:
        super().__init__()
        self.name, self.post_count = name, 0

    def add_post(self, annotations: Sequence[Annotation]) -> None:
        values = [
            pair
            for first, second in combinations(annotations, 2)
            for pair in first.pair_field_values(second, self.name)
        ]
        self.post_count += bool(values)
        for pair in values:
            self.add(*(value if self.name in _SPAN_FIELDS else {value} for value in pair))

    def build_result(self) -> FieldAgreement:
        is_span_field = self.name in _SPAN_FIELDS
        return FieldAgreement(
            self.name, self.post_count, self.f1, "F1" if is_span_field else "accuracy"
        )


def compute_agreement(store: Store, project: str) -> Agreement:
    """Agreement among annotators' answers. Decisions are not independent, and are omitted."""
    labelled_fields = get_project(store, project).labelled_fields
    by_field = [_FieldOverlap(name) for name in LABEL_FIELDS if name in labelled_fields]
    overall, post_count = _AspectOverlap(), 0
    by_pair: dict[tuple[str, str], _AspectOverlap] = defaultdict(_AspectOverlap)
    units: list[list[str]] = []
    for history in _iter_histories(store, project):
        answers = sorted(get_latest_answers(history).values(), key=lambda row: row.user)
        if len(answers) < 2:
            continue
        post_count += 1
        for first, second in combinations(answers, 2):
            overall.add(first.annotation, second.annotation)
            by_pair[first.user, second.user].add(first.annotation, second.annotation)
        for overlap in by_field:
            overlap.add_post([answer.annotation for answer in answers])
        votes = defaultdict(list)
        for answer in answers:
            for aspect in answer.annotation.aspects:
                if aspect.polarity:
                    votes[get_span_key(aspect)].append(aspect.polarity)
        units.extend(votes.values())
    return Agreement(
        posts=post_count,
        span_f1=overall.spans.f1,
        pair_f1=overall.pairs.f1,
        alpha=compute_nominal_alpha(units),
        pairs=[
            PairAgreement(*names, overlap.post_count, overlap.spans.f1, overlap.pairs.f1 or 0)
            for names, overlap in sorted(by_pair.items())
            if overlap.spans.f1 is not None
        ],
        fields=[overlap.build_result() for overlap in by_field],
    )


def compute_nominal_alpha(units: Iterable[Sequence[Hashable]]) -> float | None:
    """Krippendorff's alpha of the values given to each unit. None if all values are equal."""
    import krippendorff  # It imports numpy, which most commands do not need.
    import numpy

    counts = [Counter(unit) for unit in units if len(unit) > 1]
    values = list({value for unit in counts for value in unit})
    if len(values) < 2:
        return None
    table = numpy.array([[unit[value] for value in values] for unit in counts])
    return float(krippendorff.alpha(value_counts=table, level_of_measurement="nominal"))


def count_suggestion_changes(store: Store, project: str) -> dict[str, int]:
    """How annotators changed the suggested aspects: a count for each of `CHANGES`."""
    changes = dict.fromkeys(CHANGES, 0)
    for answer, suggested, was_shown in _iter_answers_with_suggestions(store, project):
        if not was_shown:
            continue
        matches = list(match_spans(suggested.aspects, answer.aspects))
        for before, after in matches:
            if get_span_key(before) != get_span_key(after):
                changes["edges moved"] += 1
            else:
                changes["kept" if before.polarity == after.polarity else "polarity changed"] += 1
        changes["removed"] += len(suggested.aspects) - len(matches)
        changes["added"] += len(answer.aspects) - len(matches)
    return changes


def compute_anchoring(store: Store, project: str) -> Anchoring:
    shown, blind = _AspectOverlap(), _AspectOverlap()
    for answer, suggested, was_shown in _iter_answers_with_suggestions(store, project):
        (shown if was_shown else blind).add(answer, suggested)
    return Anchoring(shown.pairs.f1, shown.post_count, blind.pairs.f1, blind.post_count)


def _iter_answers_with_suggestions(
    store: Store, project: str
) -> Iterator[tuple[Annotation, Annotation, bool]]:
    """Each current answer, the suggestion to compare it with, and whether that was shown."""
    for history in _iter_histories(store, project):
        for user_id, answer in get_latest_answers(history).items():
            # An edit starts from the user's own answer, but they have seen the suggestion before.
            shown = [row.shown for row in history if row.user_id == user_id and row.shown]
            if shown:
                yield answer.annotation, shown[0], True
            elif answer.withheld and not answer.has_imported_label:
                yield answer.annotation, answer.withheld, False


def _iter_histories(store: Store, project: str) -> Iterator[list[Any]]:
    shown, withheld = suggestions.alias("shown"), suggestions.alias("withheld")
    # The post's first suggestion is the one that was withheld from a blind annotator. A later one
    # may come from a model that was trained on their answer.
    first_suggestion = (
        select(withheld.c.annotation)
        .where(withheld.c.post_id == responses.c.post_id, withheld.c.ready)
        .order_by(withheld.c.id)
        .limit(1)
    )
    with store.read_transaction() as db:
        rows = db.execute(
            select(
                *responses.c["id", "post_id", "user_id", "kind", "revision", "annotation"],
                users.c.name.label("user"),
                posts.c.imported.is_not(None).label("has_imported_label"),
                shown.c.annotation.label("shown"),
                first_suggestion.scalar_subquery().label("withheld"),
            )
            .join_from(responses, users)
            .join(posts, posts.c.id == responses.c.post_id)
            .outerjoin(shown, shown.c.id == responses.c.suggestion_id)
            .where(responses.c.project_id == read_project(db, project).id)
            .where(responses.c.kind == "label")
            .order_by(responses.c.post_id, responses.c.id)
            .execution_options(yield_per=1000)
        )
        for _, history in groupby(rows, key=lambda row: row.post_id):
            yield list(history)
