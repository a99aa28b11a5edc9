"""A program as generated Python, loaded into this process."""

import itertools
import linecache
import re
import weakref
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any

import numpy as np

from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.journals import Journal, UpdatesInPlace
from graphc_runtime.backends.numpy.generator import ENTRY_POINT, generate_module
from graphc_runtime.failures import FAILURES, as_fault
from graphc_runtime.transforms.common_subexpressions import merge_common_subexpressions
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.flatten import flatten
from graphc_runtime.transforms.hoist import hoist_invariants
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import (
    division_by_zero,
    index_out_of_range,
    out_of_memory,
)
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.types import Array

_serial_numbers = itertools.count()
_OUT_OF_BOUNDS = re.compile(r"index (-?\d+) is out of bounds .*size (\d+)")
_TOO_LARGE = re.compile("array is too big|Maximum allowed|iterator is too large")


class _Journal(Journal):
    def __init__(self, value: Array) -> None:
        super().__init__(value)
        self._entries: list[tuple[Any, Array]] = []

    def save(self, subscript: Any) -> None:
        parts = subscript if isinstance(subscript, tuple) else (subscript,)
        # An index's buffer may take another result before the run ends.
        kept = tuple([x.copy() if isinstance(x, np.ndarray) else x for x in parts])
        self._entries.append((kept, self.array[subscript].copy()))

    def restore(self, target: Array) -> None:
        for subscript, old in reversed(self._entries):
            target[subscript] = old

    def clear(self) -> None:
        self._entries = []


class SimulatedProgram(UpdatesInPlace[_Journal]):
    def __init__(self, ir: Ir) -> None:
        with deep_recursion(), collection_paused():
            self._module = generate_module(_simplified(ir))
        super().__init__(ir, [*self._module.journals])
        self.source = self._module.source
        self._filename = f"<graphc simulator {next(_serial_numbers)}>"
        namespace: dict[str, Any] = dict(self._module.globals)
        exec(compile(self.source, self._filename, "exec"), namespace)
        self._main = np.errstate(all="ignore")(namespace[ENTRY_POINT])
        # So that tracebacks and profilers show the generated lines.
        lines = self.source.splitlines(True)
        linecache.cache[self._filename] = len(self.source), None, lines, self._filename
        self.close = weakref.finalize(self, linecache.cache.pop, self._filename, None)

    def journal_for(self, value: Array) -> _Journal:
        return _Journal(value)

    def run_in_place(
        self, arguments: Sequence[Array], journals: Mapping[str, _Journal]
    ) -> Sequence[Array]:
        try:
            results: Sequence[Array] = self._main(*arguments, *map(journals.get, self.in_place))
        except (*FAILURES, IndexError, ValueError, ZeroDivisionError) as error:
            fault = _as_fault(error)
            for op in reversed(self._running_ops(error.__traceback__)):
                fault = located(fault, op)
            raise fault from None
        return results

    def _running_ops(self, trace: TracebackType | None) -> list[Op]:
        """The sites that led to a failure, outermost first, and then the op that failed."""
        ops: list[Op] = []
        while trace:
            if trace.tb_frame.f_code.co_filename == self._filename:
                ops += self._module.ops_by_line[(trace.tb_lineno or 1) - 1]
            trace = trace.tb_next
        return ops


def _simplified(ir: Ir) -> Ir:
    """What flattening precomputes for fixed shapes, such as a mask, is left to the run where sizes
    decide it. It should then not be computed in each trip, or for each call. Nor should a
    factorisation that both a composite and its derivative have turned out to hold."""
    ir = flatten(ir)
    if ir.sizes or any(op.definition in FALLBACKS for graph in ir.graphs for op in graph.ops):
        return remove_dead_code(merge_common_subexpressions(hoist_invariants(ir)))
    return ir


def _as_fault(error: BaseException) -> Fault:
    """Generated code leaves the commonest checks to Python and numpy, which make them anyway."""
    if isinstance(error, ZeroDivisionError):
        return division_by_zero()
    if isinstance(error, FAILURES):
        return as_fault(error)
    if _TOO_LARGE.match(str(error)):
        return out_of_memory()
    if found := _OUT_OF_BOUNDS.search(str(error)):
        return index_out_of_range(int(found[1]), int(found[2]))
    raise error


NUMPY = Backend(lambda: SimulatedProgram, summary="the simulator", takes_sizes=True)
