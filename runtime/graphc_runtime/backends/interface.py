"""What a session needs from a back end."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import backend_cannot_run, op_not_supported
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import found_at
from graphc_schema.types import Array


class Executable(Protocol):
    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        """Takes the inputs and then the variables, and changes none of them. Gives the outputs and
        then the updated variables, as arrays that share memory with nothing. Raises `Fault`.
        The session has checked the inputs' shapes, from which `Ir.sizes_in` reads the sizes.
        One that is also an `UpdatesInPlace` is asked for that by a run whose updates are kept.

        An updated variable may stay on a device, as any object with a `shape` that `np.asarray`
        reads and that never changes. Later runs get that object back."""

    def close(self) -> object: ...


Compile: TypeAlias = Callable[[Ir], Executable]
Options: TypeAlias = Mapping[str, object]


class Backend(NamedTuple):
    prepare: Callable[..., Compile]
    """Takes the options that were given, by name. Raises `BackendError` if it could run nothing."""
    options: tuple[str, ...] = ()
    summary: str = ""
    describe: Callable[..., Mapping[str, object]] = lambda: {"numpy": np.__version__}
    """Once `prepare` has passed, and with the same options: its versions and hardware, as strings
    or lists of them. Raises `BackendError` if the hardware is missing, and acquires none."""
    divide: Callable[[Options, int | None, int], Options] = lambda options, cores, replicas: options
    """The options for each of several replicas that share a process, and perhaps only some of its
    machine's cores."""
    replicates: bool = False
    """Whether it runs all the replicas itself, on arrays that have a row for each."""
    takes_sizes: bool = False
    """Whether one build serves all sizes. Any other back end is given a pinned program."""


def unavailable(reason: str, help: str | None = None) -> BackendError:
    """To raise where a library or a device is missing, or an option is wrong."""
    return BackendError(backend_cannot_run(reason, help).diagnostics)


def unsupported(op: Op, reason: str) -> BackendError:
    """To raise while compiling. It points at the op in the user's spec."""
    return BackendError(found_at(op_not_supported(op.definition.name, reason), op).diagnostics)
