"""The store's tables. A change here needs a migration in `migrations/versions`.

Times are seconds since 1970, so that SQLite and PostgreSQL store and compare them alike.
"""

import time
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    select,
)

from aspectlens.annotations.annotation import Annotation

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class Json(TypeDecorator[Any]):
    """JSON stored as text: PostgreSQL's own types refuse NaN, which users' columns can hold."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else to_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(value)


class AnnotationJson(TypeDecorator[Annotation]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Annotation | None, dialect: Dialect) -> str | None:
        return None if value is None else value.model_dump_json(exclude_defaults=True)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Annotation | None:
        return None if value is None else Annotation.model_validate_json(value)


def _create_id_column() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _create_parent_column(table: str, **options: Any) -> Column[int]:
    """A foreign key to `table`, with ON DELETE CASCADE."""
    parent = ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return Column(f"{table}_id", Integer, parent, nullable=False, **options)


def _create_timestamp_column() -> Column[float]:
    return Column("created_at", Double, nullable=False, default=time.time)


# "changes" counts the commits that trigger a snapshot. "posts" and "batches" allocate ids that
# are never reused, so a save that was queued in a browser cannot apply to another post.
counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

# Projects and posts of a batch listed here are hidden: it is being imported or deleted.
hidden_batches = Table(
    "hidden_batches", metadata, Column("id", Integer, primary_key=True, autoincrement=False)
)

users = Table(
    "users",
    metadata,
    _create_id_column(),
    Column("name", Text, nullable=False),
    Column("folded_name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),  # None for the local user and for removed accounts.
    _create_timestamp_column(),
)

sessions = Table(
    "sessions",
    metadata,
    Column("token_hash", Text, primary_key=True),
    _create_parent_column("user"),
    Column("expires_at", Double, nullable=False),
)

login_attempts = Table(
    "login_attempts",
    metadata,
    Column("name_hash", Text, primary_key=True),
    Column("failures", Integer, nullable=False),
    Column("last_at", Double, nullable=False, index=True),
)

projects = Table(
    "projects",
    metadata,
    _create_id_column(),
    Column("name", Text, nullable=False, unique=True),
    Column("guidelines", Text, nullable=False),
    Column("annotators_per_post", Integer, nullable=False),
    Column("order", Text, nullable=False),
    Column("blind_share", Double, nullable=False),
    Column("domain", Text),
    Column("model", Text, nullable=False),
    Column("model_turn", Integer, nullable=False, default=1),
    Column("scheme", Text),
    Column("label_opinions", Boolean, nullable=False),
    Column("label_implicit_aspects", Boolean, nullable=False),
    Column("categories", Json, nullable=False),
    Column("batch", Integer, nullable=False, default=0),
    _create_timestamp_column(),
)

posts = Table(
    "posts",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # Ascends in row order.
    _create_parent_column("project"),
    Column("batch", Integer, nullable=False),
    Column("source_id", Text, nullable=False),
    Column("own_id", Boolean, nullable=False),  # False if `source_id` was generated.
    Column("text", Text, nullable=False),
    Column("picture", Text),  # The name in the image store.
    Column("picture_name", Text),  # The name or URL that the source gave.
    Column("split", Text, nullable=False),
    Column("columns", Json),
    Column("family", BigInteger, nullable=False),  # duplicates.compute_seed
    Column("text_hash", BigInteger, nullable=False),  # duplicates.compute_text_hash
    Column("original_id", Integer),  # The post whose label this one shares.
    Column("imported", AnnotationJson),
    Column("imported_complete", Boolean, nullable=False),
    Column("suggestion_id", Integer),
    # adjudication.update_post_states derives the remaining columns from the responses.
    Column("state", Text, nullable=False),
    Column("label", AnnotationJson),  # The decision, or the unanimous answer.
    Column("polarities", Integer, nullable=False),  # A bit mask of the label's polarities.
    Column("flagged", Boolean, nullable=False, default=False),
    Column("doubt", Double),  # The model's confidence in a contradicting polarity.
    UniqueConstraint("project_id", "source_id"),
    Index(None, "project_id", "id"),
    Index(None, "project_id", "text_hash"),
    Index(None, "project_id", "state", "id"),
    Index(None, "project_id", "polarities", "id"),
)
for _name, _columns, _rows in (
    ("copies", ["original_id"], posts.c.original_id.is_not(None)),
    ("pictures", ["picture"], posts.c.picture.is_not(None)),
    ("flagged", ["project_id", "flagged", "id"], posts.c.flagged == True),  # noqa: E712
    ("doubted", ["project_id", "doubt"], posts.c.doubt.is_not(None)),
):
    Index(f"ix_posts_{_name}", *posts.c[*_columns], sqlite_where=_rows, postgresql_where=_rows)

# The categories of each post's current label.
post_categories = Table(
    "post_categories",
    metadata,
    _create_parent_column("post", primary_key=True),
    Column("category", Text, primary_key=True),
    Column("project_id", Integer, nullable=False),
    Index(None, "project_id", "category", "post_id"),
)

# The number of posts in each state, so that reading the progress takes constant time.
state_counts = Table(
    "tallies",
    metadata,
    _create_parent_column("project", primary_key=True),
    Column("state", Text, primary_key=True),
    Column("posts", Integer, nullable=False),
)

# The posts that need another answer.
queue = Table(
    "queue",
    metadata,
    _create_parent_column("post", primary_key=True, autoincrement=False),
    Column("project_id", Integer, nullable=False),
    Column("batch", Integer, nullable=False),
    Column("answers", Integer, nullable=False),
    Column("lot", Double, nullable=False),  # The sort key of the random order.
    Column("priority", Double, nullable=False),  # The sort key of the informative order.
    Column("model_turn", Integer, nullable=False),  # When the priority was set; 0 for never.
    Index(None, "project_id", "post_id"),
    Index(None, "project_id", "lot"),
    Index(None, "project_id", "priority"),
    Index(None, "project_id", "model_turn", "lot"),
)

leases = Table(
    "leases",
    metadata,
    _create_parent_column("post", primary_key=True),
    _create_parent_column("user", primary_key=True, index=True),
    Column("position", Integer, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

suggestions = Table(
    "suggestions",
    metadata,
    _create_id_column(),
    _create_parent_column("post", index=True),
    Column("model", Text),  # None for imported aspects that name no model; they never go stale.
    Column("version", Text),
    Column("model_turn", Integer, nullable=False),
    Column("annotation", AnnotationJson, nullable=False),
    Column("warning", Text),
    Column("ready", Boolean, nullable=False),  # False if made from the text alone, for ranking.
    _create_timestamp_column(),
    sqlite_autoincrement=True,
)

responses = Table(
    "responses",
    metadata,
    _create_id_column(),
    Column("key", Text, nullable=False),
    _create_parent_column("post"),
    Column("project_id", Integer, nullable=False),
    Column("user_id", Integer, ForeignKey("users.id"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("annotation", AnnotationJson),
    Column("comment", Text, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("suggestion_id", Integer),  # The suggestion that was shown.
    Column("revision", BigInteger, nullable=False),
    _create_timestamp_column(),
    UniqueConstraint("user_id", "key"),
    Index(None, "post_id", "user_id"),
    Index(None, "project_id", "user_id", "post_id"),
    Index(None, "project_id", "user_id", "id"),
)

model_changes = Table(
    "model_changes",
    metadata,
    _create_id_column(),
    _create_parent_column("project"),
    Column("model", Text, nullable=False),
    Column("previous", Text, nullable=False),
    Column("user", Text),
    _create_timestamp_column(),
)

training_runs = Table(
    "training_runs",
    metadata,
    _create_id_column(),
    _create_parent_column("project"),
    Column("status", Text, nullable=False),
    Column("parent", Text, nullable=False),
    Column("model", Text),
    Column("pid", Integer),
    Column("host", Text),
    Column("settings", Json),
    Column("progress", Json),
    Column("result", Json),
    Column("error", Text),
    Column("started_by", Text),
    _create_timestamp_column(),
    Column("updated_at", Double, nullable=False, default=time.time, onupdate=time.time),
    sqlite_autoincrement=True,
)

model_records = Table(
    "model_records",
    metadata,
    _create_id_column(),
    _create_parent_column("project"),
    Column("run_id", Integer),
    Column("name", Text, nullable=False),
    Column("parent", Text),
    Column("snapshot", Text),
    Column("label_count", Integer),
    Column("settings", Json),
    Column("seed", Integer),
    Column("scores", Json),
    _create_timestamp_column(),
)

# Images and models, on a host with PostgreSQL and no durable disk. See backup/storage.py.
stored_files = Table(
    "kept_files",
    metadata,
    Column("name", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)


def is_visible(table: Any) -> Any:
    """The condition that a project, post or queue row is not in a hidden batch."""
    return table.c.batch.not_in(select(hidden_batches.c.id))
