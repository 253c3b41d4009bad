"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "counters",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    op.create_table(
        "hidden_batches",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_hidden_batches"),
    )
    op.create_table(
        "kept_files",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("part", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name", "part", name="pk_kept_files"),
    )
    op.create_table(
        "login_attempts",
        sa.Column("name_hash", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("last_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("name_hash", name="pk_login_attempts"),
    )
    op.create_index("ix_login_attempts_last_at", "login_attempts", ["last_at"])
    op.create_table(
        "projects",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("guidelines", sa.Text, nullable=False),
        sa.Column("annotators_per_post", sa.Integer, nullable=False),
        sa.Column("order", sa.Text, nullable=False),
        sa.Column("blind_share", sa.Double, nullable=False),
        sa.Column("domain", sa.Text),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("model_turn", sa.Integer, nullable=False),
        sa.Column("batch", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("name", name="uq_projects_name"),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("folded_name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password_hash", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("folded_name", name="uq_users_folded_name"),
    )
    op.create_table(
        "model_changes",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("previous", sa.Text, nullable=False),
        sa.Column("user", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_model_changes_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_model_changes"),
    )
    op.create_table(
        "model_records",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("parent", sa.Text),
        sa.Column("snapshot", sa.Text),
        sa.Column("label_count", sa.Integer),
        sa.Column("settings", sa.Text),
        sa.Column("seed", sa.Integer),
        sa.Column("scores", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_model_records_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_model_records"),
    )
    op.create_table(
        "posts",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("batch", sa.Integer, nullable=False),
        sa.Column("source_id", sa.Text, nullable=False),
        sa.Column("own_id", sa.Boolean, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("picture", sa.Text),
        sa.Column("picture_name", sa.Text),
        sa.Column("split", sa.Text, nullable=False),
        sa.Column("columns", sa.Text),
        sa.Column("family", sa.BigInteger, nullable=False),
        sa.Column("original_id", sa.Integer),
        sa.Column("imported", sa.Text),
        sa.Column("imported_complete", sa.Boolean, nullable=False),
        sa.Column("suggestion_id", sa.Integer),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("label", sa.Text),
        sa.Column("polarities", sa.Integer, nullable=False),
        sa.Column("flagged", sa.Boolean, nullable=False),
        sa.Column("doubt", sa.Double),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_posts_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_posts"),
        sa.UniqueConstraint("project_id", "source_id", name="uq_posts_project_id_source_id"),
    )
    op.create_index(
        "ix_posts_copies",
        "posts",
        ["original_id"],
        sqlite_where=sa.text("original_id IS NOT NULL"),
        postgresql_where=sa.text("original_id IS NOT NULL"),
    )
    op.create_index(
        "ix_posts_doubted",
        "posts",
        ["project_id", "doubt"],
        sqlite_where=sa.text("doubt IS NOT NULL"),
        postgresql_where=sa.text("doubt IS NOT NULL"),
    )
    op.create_index(
        "ix_posts_flagged",
        "posts",
        ["project_id", "flagged", "id"],
        sqlite_where=sa.text("flagged = 1"),
        postgresql_where=sa.text("flagged"),
    )
    op.create_index(
        "ix_posts_pictures",
        "posts",
        ["picture"],
        sqlite_where=sa.text("picture IS NOT NULL"),
        postgresql_where=sa.text("picture IS NOT NULL"),
    )
    op.create_index("ix_posts_project_id_family", "posts", ["project_id", "family"])
    op.create_index("ix_posts_project_id_id", "posts", ["project_id", "id"])
    op.create_index(
        "ix_posts_project_id_polarities_id", "posts", ["project_id", "polarities", "id"]
    )
    op.create_index("ix_posts_project_id_state_id", "posts", ["project_id", "state", "id"])
    op.create_table(
        "sessions",
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_sessions_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("token_hash", name="pk_sessions"),
    )
    op.create_table(
        "tallies",
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("posts", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_tallies_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", "state", name="pk_tallies"),
    )
    op.create_table(
        "training_runs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("parent", sa.Text, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("pid", sa.Integer),
        sa.Column("host", sa.Text),
        sa.Column("settings", sa.Text),
        sa.Column("progress", sa.Text),
        sa.Column("result", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("started_by", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_training_runs_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_training_runs"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "leases",
        sa.Column("post_id", sa.Integer, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["post_id"], ["posts.id"], name="fk_leases_post_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_leases_user_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("post_id", "user_id", name="pk_leases"),
    )
    op.create_index("ix_leases_expires_at", "leases", ["expires_at"])
    op.create_index("ix_leases_user_id", "leases", ["user_id"])
    op.create_table(
        "queue",
        sa.Column("post_id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("batch", sa.Integer, nullable=False),
        sa.Column("answers", sa.Integer, nullable=False),
        sa.Column("lot", sa.Double, nullable=False),
        sa.Column("priority", sa.Double, nullable=False),
        sa.Column("model_turn", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(
            ["post_id"], ["posts.id"], name="fk_queue_post_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("post_id", name="pk_queue"),
    )
    op.create_index("ix_queue_project_id_lot", "queue", ["project_id", "lot"])
    op.create_index(
        "ix_queue_project_id_model_turn_lot", "queue", ["project_id", "model_turn", "lot"]
    )
    op.create_index("ix_queue_project_id_post_id", "queue", ["project_id", "post_id"])
    op.create_index("ix_queue_project_id_priority", "queue", ["project_id", "priority"])
    op.create_table(
        "responses",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("post_id", sa.Integer, nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("aspects", sa.Text),
        sa.Column("comment", sa.Text, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("suggestion_id", sa.Integer),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["post_id"], ["posts.id"], name="fk_responses_post_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_responses_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_responses"),
        sa.UniqueConstraint("user_id", "key", name="uq_responses_user_id_key"),
    )
    op.create_index("ix_responses_post_id_user_id", "responses", ["post_id", "user_id"])
    op.create_index(
        "ix_responses_project_id_user_id_id", "responses", ["project_id", "user_id", "id"]
    )
    op.create_index(
        "ix_responses_project_id_user_id_post_id", "responses", ["project_id", "user_id", "post_id"]
    )
    op.create_table(
        "suggestions",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("post_id", sa.Integer, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("version", sa.Text),
        sa.Column("model_turn", sa.Integer, nullable=False),
        sa.Column("aspects", sa.Text, nullable=False),
        sa.Column("warning", sa.Text),
        sa.Column("ready", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["post_id"], ["posts.id"], name="fk_suggestions_post_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_suggestions"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_suggestions_post_id", "suggestions", ["post_id"])
    op.execute("INSERT INTO counters VALUES ('changes', 0), ('posts', 0), ('batches', 0)")
