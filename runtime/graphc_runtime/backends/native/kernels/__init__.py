"""Formulas for a tensor's elements, and the loop nests that compute them."""
