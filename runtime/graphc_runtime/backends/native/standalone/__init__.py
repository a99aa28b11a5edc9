"""A program as C files that need no Python."""
