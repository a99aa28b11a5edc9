"""Orthogonal factors of matrices."""
