"""Statements, functions and the translation unit."""
