"""Transforms that a spec asks for by name."""
