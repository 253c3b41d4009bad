"""Pages and commands. No SQL, no tensors."""
