"""Keeps Ctrl-C and timeouts working. XLA cannot be interrupted, so a loop that may take long looks
at a brake on its way."""

import math
import threading
import time
import weakref
from collections.abc import Callable, MutableMapping
from functools import cache, partial
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from graphc_runtime.backends.jax.replicas import Team
from graphc_runtime.backends.waiting import run_stoppably
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite

_Given = TypeVar("_Given")
_Result = TypeVar("_Result")

_SECONDS_BETWEEN_LOOKS = 0.02
_IDLE_LOOKS = 50
_WORK_PER_OP = 64
# A CPU shares an array that starts on a cache line with the host.
_FLAGS = 64


class Workload:
    """The most elementwise steps that graphs and ops can take. Without a bound, infinity."""

    def __init__(self) -> None:
        self.of_graph = cache(self._of_graph)

    def _of_graph(self, graph: Graph) -> float:
        return sum([self.of_op(op) for op in graph.ops])

    def of_op(self, op: Op) -> float:
        if not isinstance(site := op.site, LoopSite):
            return _WORK_PER_OP + max(map(self.of_graph, op.called_graphs), default=op.work)
        if not isinstance(trips := site.static_trips, int):
            return math.inf
        return trips * float(_WORK_PER_OP + self.of_graph(site.body)) if trips > 0 else 0


class SharedBrake:
    """Flags in the host's memory, which a program on one CPU device reads on each trip."""

    LEAST_WORK = 2.0**32

    def __init__(self, team: Team) -> None:
        memory = np.zeros(2 * _FLAGS, np.uint8)
        self._flags = memory[-memory.ctypes.data % _FLAGS :][:_FLAGS]
        self.argument = jax.device_put(self._flags, team.sharding(False), may_alias=True)

    @property
    def is_shared(self) -> bool:
        return bool(self.argument.unsafe_buffer_pointer() == self._flags.ctypes.data)

    def pull(self) -> None:
        self._flags.fill(1)

    @staticmethod
    def is_pulled(argument: Array, trip: Array, work: float) -> Array:
        """If each trip read the same flag, a compiler would read it once."""
        at = trip & (_FLAGS - 1)
        return lax.dynamic_index_in_dim(argument, at, 0, False, allow_negative_indices=False) != 0


class AskedBrake:
    """A device asks the host about it now and then. That makes a loop slower on a GPU, where one
    with a fixed count otherwise never waits for the host."""

    LEAST_WORK = 2.0**40
    _WORK_BETWEEN_QUESTIONS = 2**22
    _alive: ClassVar[MutableMapping[bytes, "AskedBrake"]] = weakref.WeakValueDictionary()

    def __init__(self, team: Team) -> None:
        key = np.array([id(self)], np.uint64).view(np.uint8)
        self._alive[key.tobytes()], self._is_pulled = self, False
        self.argument = jax.device_put(key, team.sharding(False))

    def pull(self) -> None:
        self._is_pulled = True

    @classmethod
    def is_pulled(cls, argument: Array, trip: Array, work: float) -> Array:
        def answer(key: Any, trip: Any) -> np.bool_:
            brake = cls._alive.get(np.asarray(key).tobytes())
            return np.bool_(brake is None or brake._is_pulled)

        def ask() -> Any:
            # The trip's number keeps the question in the loop.
            flag = jax.ShapeDtypeStruct((), bool)
            return jax.pure_callback(answer, flag, argument, trip.astype(jnp.int32))

        period = max(1, int(cls._WORK_BETWEEN_QUESTIONS / (work + _WORK_PER_OP)))
        return lax.cond(trip % period == period - 1, ask, lambda: jnp.bool_(False))


Brake = SharedBrake | AskedBrake


def kind_of_brake(team: Team) -> type[Brake]:
    is_host = [device.platform for device in team.devices] == ["cpu"]
    return SharedBrake if is_host and SharedBrake(team).is_shared else AskedBrake


class _Watchdog:
    """Pulls the brakes that it has held for two of its looks. Its thread ends when it is idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[Brake, int] = {}
        self._looks = self._last_look = 0

    def hold(self, brake: Brake) -> None:
        with self._lock:
            if self._looks >= self._last_look:
                threading.Thread(target=self._watch, name="jax watchdog", daemon=True).start()
            self._held[brake], self._last_look = self._looks + 2, self._looks + _IDLE_LOOKS

    def release(self, brake: Brake) -> bool:
        """Whether that was in time."""
        with self._lock:
            return self._held.pop(brake, None) is not None

    def _watch(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            with self._lock:
                self._looks += 1
                for brake in [brake for brake, due in self._held.items() if due <= self._looks]:
                    del self._held[brake]
                    brake.pull()
                if self._looks >= self._last_look:
                    return


class Stopper:
    """Has another thread make a run, so that an exception can reach this one and pull the brake.
    That would slow down short runs. So after one, the next is made here, and begun again over there
    if it is not short too."""

    def __init__(self, team: Team) -> None:
        self.kind, self._team = kind_of_brake(team), team
        self._idle: list[Brake] = []
        self._watchdog, self._was_short = _Watchdog(), False

    def run(self, work: Callable[[_Given, Array], _Result], given: _Given) -> _Result:
        """`work` also takes the brake's argument."""
        if self._was_short:
            self._watchdog.hold(brake := self._new_brake())
            result = work(given, brake.argument)
            if self._watchdog.release(brake):
                self._idle.append(brake)
                return result
        brake, started = self._new_brake(), time.monotonic()
        result = run_stoppably(partial(work, given, brake.argument), brake.pull)
        self._idle.append(brake)
        self._was_short = time.monotonic() - started < _SECONDS_BETWEEN_LOOKS / 2
        return result

    def _new_brake(self) -> Brake:
        try:
            return self._idle.pop()
        except IndexError:
            return self.kind(self._team)
