"""Use cases that join the models and the store."""
