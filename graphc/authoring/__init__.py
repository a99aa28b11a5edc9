"""Specs as Python objects: read from a file, changed, and written back."""
