"""Tensors that take the place of outputs which a spec cannot have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.refusals import Unsupported


@dataclass(eq=False, kw_only=True)
class StandIn(Term):
    """It may only leave the model, since no node would compute the same with it."""

    replaces: str
    """Such as "strings"."""
    meaning: str
    """Completes a sentence that starts with the output's name."""


def standing_in(term: Term, replaces: str, meaning: str) -> StandIn:
    return StandIn(**vars(term), replaces=replaces, meaning=meaning)


def refuse_stand_ins(terms: Iterable[Term | None]) -> None:
    for term in terms:
        if isinstance(term, StandIn):
            raise Unsupported(f"it works on {term.replaces}, which a spec does not have")


def explained(doc: str, outputs: Mapping[str, Term]) -> str:
    """The model's doc, and a line on each output that differs from the model's."""
    lines = [f"`{name}` {x.meaning}." for name, x in outputs.items() if isinstance(x, StandIn)]
    return "\n".join(filter(None, [doc, *lines]))
