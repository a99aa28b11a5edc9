"""The first phase: from a validated spec to a tree in which every name is known."""
