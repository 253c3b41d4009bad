"""The final-label rule, and the columns that are derived from a post's responses."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, delete, insert, or_, select, update

from aspectlens.annotations.annotation import (
    IMAGE_FIELDS,
    LABEL_FIELDS,
    Annotation,
    LabelField,
    clear_fields,
    get_span_key,
)
from aspectlens.annotations.db.store import iter_chunks
from aspectlens.annotations.db.tables import (
    post_categories,
    posts,
    queue,
    responses,
    state_counts,
    suggestions,
)
from aspectlens.annotations.duplicates import compute_random_key
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import MAX_CATEGORY_LENGTH, POLARITIES, Aspect

STATES = (
    "unlabelled",
    "skipped",
    "partial",
    "labelled",
    "disputed",
    "reviewed",
    "imported",
    "copy",
)
ANSWER_KINDS = ("label", "decision")

# The states in which a post's label is exported, trained on or scored against.
_COMPLETE_STATES = ("labelled", "reviewed", "imported")
FINAL_STATES = {
    "train": (*_COMPLETE_STATES, "partial"),
    "dev": _COMPLETE_STATES,
    "test": _COMPLETE_STATES,
}
HAS_FINAL_LABEL = or_(
    *((posts.c.split == split) & posts.c.state.in_(names) for split, names in FINAL_STATES.items())
)

_POSTS: Select[Any] = (
    select(
        *posts.c["id", "project_id", "batch", "split", "family", "state", "label", "imported"],
        suggestions.c.annotation.label("suggested"),
        queue.c.answers.label("queued_answer_count"),
    )
    .outerjoin_from(posts, suggestions, suggestions.c.id == posts.c.suggestion_id)
    .outerjoin(queue, queue.c.post_id == posts.c.id)
    .where(posts.c.id.in_(bindparam("posts")), posts.c.state != "copy")
)
_RESPONSES = select(responses).where(responses.c.post_id.in_(bindparam("posts")))
_UPDATE_POST = update(posts).where(posts.c.id == bindparam("post"))
_ENQUEUE = insert(queue)
_UPDATE_QUEUE = update(queue).where(queue.c.post_id == bindparam("post"))
_DEQUEUE = delete(queue).where(queue.c.post_id == bindparam("post"))
_DELETE_CATEGORIES = delete(post_categories).where(post_categories.c.post_id == bindparam("post"))
_INSERT_CATEGORY = insert(post_categories)
# In the order of execution: categories are deleted before they are inserted.
_UPDATES = (_UPDATE_POST, _ENQUEUE, _UPDATE_QUEUE, _DEQUEUE, _DELETE_CATEGORIES, _INSERT_CATEGORY)
_INCREMENT_STATE_COUNT = (
    update(state_counts)
    .where(state_counts.c.project_id == bindparam("project"))
    .where(state_counts.c.state == bindparam("state_name"))
    .values(posts=state_counts.c.posts + bindparam("change"))
)


def resolve_label(
    state: str, label: Annotation | None, imported: Annotation | None
) -> Annotation | None:
    """A post's current label: people's `label`, else `imported`; None while it is disputed.

    The result is final only if `state` is in `FINAL_STATES` for the post's split.
    """
    return None if state == "disputed" else overlay_label(label, imported)


def overlay_label(label: Annotation | None, imported: Annotation | None) -> Annotation | None:
    """`label` with the fields and keys that only `imported` has, or whichever is not None."""
    return label.inherit_fields(imported) if label and imported else label or imported


def get_latest_answers(history: Iterable[Row[Any]]) -> dict[int, Row[Any]]:
    """Each user's current answer to one post, by user id. A skip withdraws nothing."""
    answers = (row for row in history if row.kind in ANSWER_KINDS)
    return {row.user_id: row for row in sorted(answers, key=lambda row: (row.revision, row.id))}


def get_decider_ids(history: Iterable[Row[Any]]) -> set[int]:
    """The users who have decided the post. Every later answer of theirs is a decision too."""
    return {row.user_id for row in history if row.kind == "decision"}


def get_decision(history: Sequence[Row[Any]]) -> Row[Any] | None:
    if not (decider_ids := get_decider_ids(history)):
        return None
    answers = get_latest_answers(history)
    return max((answers[user_id] for user_id in decider_ids), key=lambda row: row.id)


def update_post_states(db: Connection, project: Project, post_ids: Iterable[int]) -> dict[int, str]:
    """Recompute everything that derives from these posts' responses. Return their states."""
    states = {}
    fields = project.labelled_fields
    for chunk in iter_chunks(post_ids, 500):
        histories = defaultdict(list)
        for response in db.execute(_RESPONSES, {"posts": chunk}):
            histories[response.post_id].append(response)
        batches: dict[Any, list[dict[str, Any]]] = {statement: [] for statement in _UPDATES}
        changes: Counter[str] = Counter()
        for post in db.execute(_POSTS, {"posts": chunk}).all():
            required_count = project.annotators_per_post if post.imported is None else 0
            state = _plan_updates(post, histories[post.id], required_count, fields, batches)
            states[post.id] = state
            changes[post.state] -= 1
            changes[state] += 1
        for statement, rows in batches.items():
            if rows:
                db.execute(statement, rows)
        increment_state_counts(db, project.id, changes)
    return states


def increment_state_counts(db: Connection, project_id: int, changes: Mapping[str, int]) -> None:
    rows = [
        {"project": project_id, "state_name": state, "change": change}
        for state, change in changes.items()
        if change
    ]
    if rows:
        db.execute(_INCREMENT_STATE_COUNT, rows)


def compute_polarity_bits(label: Annotation | None) -> int:
    present = {span.polarity for span in label.targets} if label else set()
    return sum(1 << bit for bit, polarity in enumerate(POLARITIES) if polarity in present)


def build_queue_row(post: Mapping[str, Any]) -> dict[str, Any]:
    """A post's row in `queue`, before a model has ranked it."""
    random_key = compute_random_key(post["family"])
    return {
        "post_id": post["id"],
        "project_id": post["project_id"],
        "batch": post["batch"],
        "answers": 0,
        "lot": random_key,
        # Dev and test posts have negative priorities, which keep their random order.
        "priority": random_key / 10**6 if post["split"] == "train" else -1 - random_key,
        "model_turn": 0,
    }


def build_category_rows(
    project_id: int, post_id: int, label: Annotation | None
) -> list[dict[str, Any]]:
    names = {get_category_key(name) for name in label.categories} if label else ()
    return [{"project_id": project_id, "post_id": post_id, "category": name} for name in names]


def get_category_key(category: str) -> str:
    """`category` as `post_categories` holds it. An imported one can have any length or content."""
    return category[:MAX_CATEGORY_LENGTH].replace("\0", "")


def _plan_updates(
    post: Row[Any],
    history: Sequence[Row[Any]],
    required_count: int,
    fields: Collection[LabelField],
    batches: dict[Any, list[dict[str, Any]]],
) -> str:
    """Append one post's parameters to `batches`, and return its state."""
    answer_count = len(get_latest_answers(history))
    state, label = _adjudicate(history, required_count, fields)
    current = resolve_label(state, label, post.imported)
    key = {"post": post.id}
    derived = {
        "state": state,
        "label": label,
        "polarities": compute_polarity_bits(current),
        "flagged": _is_flagged(history, fields),
        "doubt": None if state == "reviewed" else _compute_contradiction(current, post.suggested),
    }
    batches[_UPDATE_POST].append(key | derived)
    if state == "reviewed" or answer_count >= required_count:
        if post.queued_answer_count is not None:
            batches[_DEQUEUE].append(key)
    elif post.queued_answer_count is None:
        batches[_ENQUEUE].append(build_queue_row(post._asdict()) | {"answers": answer_count})
    elif post.queued_answer_count != answer_count:
        batches[_UPDATE_QUEUE].append(key | {"answers": answer_count})
    if any(annotation and annotation.categories for annotation in (post.label, post.imported)):
        batches[_DELETE_CATEGORIES].append(key)
    batches[_INSERT_CATEGORY] += build_category_rows(post.project_id, post.id, current)
    return state


def _adjudicate(
    history: Sequence[Row[Any]], required_count: int, fields: Collection[LabelField]
) -> tuple[str, Annotation | None]:
    """The state, and people's label. `required_count` is 0 for a post with an imported label."""
    if decision := get_decision(history):
        return "reviewed", decision.annotation
    answers = [row.annotation for row in get_latest_answers(history).values()]
    if any(first.find_differences(second, fields) for first, second in combinations(answers, 2)):
        return "disputed", None
    if answers:
        return "labelled" if len(answers) >= required_count else "partial", _merge_answers(answers)
    if not required_count:
        return "imported", None
    return "skipped" if any(row.kind == "skip" for row in history) else "unlabelled", None


def _merge_answers(answers: Sequence[Annotation]) -> Annotation:
    """Combine answers that agree: each field comes from the first answer that labels it.

    A field that the project no longer labels can differ. It is then not labelled in the result.
    """
    differences = {
        name
        for first, second in combinations(answers, 2)
        for name in first.find_differences(second, LABEL_FIELDS)
    }
    merged = answers[0]
    for answer in answers[1:]:
        merged = merged.inherit_fields(answer)
        merged.has_categories |= answer.has_categories
    versions = zip(*(answer.aspects for answer in answers), strict=True)
    aspects = list(map(_merge_image_fields, merged.aspects, versions))
    merged = merged.model_copy(update={"aspects": aspects})
    if differences:
        return merged.restrict([field for field in LABEL_FIELDS if field not in differences])
    return merged


def _merge_image_fields(aspect: Aspect, versions: Sequence[Aspect]) -> Aspect:
    """Take the first boxes drawn or "not pictured", and neither if the answers have both."""
    boxed = next((version for version in versions if version.box), None)
    absent = next((version for version in versions if version.pictured is False), None)
    if boxed and absent:
        return clear_fields(aspect, IMAGE_FIELDS)
    source = boxed or absent or aspect
    return aspect.model_copy(update={field: getattr(source, field) for field in IMAGE_FIELDS})


def _is_flagged(history: Sequence[Row[Any]], fields: Collection[LabelField]) -> bool:
    """Whether a flag, or an answer that contradicts an earlier decision, has not been cleared."""
    flags = [row for row in history if row.kind == "flag"]
    if decision := get_decision(history):
        flags += [
            row
            for row in get_latest_answers(history).values()
            if row.id > decision.id and row.annotation.find_differences(decision.annotation, fields)
        ]
    cleared_id = max((row.id for row in history if row.kind == "unflag"), default=0)
    return any(row.id > cleared_id for row in flags)


def _compute_contradiction(label: Annotation | None, suggested: Annotation | None) -> float | None:
    """The model's highest confidence in another polarity for one of the labelled spans."""
    if label is None or suggested is None:
        return None
    polarities = {get_span_key(aspect): aspect.polarity for aspect in label.aspects}
    confidences = [
        (aspect.probabilities or {}).get(aspect.polarity, aspect.confidence or 0)
        for aspect in suggested.aspects
        if aspect.polarity and polarities.get(get_span_key(aspect)) not in (None, aspect.polarity)
    ]
    return max(confidences, default=None)
