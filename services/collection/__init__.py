"""Analyse a whole collection of posts: predict, store, summarise and report."""

from pathlib import Path

SAMPLE_PATH = Path(__file__).parent / "sample_hotel_reviews.csv"
SAMPLE_NOTE = "The sample's reviews and hotels are fictional, written by a language model."
