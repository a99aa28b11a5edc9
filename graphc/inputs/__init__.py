"""Reads the inputs that a user names: literals, tensor files and tables."""
