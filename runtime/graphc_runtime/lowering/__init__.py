"""Analyses and rewrites that the compiler's passes and the back ends share."""
