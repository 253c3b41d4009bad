"""How the shipped checkpoints are trained and scored, from a folder of public data."""
