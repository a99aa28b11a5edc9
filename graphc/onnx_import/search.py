"""Converts a model again and again, until it is assumed of the sizes all that the model demands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

from graphc.onnx_import.conversion import Attempt, Imported
from graphc.onnx_import.expr.demands import margins_of
from graphc.onnx_import.findings import report_of
from graphc.onnx_import.model.request import Request
from graphc.onnx_import.narrowing import Assumptions
from graphc.onnx_import.refusals import NoFormula, Unsettled
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.specs.importing import no_sizes_fit, with_sizes_to_try
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.types.sizes import Bounds, Condition
from graphc_schema.types.sizes.proofs import refutations

Check: TypeAlias = Callable[[Imported, str], list[Diagnostic]]
"""Builds a spec under a name, and gives its errors."""

_MOST_DEAD_ENDS = 8


def convert_model(request: Request, check: Check) -> Imported:
    """Raises `SpecError`, with every refusal."""
    search, start = _Search(request, check), _first_assumptions(request)
    with deep_recursion(), collection_paused():
        if start.given:
            with suppress(SpecError):
                return search.settled(start)
        # What cannot be had for all values of a dimension may still be had for the given one.
        return search.settled(start.pinned())


def _first_assumptions(request: Request) -> Assumptions:
    given = {name: size for name, size in request.sizes.items() if name not in request.frozen_sizes}
    bounds = {
        name: request.bounds.get(name, Bounds(min(given.get(name, 1), 1)))
        for name in request.size_names.values()
    }
    found = Assumptions(bounds, given, request.bounds.keys(), frozenset(given))
    for name, formula in [*request.formulas.items(), *request.frozen_sizes.items()]:
        found = found.defining(name, formula)
    return found


class _Search:
    def __init__(self, request: Request, check: Check) -> None:
        self._request, self._check = request, check
        self._frozen: set[str] = set()

    def settled(self, start: Assumptions) -> Imported:
        """Where a demand can be met in several ways, the next is tried if one leads nowhere."""
        pending, failures = [start], list[SpecError]()
        while pending and len(failures) < _MOST_DEAD_ENDS:
            attempt = Attempt(self._request, assumed := pending.pop(), self._frozen)
            try:
                if imported := self._convert(attempt):
                    assumed = assumed.with_params(attempt.conversion.params)
                    return self._allowing_zero(assumed, self._checked(imported, assumed))
                pending.append(assumed)
            except Unsettled as demand:
                pending += reversed(ways := assumed.narrowed(demand.claims))
                if not ways:
                    fault = no_sizes_fit(demand.part, str(demand.claims[0]))
                    failures.append(SpecError(fault.at(self._request.span).diagnostics))
            except NoFormula as found:
                wider = assumed.with_bounds({found.text: Bounds(0)})
                pending.append(wider.with_params([found.text, *found.names]))
            except SpecError as error:
                failures.append(error)
                if not attempt.conversion.faults and assumed.open_names:
                    # The compiler cannot follow the sizes, so it is to build for each.
                    pending.append(assumed.with_params(assumed.open_names))
                elif attempt.conversion.faults and not attempt.conversion.depends_on_sizes:
                    raise
        if assumed is start or not start.open_names:
            raise failures[0]
        raise SpecError(map(with_sizes_to_try, failures[0].diagnostics))

    def _convert(self, attempt: Attempt) -> Imported | None:
        """None if a parameter, or an input with a default, was found to decide a shape. From now on
        it is a constant."""
        conversion = attempt.conversion
        if imported := attempt.run():
            return imported
        if deciding := conversion.deciding_inputs & conversion.unfrozen:
            self._frozen |= deciding
            return None
        span, faults = self._request.span, report_of(conversion.faults)
        raise SpecError(dict.fromkeys(fault.at(span).diagnostic for fault in faults))

    def _checked(self, imported: Imported, assumed: Assumptions) -> Imported:
        """With defaults for its params. Types do not show every demand: the compiler also knows
        which positions an index can hold."""
        failures = []
        for defaults in assumed.defaults_to_try():
            spec = imported.with_params(defaults)
            with refutations() as claims:
                failures.append(self._check(spec, self._request.span.file))
            if not failures[-1]:
                return spec
            margins = [m for x in claims if isinstance(x, Condition) for m in margins_of(x)]
            if isinstance(claim := assumed.truth(margins), Condition):
                raise Unsettled(claim)
        raise SpecError(failures[0])

    def _allowing_zero(self, assumed: Assumptions, imported: Imported) -> Imported:
        """Lets each dimension be 0 for which that changes nothing else in the spec, or which the
        model itself tests for 0."""

        def allow(names: Sequence[str]) -> None:
            nonlocal assumed, imported
            wider = assumed.with_bounds({x: assumed.bounds[x]._replace(min=0) for x in names})
            with suppress(Unsettled, NoFormula, SpecError):
                found = Attempt(self._request, wider, self._frozen).run()
                is_tested = found and len(names) == 1 and found.guards > imported.guards
                if found and (is_tested or found.computes_as(imported)):
                    assumed, imported = wider, self._checked(found, wider)
                    return
            if half := len(names) // 2:
                allow(names[:half])
                allow(names[half:])

        least = {name for name, bounds in assumed.bounds.items() if bounds.min == 1}
        if names := sorted(least.difference(assumed.declared)):
            allow(names)
        return imported
