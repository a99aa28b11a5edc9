"""Runs that show their values, stop at a NaN, or time each line."""
