"""A file for each migration, named NNNN_what.py, whose revision is "NNNN"."""
