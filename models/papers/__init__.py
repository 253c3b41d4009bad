"""The published systems, a module for each paper."""
