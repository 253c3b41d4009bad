"""Typed annotations, labelling settings, the duplicate hash, and category and search indexes."""

import logging
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op
from pydantic_core import from_json, to_json

from aspectlens.annotations.annotation import Annotation
from aspectlens.annotations.db.adjudication import build_category_rows, resolve_label
from aspectlens.annotations.duplicates import compute_text_hash
from aspectlens.annotations.schema import (
    SHAREABLE_ASPECT_KEYS,
    SHAREABLE_POST_KEYS,
    Post,
    rename_conflicting_keys,
)

revision = "0002"
down_revision = "0001"

logger = logging.getLogger(__name__)


def upgrade() -> None:
    _add_project_settings()
    op.add_column(
        "posts", sa.Column("text_hash", sa.BigInteger, nullable=False, server_default="0")
    )
    op.drop_index("ix_posts_project_id_family", "posts")
    post_categories = op.create_table(
        "post_categories",
        sa.Column("post_id", sa.Integer, nullable=False),
        sa.Column("category", sa.Text, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("post_id", "category", name="pk_post_categories"),
        sa.ForeignKeyConstraint(
            ["post_id"], ["posts.id"], name="fk_post_categories_post_id", ondelete="CASCADE"
        ),
    )
    db = op.get_bind()
    _convert_posts(db, post_categories)
    _convert_suggestions(db)
    # A response held only keys that keep their meaning.
    op.execute("ALTER TABLE responses RENAME COLUMN aspects TO annotation")
    db.exec_driver_sql("""UPDATE responses SET annotation = '{"aspects":' || annotation || '}'""")
    op.create_index("ix_posts_project_id_text_hash", "posts", ["project_id", "text_hash"])
    op.create_index(
        "ix_post_categories_project_id_category_post_id",
        "post_categories",
        ["project_id", "category", "post_id"],
    )
    _create_search_index(db)


def _add_project_settings() -> None:
    op.add_column("projects", sa.Column("scheme", sa.Text))
    for name in ("label_opinions", "label_implicit_aspects"):
        op.add_column(
            "projects", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        )
    op.add_column("projects", sa.Column("categories", sa.Text, nullable=False, server_default="[]"))
    # Existing labels follow the benchmarks, whose convention depends on the domain.
    op.execute(
        "UPDATE projects SET scheme = "
        "CASE domain WHEN 'posts' THEN 'twitter' WHEN 'reviews' THEN 'semeval' END"
    )


def _convert_posts(db: sa.Connection, post_categories: sa.Table) -> None:
    query = 'SELECT id, project_id, text, state, "columns", imported, label FROM posts'
    statement = sa.text(
        'UPDATE posts SET text_hash = :text_hash, "columns" = :columns, imported = :imported, '
        "label = :label WHERE id = :id"
    )
    for page in _iter_pages(db, query, "id"):
        updates, category_rows = [], []
        for row in page:
            columns = _convert_columns(row.text, row.columns)
            imported = _convert_aspects(row.text, row.imported)
            label = _convert_aspects(row.text, row.label)
            if imported and columns.get("implicit_aspects") is not None:
                record = {"text": row.text, "implicit_aspects": columns.pop("implicit_aspects")}
                imported.implicit_aspects = Post.model_validate(record).implicit_aspects
            updates.append(
                {
                    "id": row.id,
                    "text_hash": compute_text_hash(row.text),
                    "columns": to_json(columns).decode() if columns else None,
                    "imported": _serialize(imported),
                    "label": _serialize(label),
                }
            )
            if row.state != "copy" and imported and imported.categories:
                current = resolve_label(row.state, label, imported)
                category_rows += build_category_rows(row.project_id, row.id, current)
        db.execute(statement, updates)
        if category_rows:
            db.execute(sa.insert(post_categories), category_rows)


def _convert_suggestions(db: sa.Connection) -> None:
    op.execute("ALTER TABLE suggestions RENAME COLUMN aspects TO annotation")
    query = "SELECT s.id, s.annotation, p.text FROM suggestions s JOIN posts p ON p.id = s.post_id"
    statement = sa.text("UPDATE suggestions SET annotation = :annotation WHERE id = :id")
    for page in _iter_pages(db, query, "s.id"):
        updates = [
            {"id": row.id, "annotation": _serialize(_convert_aspects(row.text, row.annotation))}
            for row in page
        ]
        db.execute(statement, updates)


def _convert_columns(text: str, content: str | None) -> dict[str, Any]:
    columns = from_json(content) if content else {}
    if columns.keys() & SHAREABLE_POST_KEYS:
        columns = rename_conflicting_keys({"text": text} | columns)
        del columns["text"]
    return columns


def _convert_aspects(text: str, content: str | None) -> Annotation | None:
    if content is None:
        return None
    aspects = from_json(content)
    if any(aspect.keys() & SHAREABLE_ASPECT_KEYS for aspect in aspects):
        return Annotation.from_post(Post.from_record({"text": text, "aspects": aspects}))
    return Annotation(aspects=aspects)


def _serialize(annotation: Annotation | None) -> str | None:
    return None if annotation is None else annotation.model_dump_json(exclude_defaults=True)


def _iter_pages(db: sa.Connection, query: str, key: str) -> Iterator[list[sa.Row[Any]]]:
    statement = sa.text(f"{query} WHERE {key} > :after ORDER BY {key} LIMIT 1000")
    after = 0
    while page := list(db.execute(statement, {"after": after})):
        yield page
        after = page[-1].id


def _create_search_index(db: sa.Connection) -> None:
    if db.dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE posts_search USING fts5(text, content='posts', "
            "content_rowid='id', tokenize='trigram', detail='none', columnsize=0)"
        )
        op.execute("INSERT INTO posts_search (posts_search) VALUES ('rebuild')")
        return
    try:
        with db.begin_nested():
            db.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS pg_trgm")
            schema = db.exec_driver_sql(
                "SELECT extnamespace::regnamespace::text FROM pg_extension "
                "WHERE extname = 'pg_trgm'"
            ).scalar_one()
            # Every search scans the pending list, so it is kept short.
            db.exec_driver_sql(
                f"CREATE INDEX posts_search ON posts USING gin (text {schema}.gin_trgm_ops) "
                "WITH (gin_pending_list_limit = 256)"
            )
    except sa.exc.DBAPIError as error:
        logger.warning("Search will scan all posts, because pg_trgm is unavailable: %s", error.orig)
