"""The declarations of sizes, and the assertions that narrow them."""

from __future__ import annotations

from graphc.compiler.lower.coercion import static_integer
from graphc.compiler.lower.context import Context
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import describe
from graphc.compiler.tree import Assertion, Definition, Settings
from graphc_schema.diagnostics.specs.sizing import impossible_bounds, size_out_of_bounds
from graphc_schema.types import Size
from graphc_schema.types.sizes import Bounds, Condition, Truth, equal
from graphc_schema.types.sizes.proofs import refuted

_RELATE = "relate two sizes in an assertion, as in `assert: [m <= n]`"


def define_size(cx: Context, definition: Definition) -> None:
    """One that is pinned, or that the call of an imported file gives, must be in bounds."""
    settings: Settings = definition.content
    name, path = definition.name, definition.paths[0]
    bounds = Bounds(
        **{
            key: static_integer(cx, expr, f"`{key}`", int(key == "multiple_of"), _RELATE)
            for key, expr in settings.values.items()
        }
    )
    if not bounds.allowed:
        raise impossible_bounds(name)
    if (given := cx.values.get(path, ...)) is ...:
        cx.build.bounds[name] = bounds
        if name not in cx.build.ir.sizes:
            raise Poisoned
        cx.values.put(path, cx.build.ir.sizes[name])
        return
    if isinstance(given, bool) or not isinstance(given, int | Size):
        raise size_out_of_bounds(name, describe(given), "an integer")
    claim = (given >= bounds.min) & equal(given % bounds.multiple_of, 0)
    claim &= bounds.max is None or given <= bounds.max
    if not cx.ensures(claim, f"the size `{name}` is {bounds}", definition.span):
        raise refuted(size_out_of_bounds(name, given, str(bounds)), cx.frame.known, claim)


def assume(cx: Context, condition: Truth, assertion: Assertion) -> bool:
    """Takes an assertion of the main graph as a premise, if some sizes meet it."""
    build, span = cx.build, assertion.condition.span
    if cx.frame is not build.main or cx.namespace is not build.file.main.body:
        return False
    if not isinstance(condition, Condition) or (build.asserted & condition) is False:
        return False
    build.asserted &= condition
    if all(premise.span != span for premise in build.ir.sizes.premises):
        build.premises.append(condition.as_premise(assertion.text, span))
    return True
