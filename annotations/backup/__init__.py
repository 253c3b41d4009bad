"""Backups, and snapshots for hosts with an ephemeral disk."""
