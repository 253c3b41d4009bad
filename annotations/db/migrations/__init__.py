"""Alembic migrations, which `aspectlens.annotations.db.upgrade` runs at start."""
