"""Systems of linear equations."""

REJECTED = []
FAILING = []


def samples():
    yield from ()
