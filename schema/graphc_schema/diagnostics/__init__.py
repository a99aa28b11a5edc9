"""Coded problems, their places in a spec, and the exceptions that carry them.

Each family of codes has a module, whose first line gives its prefix, and a file in `pages/`.
"""
