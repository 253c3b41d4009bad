"""Substring search in posts, through a trigram index: FTS5 on SQLite, pg_trgm on PostgreSQL.

The FTS5 table is maintained here and not by triggers, which would flush a segment for each row.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, text

from aspectlens.annotations.db.tables import posts
from aspectlens.annotations.errors import UserError

SEARCH_INDEX_PREFIX = "posts_search"  # Also of FTS5's shadow tables. None is in `metadata`.
MAX_SEARCH_LENGTH = 1000
_MAX_TRIGRAMS = 30
_FIRST_PAGE_SIZE = 128
_MAX_PAGE_SIZE = 4096

_ADD = text(
    "INSERT INTO posts_search (rowid, text) SELECT id, text FROM posts WHERE id IN :ids ORDER BY id"
).bindparams(bindparam("ids", expanding=True))
_REMOVE = text(
    "INSERT INTO posts_search (posts_search, rowid, text) "
    "SELECT 'delete', id, text FROM posts WHERE id IN :ids ORDER BY id"
).bindparams(bindparam("ids", expanding=True))
_MATCH = text(
    "SELECT rowid FROM posts_search WHERE posts_search MATCH :query AND rowid > :after "
    "ORDER BY rowid LIMIT :count"
)


def index_posts(db: Connection, post_ids: Sequence[int]) -> None:
    """Call after inserting the posts."""
    if _uses_fts(db):
        db.execute(_ADD, {"ids": post_ids})


def unindex_posts(db: Connection, post_ids: Sequence[int]) -> None:
    """Call before deleting the posts."""
    if _uses_fts(db):
        db.execute(_REMOVE, {"ids": post_ids})


def optimize_index(db: Connection) -> None:
    """Merge the index's segments, which drops the trigrams of deleted posts."""
    if _uses_fts(db):
        db.exec_driver_sql("INSERT INTO posts_search (posts_search) VALUES ('optimize')")


def rebuild_index(db: Connection) -> None:
    if _uses_fts(db):
        db.exec_driver_sql("INSERT INTO posts_search (posts_search) VALUES ('rebuild')")


def iter_search_conditions(db: Connection, query: str, id_column: Any, after: int) -> Iterator[Any]:
    """SQL conditions that together select the posts containing `query`, in any letter case.

    Each selects higher ids than the one before, so a caller can stop once its page is full.
    `id_column` is the post id column by which the caller's query is ordered.
    """
    if len(query) > MAX_SEARCH_LENGTH:
        raise UserError(f"Search for at most {MAX_SEARCH_LENGTH:,} characters.")
    if not _uses_fts(db):
        yield posts.c.text.icontains(query, autoescape=True)
        return
    # SQLite's LIKE folds only ASCII, so both cases of each letter are listed: "é" is "[éÉ]".
    pattern = (f"[{c}{c.swapcase()[0]}]" if c.isalpha() or c in "*?[" else c for c in query)
    contains = posts.c.text.op("GLOB", is_comparison=True)(f"*{''.join(pattern)}*")
    trigrams = list(dict.fromkeys(query[index : index + 3] for index in range(len(query) - 2)))
    if not trigrams:
        yield contains
        return
    sample = trigrams[:: len(trigrams) // _MAX_TRIGRAMS + 1]
    match = " AND ".join('"' + trigram.replace('"', '""') + '"' for trigram in sample)
    count = _FIRST_PAGE_SIZE
    while ids := db.scalars(_MATCH, {"query": match, "after": after, "count": count}).all():
        yield id_column.in_(ids) & contains
        if len(ids) < count:
            return
        after, count = ids[-1], min(count * 2, _MAX_PAGE_SIZE)


def _uses_fts(db: Connection) -> bool:
    return db.dialect.name == "sqlite"
