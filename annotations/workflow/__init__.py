"""Team workflow: accounts, the queue, review, final labels and agreement."""
