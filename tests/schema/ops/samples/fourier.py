"""Fourier transforms."""

REJECTED = []
FAILING = []


def samples():
    yield from ()
