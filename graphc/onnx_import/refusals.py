"""Why a node cannot be imported."""

FREEZE_DIMENSION = "fix the dimension, as in `graphc import --freeze NAME=SIZE`"


class Unsupported(Exception):
    """The node is valid, and has no counterpart in a spec. The reason is a clause about `it`."""

    def __init__(self, reason: str, fix: str | None = None) -> None:
        self.reason = reason
        self.fix = fix


class NotStatic(Exception):
    """A value that decides a shape is known only in a run. `origins` are the inputs behind it."""

    def __init__(self, what: str, origins: frozenset[str]) -> None:
        self.what = what
        self.origins = origins


class Malformed(ValueError):
    """The model breaks the standard, whatever sizes its named dimensions have."""


class Reported(Exception):
    """A value is missing because of a node whose refusal has been recorded."""
