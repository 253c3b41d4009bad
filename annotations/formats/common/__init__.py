"""Parsing and serialization that several formats share."""
