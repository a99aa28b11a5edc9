"""Why a node cannot be imported, or not yet."""

from collections.abc import Sequence

import onnx

from graphc_schema.types.sizes import Truth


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


class NotFixed(Exception):
    """Named dimensions decide something that must be a number."""

    def __init__(self, what: str, names: list[str]) -> None:
        self.what = what
        self.names = names


class Malformed(ValueError):
    """The model breaks the standard, whatever sizes its named dimensions have."""


class Reported(Exception):
    """A value is missing because of a node whose refusal has been recorded."""


class Unsettled(Exception):
    """The conversion can go on once the sizes are narrowed to one of the claims."""

    def __init__(self, *claims: Truth) -> None:
        self.claims = claims
        self.part = ""


class NoFormula(Exception):
    """An expression gives a size that no proof can follow. The conversion can go on once it is
    taken as a size of its own, and the names in it as params."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text = text
        self.names = names


INVALID = (
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    AttributeError,
    onnx.checker.ValidationError,
)
"""What converters and ONNX's own helpers raise for inputs or attributes that the standard rules
out."""
REFUSALS = (Unsupported, NotStatic, NotFixed, *INVALID)
