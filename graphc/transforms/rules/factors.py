"""Derivatives of the orthogonal factors of matrices."""
