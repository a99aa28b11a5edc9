"""Derivatives of the solvers of linear systems."""
