"""Collection's accuracy and cost: `python -m benchmarks.collection --help`."""
