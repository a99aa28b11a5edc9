"""Operators, ops, built-in functions and indexing."""
