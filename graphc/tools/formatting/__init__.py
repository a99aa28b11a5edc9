"""Gives a spec's expressions and types one spacing, by editing its text between their tokens."""
