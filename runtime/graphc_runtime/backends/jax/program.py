"""A program that XLA compiles for each choice of sizes."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from graphc_runtime import thresholds
from graphc_runtime.backends.jax.checking import Failure, Status
from graphc_runtime.backends.jax.computation import Computation, error_of, own_settings
from graphc_runtime.backends.jax.devices import fault_of
from graphc_runtime.backends.jax.fetching import Parcels
from graphc_runtime.backends.jax.preparing import at_sizes, prepared
from graphc_runtime.backends.jax.replicas import Team
from graphc_runtime.backends.jax.stopping import Stopper
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import out_of_memory
from graphc_schema.diagnostics.specs.limits import MAX_TENSOR_BYTES
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Data
from graphc_schema.types import Array, Size

_Pairs = tuple[tuple[str, int], ...]
_Outcome = tuple[list[Any], Status | None, dict[str, Any]]

_MOST_KEPT_BUILDS = 64
# XLA would skip the rounding of a half that is widened again.
_OPTIONS: dict[str, Any] = {"xla_allow_excess_precision": False}
_REFUSALS = jax.errors.JaxRuntimeError, NotImplementedError


class _Build:
    def __init__(
        self, computation: Computation, constants: Sequence[Any], stopper: Stopper
    ) -> None:
        self.computation, self._constants, self._stopper = computation, constants, stopper
        ir, team = computation.ir, computation.team
        given = [
            jax.ShapeDtypeStruct(info.fixed_shape, info.dtype.numpy, sharding=team.sharding(rows))
            for info, rows in zip(
                map(ir.fed_info, [*ir.main.inputs, *ir.variables]),
                computation.has_rows,
                strict=True,
            )
        ]
        brake = stopper.kind(team).argument if computation.needs_brake else None
        self.parcels = Parcels(len(ir.main.outputs), team.replicas == 1)
        function = jax.jit(self._traced, out_shardings=team.sharding(True))
        compiled = function.lower(brake, constants, *given).compile(_OPTIONS)
        is_wide = any(x.dtype.itemsize == 8 for x in (*constants, *given))
        self._compiled: Callable[..., Any] = partial(_in_x64, compiled) if is_wide else compiled

    def _traced(self, *given: Any) -> _Outcome:
        """JAX makes a plain tuple faster than a named one."""
        results, status, found = self.computation(*given)
        return self.parcels.packed(results), status, found

    def run(self, arguments: Sequence[Any]) -> _Outcome:
        if self.computation.needs_brake:
            return self._stopper.run(self._run, arguments)
        return self._run(arguments, None)

    def _run(self, arguments: Sequence[Any], brake: Any) -> _Outcome:
        try:
            outcome: _Outcome = self._compiled(brake, self._constants, *arguments)
        except ValueError as error:
            # After the first call, this is how JAX raises a failure of XLA.
            raise jax.errors.JaxRuntimeError(str(error)) from error
        # All results are ready at once, and a failure of the device must not wait for a reader.
        results, status, _ = outcome
        if results:
            results[-1].block_until_ready()
        elif status:
            status.passed.block_until_ready()
        return outcome


def _in_x64(function: Callable[..., Any], *arguments: Any) -> Any:
    with jax.enable_x64(True):
        return function(*arguments)


class JaxProgram:
    """A build only tells whether a check has failed. Another repeats the run to tell which."""

    def __init__(self, ir: Ir, devices: Sequence[Any]) -> None:
        self._ir, self._team = prepared(ir), Team(ir.target.replicas, devices)
        self._stopper = Stopper(self._team)
        self._rooms = dict.fromkeys(self._ir.sizes.found, thresholds.FIRST_ROOM)
        self._lock = threading.Lock()
        self._build = lru_cache(_MOST_KEPT_BUILDS)(self._new_build)
        self._shared: dict[Data, Any] = {
            x.require_data(): None
            for graph in self._ir.graphs
            for x in graph.tensors.values()
            if x.is_constant
        }
        """The constants that do not depend on sizes, once they are on the device."""
        self._fixed: dict[int, tuple[Array, Any]] = {
            at: (np.empty(0), None)
            for at, x in enumerate(self._ir.variables, len(ir.main.inputs))
            if x not in self._ir.main.updates
        }
        """The variables that no run updates, on the host and on the device."""
        if not ir.sizes.bounds:
            try:
                self._build((), (*self._rooms.items(),), bool(self._rooms))
            except _REFUSALS as error:
                raise BackendError(fault_of(error, devices[0]).diagnostics) from None

    def _new_build(self, sizes: _Pairs, rooms: _Pairs, keeps_record: bool) -> _Build:
        ir, kind = at_sizes(self._ir, dict(sizes)), self._stopper.kind
        computation = Computation(
            ir, self._team, dict(rooms), keeps_record=keeps_record, brake=kind
        )
        with self._lock, own_settings():
            return _Build(computation, [*map(self._sent, computation.constants)], self._stopper)

    def _sent(self, data: Data) -> Any:
        if (sent := self._shared.get(data)) is None:
            sent = jax.device_put(data.array, self._team.sharding(False))
            if data in self._shared:
                self._shared[data] = sent
        return sent

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        ir = self._ir
        sizes = (*ir.sizes_in([x.shape for x in arguments]).items(),) if ir.sizes.bounds else ()
        try:
            given = self._resident(arguments) if self._fixed else arguments
            build, (results, _, found) = self._passed(sizes, given)
            build.parcels.unpack(results)
        except _REFUSALS as error:
            raise fault_of(error, self._team.devices[0]) from None
        if found:
            count = len(ir.main.outputs)
            results[:count] = _without_padding(build.computation.ir, results[:count], found)
        return results

    def _resident(self, arguments: Sequence[Array]) -> Sequence[Any]:
        given = [*arguments]
        for at, (array, sent) in self._fixed.items():
            if array is not given[at]:
                with jax.enable_x64(True):
                    sent = jax.device_put(given[at], self._team.sharding(self._team.replicas > 1))
                self._fixed[at] = given[at], sent
            given[at] = sent
        return given

    def _passed(self, sizes: _Pairs, arguments: Sequence[Any]) -> tuple[_Build, _Outcome]:
        rooms, keeps_record = self._rooms, bool(self._rooms)
        while True:
            build = self._build(sizes, (*rooms.items(),), keeps_record)
            _, status, sizes_found = outcome = build.run(arguments)
            # Not before now, since there may be no memory for them.
            self._rooms = rooms
            if status is None or all(np.asarray(status.passed).flat):
                return build, outcome
            if keeps_record:
                failures = build.computation.failures(status.record)
                if not (more := _more_room(failures)):
                    raise error_of(failures)
                # Others that are full would each cost one more build.
                for name, found in sizes_found.items():
                    if np.asarray(found).max() >= rooms[name]:
                        more.setdefault(name, max(rooms[name], *more.values()))
                rooms = rooms | more
            keeps_record = True

    def close(self) -> None:
        self._build.cache_clear()
        self._shared, self._fixed = {}, {}


def _more_room(failures: Sequence[Failure | None]) -> dict[str, int]:
    rooms: dict[str, int] = {}
    for check, value, _ in filter(None, failures):
        if isinstance(check.demand, Size):
            if value > MAX_TENSOR_BYTES:
                raise check.placed(out_of_memory())
            rooms[str(check.demand)] = max(rooms.get(str(check.demand), 0), 2 * value)
    return rooms


def _without_padding(ir: Ir, outputs: Sequence[Array], found: Mapping[str, Any]) -> list[Array]:
    """No output of replicas has any."""
    sizes = {name: np.asarray(value).item(0) for name, value in found.items()}
    return [
        x if y.info.is_fixed else x[(*map(slice, y.info.pinned(sizes).fixed_shape),)].copy()
        for x, y in zip(outputs, ir.main.outputs, strict=True)
    ]
