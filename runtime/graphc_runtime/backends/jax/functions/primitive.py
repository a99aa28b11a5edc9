"""To JAX, a program is one primitive, whose derivatives are those that graphc makes of it.

So they follow a spec's own rules and go back through any loop, and the caller's configuration of
JAX never meets the 64-bit integers within.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec

from graphc_runtime.backends.jax.computation import own_settings
from graphc_runtime.backends.jax.functions.forms import Derivative, Form

_PROGRAM = Primitive("graphc")
_PROGRAM.multiple_results = True


def call(form: Form, arguments: Sequence[Any]) -> list[Array]:
    """Within `shard_map`, all results vary along the axes that any argument does."""
    own = [jax.typeof(x).manual_axis_type.varying for x in arguments]
    arguments = [
        lax.pcast(x, (*lacking,), to="varying")
        if (lacking := frozenset().union(*own) - axes)
        else x
        for x, axes in zip(arguments, own, strict=True)
    ]
    return _PROGRAM.bind(*arguments, form=form)


def _types(*arguments: ShapedArray, form: Form) -> list[ShapedArray]:
    if not arguments or not (varying := arguments[0].manual_axis_type).varying:
        return [*map(_plain, form.results)]
    sharding = NamedSharding(arguments[0].sharding.mesh, PartitionSpec())
    return [
        ShapedArray(y.shape, y.dtype, sharding=sharding, manual_axis_type=varying)
        for y in form.results
    ]


def _plain(kind: Any) -> ShapedArray:
    return ShapedArray(kind.shape, kind.dtype)


def _lowered(context: Any, *arguments: Any, form: Form) -> Any:
    context = context.replace(avals_in=[*map(_plain, context.avals_in)])
    with own_settings():
        return mlir.lower_fun(form.staged, multiple_results=True)(context, *arguments)


def _forwards(arguments: Sequence[Array], tangents: Sequence[Any], *, form: Form) -> Any:
    results = call(form, arguments)
    moving = tuple(at for at, x in enumerate(tangents) if _is_given(x))
    moved = tuple(at for at, y in enumerate(results) if moving and _is_float(y))
    derived = replace(
        form,
        results=tuple(form.results[at] for at in moved),
        chain=(*form.chain, Derivative(True, moving, moved)),
        mapped=tuple((*flags, *(flags[at] for at in moving)) for flags in form.mapped),
    )
    found = call(derived, [*arguments, *(tangents[at] for at in moving)]) if moved else []
    zeros = {at: ad.Zero(jax.typeof(y).to_tangent_aval()) for at, y in enumerate(results)}
    return results, [*(zeros | dict(zip(moved, found, strict=True))).values()]


def _transposed(gradients: Sequence[Any], *given: Any, form: Form) -> list[Array | None]:
    """JAX goes back by transposing the way forwards, which so never has to be made."""
    if not (form.chain and form.chain[-1].is_forward):
        raise NotImplementedError("a program can be transposed only by `jax.vjp`")
    _, moving, moved = form.chain[-1]
    count = len(given) - len(moving)
    wanted = [at for at in range(count, len(given)) if ad.is_undefined_primal(given[at])]
    if not (seeded := [at for at, y in enumerate(gradients) if _is_given(y)]):
        return [None] * len(given)
    lengths = form.results[0].shape[: len(form.mapped)]
    # Each row of a `vmap` has its own gradient, also of what the rows share.
    shared = {
        at: tuple(axis for axis, flags in enumerate(form.mapped[::-1]) if not flags[at])
        for at in wanted
    }

    def kind(at: int) -> jax.ShapeDtypeStruct:
        own = given[at].aval
        return jax.ShapeDtypeStruct(
            lengths + own.shape[len(lengths) - len(shared[at]) :], own.dtype
        )

    back = Derivative(
        False, tuple(moving[at - count] for at in wanted), tuple(moved[at] for at in seeded)
    )
    derived = replace(
        form,
        results=tuple(map(kind, wanted)),
        chain=(*form.chain[:-1], back),
        mapped=tuple((*flags[:count], *[True] * len(seeded)) for flags in form.mapped),
    )
    found = call(derived, [*given[:count], *(gradients[at] for at in seeded)])
    totals = {at: x.sum(shared[at]) for at, x in zip(wanted, found, strict=True)}
    return [totals.get(at) for at in range(len(given))]


def _mapped(arguments: Sequence[Array], axes: Sequence[int | None], *, form: Form) -> Any:
    pairs = zip(arguments, axes, strict=True)
    arguments = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    flags = tuple(axis is not None for axis in axes)
    rows = len(arguments[flags.index(True)])
    kinds = tuple(jax.ShapeDtypeStruct((rows, *y.shape), y.dtype) for y in form.results)
    results = call(replace(form, results=kinds, mapped=(*form.mapped, flags)), arguments)
    return results, [0] * len(results)


def _is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def _is_given(derivative: Any) -> bool:
    return not isinstance(derivative, ad.Zero) and _is_float(derivative)


_PROGRAM.def_impl(lambda *arguments, form: form.run(*arguments))
_PROGRAM.def_abstract_eval(_types)
mlir.register_lowering(_PROGRAM, _lowered)
ad.primitive_jvps[_PROGRAM] = _forwards
ad.primitive_transposes[_PROGRAM] = _transposed
batching.primitive_batchers[_PROGRAM] = _mapped
