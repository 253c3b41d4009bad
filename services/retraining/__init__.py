"""Fine-tune a project's model on its own labels, prove the gain, and put it to work."""
