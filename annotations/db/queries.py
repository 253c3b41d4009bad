"""Reading a project's posts in row order, streamed from one consistent view of the database."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, exists, select

from aspectlens.annotations.annotation import Annotation
from aspectlens.annotations.db.adjudication import FINAL_STATES, get_latest_answers, resolve_label
from aspectlens.annotations.db.image_store import resolve_image_file
from aspectlens.annotations.db.posts import read_histories
from aspectlens.annotations.db.projects import read_project
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.db.tables import is_visible, posts, responses
from aspectlens.annotations.duplicates import is_leak, transfer_annotation
from aspectlens.annotations.schema import MODEL_INPUT_KEYS, Post, Split

PAGE_SIZE = 1000

_originals = posts.alias("originals")
_WITH_ORIGINAL = select(
    posts,
    *(
        column.label(f"original_{column.name}")
        for column in _originals.c["text", "picture", "state", "label", "imported"]
    ),
    _originals.c.imported_complete.label("original_complete"),
).outerjoin(_originals, _originals.c.id == posts.c.original_id)


@dataclass(frozen=True)
class StoredPost:
    post: Post  # `picture` is the stored file, or None if there is no usable one.
    picture_name: str | None  # The name or URL that the image was imported with.
    state: str  # Of the original, for a post that shares its label.
    imported: Annotation | None
    changed: bool  # Whether people changed the imported label.
    own_id: bool  # False if the id was generated at import.


def iter_labelled_posts(store: Store, project: str, split: Split | None = None) -> Iterator[Post]:
    """The posts that have a final label."""
    return (stored.post for stored in iter_stored_posts(store, project, split))


def iter_stored_posts(
    store: Store, project: str, split: Split | None = None, labelled_only: bool = True
) -> Iterator[StoredPost]:
    """Posts with their final labels. Duplicates are included, each under its own id."""
    with store.read_transaction() as db:
        for page in _iter_pages(db, project, split):
            for row in page:
                label = _get_final_label(row)
                if label or not labelled_only:
                    yield _build_stored_post(store, row, label, {})


def list_training_posts(store: Store, project: str) -> list[Post]:
    """The labelled posts of all three splits, for training and scoring a model.

    Duplicates with the same image and label appear once. A post is omitted if `is_leak` holds for
    it, whether or not its duplicate is labelled. Of the user's columns, only model inputs remain.
    """
    distinct: dict[Hashable, Post] = {}
    with store.read_transaction() as db:
        splits: dict[int, set[Split]] = {}
        for text_hash, split in db.execute(
            select(*posts.c["text_hash", "split"])
            .where(posts.c.project_id == read_project(db, project).id, is_visible(posts))
            .where(posts.c.split != "train")
        ):
            splits.setdefault(text_hash, set()).add(split)
        for page in _iter_pages(db, project, None):
            for row in page:
                label = _get_final_label(row)
                if label is None or is_leak(row.split, splits.get(row.text_hash, ())):
                    continue
                content = tuple((span.text, span.polarity) for span in label.targets)
                key = (row.text_hash, row.picture, row.split, content)
                if key not in distinct:
                    columns = row.columns or {}
                    inputs = {name: columns[name] for name in MODEL_INPUT_KEYS if name in columns}
                    distinct[key] = _build_post(store, row, label, inputs)
    return list(distinct.values())


def iter_responses(
    store: Store, project: str, split: Split | None = None, anonymous: bool = False
) -> Iterator[StoredPost]:
    """A record for each response, including earlier versions, skips and flags."""
    has_response = exists().where(responses.c.post_id == posts.c.id)
    with store.read_transaction() as db:
        for page in _iter_pages(db, project, split, has_response):
            histories = read_histories(db, [row.id for row in page])
            for row in page:
                history = histories[row.id]
                current_ids = {answer.id for answer in get_latest_answers(history).values()}
                for response in history:
                    columns = _describe_response(response, response.id in current_ids, anonymous)
                    yield _build_stored_post(store, row, response.annotation, columns)


def _describe_response(response: Row[Any], is_current: bool, anonymous: bool) -> dict[str, Any]:
    return {
        "annotator": f"annotator-{response.user_id}" if anonymous else response.user,
        "response": response.kind,
        "comment": response.comment,
        "seconds": round(response.seconds, 2),
        "saved_at": datetime.fromtimestamp(response.created_at, UTC).isoformat(timespec="seconds"),
        "current": is_current,
        "suggested_by": response.suggested_by or (response.suggestion_id and "import"),
    }


def _iter_pages(
    db: Connection, project: str, split: Split | None, *conditions: Any
) -> Iterator[list[Row[Any]]]:
    in_project = posts.c.project_id == read_project(db, project).id
    query = _WITH_ORIGINAL.where(in_project, is_visible(posts), *conditions)
    if split:
        query = query.where(posts.c.split == split)
    query = query.order_by(posts.c.id).limit(PAGE_SIZE)
    after = 0
    while page := list(db.execute(query.where(posts.c.id > after))):
        yield page
        after = page[-1].id


def _get_final_label(row: Row[Any]) -> Annotation | None:
    state, label = row.state, row.label
    if row.original_id:
        state, label = row.original_state, row.original_label
        if label is None and row.imported and state != "disputed":
            state = "imported"  # Its own imported label applies, whatever the original has.
        else:
            shared = resolve_label(state, label, row.original_imported)
            same_image = row.picture == row.original_picture
            label = shared and transfer_annotation(shared, row.original_text, row.text, same_image)
    return resolve_label(state, label, row.imported) if state in FINAL_STATES[row.split] else None


def _build_post(
    store: Store, row: Row[Any], label: Annotation | None, columns: dict[str, Any]
) -> Post:
    inherits_label = row.original_id and row.imported is None
    record = columns | {
        "id": row.source_id,
        "text": row.text,
        "picture": resolve_image_file(store, row.picture),
        "split": row.split,
        "complete": row.original_complete if inherits_label else row.imported_complete,
        "aspects": label and label.aspects,
    }
    if label and label.implicit_aspects is not None:
        record["implicit_aspects"] = label.implicit_aspects
    return Post.model_validate(record)


def _build_stored_post(
    store: Store, row: Row[Any], label: Annotation | None, response_columns: dict[str, Any]
) -> StoredPost:
    columns = {
        f"source_{key}" if key in response_columns else key: value
        for key, value in (row.columns or {}).items()
    }
    imported = row.imported
    is_edited = label is not None and imported is not None and label is not imported
    return StoredPost(
        post=_build_post(store, row, label, columns | response_columns),
        picture_name=row.picture_name,
        state=row.original_state or row.state,
        imported=imported,
        changed=bool(label and is_edited and label.to_record() != imported.to_record()),
        own_id=row.own_id,
    )
