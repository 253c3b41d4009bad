"""Metrics, evaluation of one model, and comparison of two."""
