"""The recipe of the shipped `lens`: python -m recipes.lens DATA WORK."""
