"""Prediction: loading models, running them, and building records from their outputs."""
