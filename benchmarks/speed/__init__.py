"""The product beside its peers. Each module is one measurement, and prints rows of one table."""
