"""Runs the programs on a back end and on the interpreter, and says where the two differ."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from graphc.compilation import BuildRequest
from graphc.tools.conformance.ops import Use, inputs_for, uses_in
from graphc_runtime.backends.interface import Backend, Options
from graphc_runtime.backends.registry import find_backend
from graphc_runtime.choosing import open_session
from graphc_runtime.session import Session
from graphc_schema.composites import EXPANSIONS
from graphc_schema.diagnostics.errors import Error, InputError, RunError
from graphc_schema.diagnostics.runs.running import is_refusal
from graphc_schema.ir.module import Ir
from graphc_schema.ops.definition import Trait
from graphc_schema.types import Array, DType
from graphc_schema.types.arrays import info_of

_PROGRAMS = Path(__file__).with_name("programs.yaml")
NO_CASE = "no case matches {!r}; their names are like 'add/f32'"

Arrays = Mapping[str, Array]


class Verdict(NamedTuple):
    """A back end may refuse a program with `unsupported`, but never give a wrong result."""

    name: str
    status: Literal["passed", "refused", "failed"]
    reason: str = ""


def conformance(backend: str | Backend, only: str = "*", **options: object) -> list[Verdict]:
    """Of the cases whose names match the pattern `only`, such as `loop/*` or `*/f32`. Raises
    `BackendError` if the back end can run nothing here, and `ValueError` if no name matches."""
    if not (found := list(verdicts(backend, only, options))):
        raise ValueError(NO_CASE.format(only))
    return found


def verdicts(backend: str | Backend, only: str, options: Options) -> Iterator[Verdict]:
    from graphc_schema.spec.readers.reader import read_document
    from graphc_schema.spec.readers.text import read_source

    find_backend(backend, options)
    judge = _Judge(backend, options)
    for name, spec in read_document(read_source(_PROGRAMS)).data.items():
        if fnmatchcase(name, only):
            yield judge.of_program(name, spec)
    for dtype in DType:
        if uses := [use for use in uses_in(dtype) if fnmatchcase(use.name, only)]:
            yield from judge.of_uses(uses)


def _built(spec: Mapping[str, Any]) -> Ir:
    from graphc.compiler.queries.resolved import ResolvedSpec

    return BuildRequest(ResolvedSpec.from_data({"graphc": 1, **spec}), {}, True).compile().ir


class _Judge(NamedTuple):
    backend: str | Backend
    options: Options

    def of_program(self, name: str, spec: Mapping[str, Any]) -> Verdict:
        ir = _built(spec)
        dtypes = {x.id: x.info.dtype.numpy for x in ir.main.inputs}
        runs = [{key: np.array(run[key], dtypes[key]) for key in run} for run in spec["x-runs"]]
        try:
            with Session(ir, "interpreter") as reference, self._session(ir) as session:
                mistake = next(_mistakes_in_runs(session, reference, runs), "")
        except Exception as error:
            return _verdict_on(name, error)
        return Verdict(name, "failed" if mistake else "passed", mistake)

    def of_uses(self, uses: Sequence[Use]) -> list[Verdict]:
        """Many share a program, since a build may take long. One that does not run is halved."""
        inputs = inputs_for(uses[0].dtype)
        inputs = {name: x for name, x in inputs.items() if any(name in u.expression for u in uses)}
        types = {name: str(info_of(array)) for name, array in inputs.items()}
        ir = _built({"inputs": types, "outputs": {u.label: u.expression for u in uses}})
        expected = Session(ir, "interpreter").run(inputs)
        try:
            with self._session(ir) as session:
                found = session.run(given := {name: x.copy() for name, x in inputs.items()})
        except Exception as error:
            return self._halved(uses, _verdict_on(uses[0].name, error))
        if mistake := next(_mistakes_with_memory(found, given, inputs), ""):
            return self._halved(uses, Verdict(uses[0].name, "failed", mistake))
        return [_verdict_on_use(use, found, expected) for use in uses]

    def _halved(self, uses: Sequence[Use], if_alone: Verdict) -> list[Verdict]:
        if not (half := len(uses) // 2):
            return [if_alone]
        return self.of_uses(uses[:half]) + self.of_uses(uses[half:])

    def _session(self, ir: Ir) -> Session:
        return open_session(ir, self.backend, None, self.options)


def _verdict_on(name: str, error: Exception) -> Verdict:
    if isinstance(error, Error) and error.diagnostics:
        # The IPU, for one, takes no integer that needs 64 bits.
        is_refused = isinstance(error, InputError) or all(map(is_refusal, error.diagnostics))
        return Verdict(name, "refused" if is_refused else "failed", error.diagnostics[0].message)
    return Verdict(name, "failed", f"{type(error).__name__}: {error}")


def _verdict_on_use(use: Use, found: Arrays, expected: Arrays) -> Verdict:
    own = {key: x for key, x in expected.items() if key.partition(".")[0] == use.label}
    has_sums = use.op in EXPANSIONS or Trait.ELEMENTWISE not in use.op.traits
    for mistake in _differences(found, own, has_sums):
        return Verdict(use.name, "failed", f"`{use.expression}`: {mistake}")
    return Verdict(use.name, "passed")


def _mistakes_in_runs(
    session: Session, reference: Session, runs: Sequence[Arrays]
) -> Iterator[str]:
    earlier: dict[str, Array] = {}
    for number, inputs in enumerate(runs, 1):
        given = {name: array.copy() for name, array in inputs.items()}
        (found, failure), (expected, due) = _outcome(session, given), _outcome(reference, inputs)
        if failure != due:
            yield f"run {number} gives {failure or 'no error'}, not {due or 'results'}"
        for mistake in (
            *_differences(found, expected),
            *_differences(session.variables, reference.variables),
            *_mistakes_with_memory(earlier | found, given, inputs),
        ):
            yield f"in run {number}, {mistake}"
        earlier = {f"the last run's {label}": array for label, array in found.items()}
        # The caller owns these, so the next run must not depend on them.
        for array in (*found.values(), *given.values()):
            array.fill(0)


def _outcome(session: Session, inputs: Arrays) -> tuple[dict[str, Array], str]:
    try:
        return session.run(inputs), ""
    except RunError as error:
        return {}, f"{error.diagnostics[0].code} at {error.diagnostics[0].file}"


def _mistakes_with_memory(results: Arrays, given: Arrays, before: Arrays) -> Iterator[str]:
    for name, array in given.items():
        if array.tobytes() != before[name].tobytes():
            yield f"the input `{name}` is changed"
    for label, result in results.items():
        if not isinstance(result, np.ndarray) or not result.flags.writeable:
            yield f"`{label}` is no numpy array that the caller may write to"
    for (a, one), (b, other) in combinations([*results.items(), *given.items()], 2):
        if np.shares_memory(one, other):
            yield f"`{a}` shares memory with `{b}`"


def _differences(found: Arrays, expected: Arrays, has_sums: bool = True) -> Iterator[str]:
    for label, due in expected.items():
        array = found[label]
        if (array.dtype, array.shape) != (due.dtype, due.shape):
            yield f"`{label}` is {array.dtype}{list(array.shape)}, not {info_of(due)}"
        elif (wrong := _wrong(array, due, has_sums)).any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            yield f"`{label}` is {array[at]} at {list(at)}, not {due[at]}"


def _wrong(found: Array, due: Array, has_sums: bool) -> Array:
    """The terms of a sum are about 1, and it may cancel."""
    if not (dtype := info_of(due).dtype).is_float:
        return np.asarray(found != due)
    rtol = (2 if dtype.is_half else 32) * 2.0 ** (1 - dtype.precision)
    # Many devices flush subnormal numbers to 0.
    atol = rtol if has_sums else 4 / dtype.overflow
    with np.errstate(all="ignore"):
        wide = found.astype(np.float64), due.astype(np.float64)
        return np.asarray(~np.isclose(*wide, rtol, atol, equal_nan=True))
