"""The function that `Program.to_jax` gives."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from graphc_runtime.arguments import Arguments
from graphc_runtime.backends.jax.functions.forms import Derive, Family, Form
from graphc_runtime.backends.jax.functions.naming import by_name, inputs_by_name
from graphc_runtime.backends.jax.functions.primitive import call
from graphc_runtime.feeds import conform, for_each_replica
from graphc_schema.diagnostics.errors import BackendError, InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.accelerating import needs_x64, output_of_found_size
from graphc_schema.diagnostics.runs.feeding import unknown_feed, unreadable_feed, wrong_feed_dtype
from graphc_schema.diagnostics.runs.running import bad_backend_option
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import DType, TensorInfo
from graphc_schema.types.sizes import found_in


class JaxFunction:
    """A program for `jax.jit`, `grad`, `vmap` and their kin. It keeps no state."""

    def __init__(self, ir: Ir, derive: Derive, room: object, on_failure: object) -> None:
        with raising(BackendError):
            if not (room is None or (type(room) is int and room > 0)):
                raise bad_backend_option("jax", "room", "must be a positive integer", None)
            if on_failure not in ("raise", "nan"):
                raise bad_backend_option("jax", "on_failure", 'must be "raise" or "nan"', None)
            for label, tensor in zip(ir.output_labels, ir.main.outputs, strict=True):
                if found_in(tensor.info.shape):
                    raise output_of_found_size(label, tensor.info).at(tensor.span)
        self._ir, self._arguments = ir, Arguments(ir)
        self._family = Family(ir, derive, room, on_failure == "raise")
        self.__name__ = ir.name

    @property
    def variables(self) -> dict[str, Array]:
        """Their initial values."""
        return self._variables({})

    def __call__(
        self, /, inputs: Any = None, variables: Any = None, *others: Any, **named: Any
    ) -> dict[str, Array]:
        """The outputs by label. Inputs come in a mapping or as keywords. A variable that is not
        given has its initial value."""
        return self.step(inputs, variables, *others, **named)[0]

    def step(
        self, /, inputs: Any = None, variables: Any = None, *others: Any, **named: Any
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """The outputs, and all the variables after their updates."""
        ir = self._ir
        with raising(InputError):
            given = inputs_by_name([x.id for x in ir.main.inputs], inputs, others, named)
        fed = self._inputs(given)
        state = self._variables({} if variables is None else variables)
        sizes = ir.sizes_in([x.shape for x in fed])
        for at, tensor in enumerate(ir.main.inputs):
            if ir.target.replicas > 1 and not ir.has_replica_axis(tensor):
                fed[at] = jnp.broadcast_to(fed[at], (ir.target.replicas, *fed[at].shape))
        names = [*ir.output_labels, *(variable.id for variable in ir.main.updates)]
        kinds = tuple(
            jax.ShapeDtypeStruct(ir.replicated(y.info.pinned(sizes)).fixed_shape, _dtype(name, y))
            for name, y in zip(names, ir.main.results, strict=True)
        )
        results = call(Form(self._family, (*sizes.items(),), kinds), [*fed, *state.values()])
        pairs, count = [*zip(names, results, strict=True)], len(ir.output_labels)
        return dict(pairs[:count]), state | dict(pairs[count:])

    def _inputs(self, inputs: Mapping[str, Any]) -> list[Array]:
        likenesses = {name: _likeness(x) for name, x in inputs.items()}
        pairs = zip(self._ir.main.inputs, self._arguments.of(likenesses), strict=True)
        return [_converted(x, inputs.get(x.id), checked) for x, checked in pairs]

    def _variables(self, given: Mapping[str, Any]) -> dict[str, Array]:
        ir, state = self._ir, {}
        with raising(InputError):
            if not isinstance(given, Mapping):
                raise unreadable_feed(
                    "the variables", "they are not a mapping from names to arrays"
                )
            given = by_name("variable", given.items())
            for x in ir.variables:
                info = ir.fed_info(x)
                value = _likeness(given[x.id]) if x.id in given else for_each_replica(x.data, info)
                checked = conform(value, info, f"variable `{x.id}`")
                state[x.id] = _converted(x, given.get(x.id), checked)
            if strangers := [name for name in given if name not in state]:
                raise unknown_feed("variable", strangers[0], state)
        return state

    def __repr__(self) -> str:
        return f"<JaxFunction {self._ir.name}>"


def _likeness(value: Any) -> Any:
    """For the checks of a session, which cannot read an array that is being traced."""
    if not isinstance(value, Array):
        return value
    return np.broadcast_to(np.zeros((), value.dtype), value.shape)


def _dtype(name: str, tensor: Tensor) -> Any:
    """As the caller's configuration of JAX has it."""
    dtype = jax.dtypes.canonicalize_dtype(tensor.info.dtype.numpy)
    if tensor.info.dtype is DType.F64 and dtype != np.float64:
        raise BackendError(needs_x64(name).at(tensor.span).diagnostics)
    return dtype


def _converted(tensor: Tensor, given: Any, checked: Any) -> Array:
    dtype, what = _dtype(tensor.id, tensor), f"`{tensor.id}`"
    with raising(InputError, tensor.span):
        if not isinstance(given, Array):
            return jnp.asarray(conform(checked, TensorInfo(dtype.name, checked.shape), what))
        if not (tensor.info.dtype.is_float or np.can_cast(given.dtype, dtype)):
            fix = "its values may not fit: convert it with `astype`"
            raise wrong_feed_dtype(what, tensor.info.dtype, given.dtype, fix)
    return given.astype(dtype)
