"""The work and the memory of two programs, at the same sizes where both allow them."""

from __future__ import annotations

from collections.abc import Mapping

from graphc.compilation import Compilation
from graphc.tools.diff.changes import Amount, Cost
from graphc.tools.inspection.amounts import Amounts, spelled
from graphc.tools.inspection.cost import cost_of
from graphc.tools.inspection.memory import bytes_of, constant_bytes, peak_bytes
from graphc_runtime.transforms.flatten import flatten
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types.sizes import Sizes
from graphc_schema.types.sizes.polynomial import Polynomial

_TRIPS = 100


def costs(old: Compilation, new: Compilation) -> list[Cost]:
    shared = _near(new.ir.sizes, old.ir.sizes.typical)
    before, after = _amounts(old, _near(old.ir.sizes, shared)), _amounts(new, shared)
    return [Cost(name, before[name], after[name]) for name in before]


def _near(sizes: Sizes, wanted: Mapping[str, int]) -> dict[str, int]:
    return sizes.typical | sizes.near(lambda name, _: wanted.get(name, sizes.typical[name]))


def _amounts(program: Compilation, sizes: Mapping[str, int]) -> dict[str, Amount]:
    ir = program.ir
    amounts, replicas = Amounts(ir.sizes), ir.target.replicas
    with deep_recursion():
        flat = flatten(ir)
    held = sum((bytes_of(info, amounts) for info in program.variables.values()), Polynomial())
    rivals = {
        **{name: [total * replicas] for name, total in cost_of(flat, amounts).items()},
        "constants": [Polynomial.of(constant_bytes(ir))],
        "variables": [held],
        "peak": [peak * replicas for peak in peak_bytes(ir, amounts)],
    }
    values = amounts.values_at(sizes)

    def amount(highest: list[Polynomial]) -> Amount:
        formula = spelled(*highest)
        if isinstance(formula, int):
            return Amount(formula, None, {})
        # What no size decides is the number of a loop's trips.
        trips = {name: _TRIPS for p in highest for name in p.variables if name not in values}
        at = {name: sizes[name] for name in (*ir.sizes, *ir.sizes.found)} | trips
        return Amount(max(p.at({**values, **trips}) for p in highest), formula, at)

    return {name: amount(highest) for name, highest in rivals.items()}
