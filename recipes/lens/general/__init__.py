"""The text half of `lens` and `lens-small`, in the general scheme."""
