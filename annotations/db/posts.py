"""Reading, inserting and deleting post rows, together with the rows that index them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select

from aspectlens.annotations.db.adjudication import build_category_rows, build_queue_row
from aspectlens.annotations.db.search import index_posts, unindex_posts
from aspectlens.annotations.db.tables import (
    is_visible,
    post_categories,
    posts,
    queue,
    responses,
    suggestions,
    users,
)
from aspectlens.annotations.errors import UserError

MAX_ID = 2**31 - 1

PostRow = dict[str, Any]  # The values of a row of `posts`.

_POST = select(posts).where(posts.c.id == bindparam("post"), is_visible(posts))
_HISTORIES = (
    select(responses, users.c.name.label("user"), suggestions.c.model.label("suggested_by"))
    .join_from(responses, users)
    .outerjoin(suggestions, suggestions.c.id == responses.c.suggestion_id)
    .where(responses.c.post_id.in_(bindparam("posts")))
)


def read_post(db: Connection, post_id: int) -> Row[Any]:
    if 0 < post_id <= MAX_ID and (post := db.execute(_POST, {"post": post_id}).first()):
        return post
    raise UserError(
        "This post is no longer in the store: it or its project was deleted.", "post_not_found"
    )


def read_original(db: Connection, post: Row[Any]) -> Row[Any]:
    """The post that holds the responses for `post`: itself, unless its state is "copy"."""
    return post if post.original_id is None else read_post(db, post.original_id)


def read_histories(db: Connection, post_ids: Sequence[int]) -> dict[int, list[Row[Any]]]:
    """Each post's responses, oldest first, with the columns `user` and `suggested_by`."""
    histories: dict[int, list[Row[Any]]] = {post_id: [] for post_id in post_ids}
    for row in db.execute(_HISTORIES, {"posts": post_ids}) if post_ids else ():
        histories[row.post_id].append(row)
    return {post_id: sorted(rows, key=lambda row: row.id) for post_id, rows in histories.items()}


def insert_posts(db: Connection, rows: Sequence[PostRow]) -> None:
    """Insert posts that have no responses. The caller increments the state counts."""
    db.execute(insert(posts), rows)
    index_posts(db, [row["id"] for row in rows])
    if queue_rows := [build_queue_row(row) for row in rows if row["state"] == "unlabelled"]:
        db.execute(insert(queue), queue_rows)
    category_rows = [
        category_row
        for row in rows
        if row["state"] == "imported"
        for category_row in build_category_rows(row["project_id"], row["id"], row["imported"])
    ]
    if category_rows:
        db.execute(insert(post_categories), category_rows)


def delete_posts(db: Connection, post_ids: Sequence[int]) -> None:
    """Delete posts and their dependent rows. The caller decrements the state counts."""
    unindex_posts(db, post_ids)
    db.execute(delete(posts).where(posts.c.id.in_(post_ids)))
