"""Orthogonal factors of matrices."""

REJECTED = []
FAILING = []


def samples():
    yield from ()
