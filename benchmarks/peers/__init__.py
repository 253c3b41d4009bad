"""Other tools, each in an environment of its own, for the speed benchmark."""
