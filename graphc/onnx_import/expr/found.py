"""The sizes that data decides in one conversion, and the demands on them that a run must check.

In a formula such a size has a name that no spec could. `syntax` spells it by its expression.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from graphc_schema.types import Dim
from graphc_schema.types.sizes import Condition, Found, Sizes

if TYPE_CHECKING:
    from graphc.onnx_import.expr.syntax import Expr

_T = TypeVar("_T")
_NAME = re.compile(r"(data#[0-9]+)")


@dataclass
class Ledger:
    sizes: Sizes
    freezable: Collection[str]
    """The parameters, and the inputs with defaults, which can be made constants."""
    exprs: dict[str, Expr] = field(default_factory=dict)
    origins: dict[str, frozenset[str]] = field(default_factory=dict)

    def add(self, expr: Expr, origins: frozenset[str]) -> Dim:
        # Formulas order their terms by name, and should come out alike in each conversion.
        name = f"data#{len(self.sizes.found):04}"
        self.exprs[name], self.origins[name] = expr, origins
        return self.sizes.add_found(name, Found())

    def origins_of(self, names: Iterable[str]) -> frozenset[str] | None:
        """None if data decides none of these sizes."""
        found = [self.origins[name] for name in names if name in self.origins]
        return frozenset().union(*found) if found else None


_ledger: ContextVar[Ledger] = ContextVar("ledger")
ledger = _ledger.get
_checks: ContextVar[list[Condition]] = ContextVar("checks")


@contextmanager
def setting(variable: ContextVar[_T], value: _T) -> Iterator[_T]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def finding(sizes: Sizes, freezable: Collection[str]) -> AbstractContextManager[Ledger]:
    return setting(_ledger, Ledger(sizes, freezable))


def checking() -> AbstractContextManager[list[Condition]]:
    """Collects what one block leaves to the run."""
    return setting(_checks, [])


def leave_to_the_run(claim: Condition) -> None:
    _checks.get().append(claim)


def unnamed(message: str) -> str:
    """With ONNX's mark for an unknown dimension, in place of each size that data decides."""
    return _NAME.sub("?", message)


def with_exprs(formula: str) -> list[str | Expr]:
    parts = enumerate(_NAME.split(formula))
    return [ledger().exprs[part] if at % 2 else part for at, part in parts if part]
