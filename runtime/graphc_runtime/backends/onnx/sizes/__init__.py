"""Dimensions that are open until a run: read from the inputs, checked, and computed with."""
