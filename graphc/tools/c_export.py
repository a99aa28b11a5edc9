"""`graphc export --target c`: a program and its spec's tests, as stand-alone C."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphc.compilation import BuildRequest, Compilation
from graphc_runtime.arguments import Arguments
from graphc_runtime.backends.native.host.threads import MOST_THREADS
from graphc_runtime.backends.native.standalone.folders import write_folder
from graphc_runtime.backends.native.standalone.interface import USUAL_ROOM, Origin
from graphc_runtime.backends.native.standalone.program import Bytes, Settings, StandaloneProgram
from graphc_runtime.backends.native.standalone.spelling import identifier
from graphc_runtime.backends.native.standalone.tests import Test
from graphc_runtime.backends.native.standalone.variants import VECTOR_VARIANTS
from graphc_runtime.session import Session, run_from_initial_state
from graphc_schema.diagnostics.errors import InputError, RunError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.exporting import bad_export_option
from graphc_schema.diagnostics.runs.running import no_tests, unexpected_shape
from graphc_schema.diagnostics.wording import listing
from graphc_schema.ir.module import Ir
from graphc_schema.types.arrays import info_of
from graphc_schema.types.sizes import found_in

if TYPE_CHECKING:
    from graphc.compiler.queries.spec_tests import Params, SpecTest

_LONGEST_NAME = 100
_WEIGHTS = {None: None, "file": True, "built-in": False}


class Options(NamedTuple):
    name: str | None = None
    with_tests: bool = False
    threads: int = 1
    vectors: Sequence[str] | None = None
    weights: str | None = None


class CExport(NamedTuple):
    """`memory` is that of a session for a run with the `sizes`."""

    files: list[Path]
    weights: Bytes
    memory: Bytes
    sizes: dict[str, int]


def name_in_c(program: Compilation, given: str | None) -> str:
    if given is None:
        return identifier(program.path.stem if program.path else program.ir.name)[:_LONGEST_NAME]
    if not isinstance(given, str) or not re.fullmatch(
        rf"[A-Za-z]\w{{,{_LONGEST_NAME}}}", given, re.A
    ):
        fix = "a letter and then letters, digits or underscores"
        raise InputError(bad_export_option("name", given, fix).diagnostics)
    return given


def export_c(program: Compilation, folder: Path, options: Options) -> CExport:
    name = name_in_c(program, options.name)
    with raising(InputError):
        settings = _settings(options)
    origin, ir = _origin(program), program.runnable_ir()
    main = StandaloneProgram(ir, name, origin, settings)
    tests: list[tuple[StandaloneProgram, Test]] = []
    for number, (built, own) in enumerate(_tests(program) if options.with_tests else (), 1):
        # A test with other params or other initial values is one of another program.
        is_main = built is ir
        tested = (
            main if is_main else StandaloneProgram(built, f"{name}_test{number}", origin, settings)
        )
        tests += [(tested, test) for test in own]
    sizes = {name: own.max or ir.sizes.typical[name] for name, own in ir.sizes.bounds.items()}
    sizes |= dict.fromkeys(main.interface.rooms, USUAL_ROOM)
    return CExport(
        write_folder(folder, main, tests), main.weights_bytes, main.memory_at(sizes), sizes
    )


def _settings(options: Options) -> Settings:
    _, _, threads, vectors, weights = options
    known = [variant.name for variant in VECTOR_VARIANTS]
    vectors = known if vectors is None else [vectors] if isinstance(vectors, str) else vectors
    if type(threads) is not int or not 1 <= threads <= MOST_THREADS:
        raise bad_export_option("threads", threads, f"a number from 1 to {MOST_THREADS}")
    if unknown := [name for name in vectors if name not in (*known, "none")]:
        raise bad_export_option("vectors", unknown[0], listing([*known, "none"], "or"))
    if weights not in [*_WEIGHTS]:
        raise bad_export_option("weights", weights, "`file` or `built-in`")
    return Settings([x for x in VECTOR_VARIANTS if x.name in vectors], threads, _WEIGHTS[weights])


def _origin(program: Compilation) -> Origin:
    if not program.request:
        return Origin()
    spec = program.request.spec
    return Origin(spec.doc, spec.docs, spec.portable_name)


def _tests(program: Compilation) -> Iterator[tuple[Ir, list[Test]]]:
    """By the builds that they need. Those of one graph, and those that must fail, are left out."""
    if not program.request or not any(map(_is_exported, program.request.spec.tests)):
        raise SpecError(no_tests([program.path or program.ir.name]).diagnostics)
    spec, given, optimize = program.request
    for sharing in spec.tests_by_build(given):
        if not (tests := [*filter(_is_exported, sharing)]):
            continue
        params = tests[0].params_with(given)
        is_same = spec.build_key(params) == spec.build_key(given)
        is_own = is_same and not program.state
        ir = (program if is_own else BuildRequest(spec, params, optimize).compile()).runnable_ir()
        written = [_test(test, test.params_with(given), ir) for test in tests]
        yield ir, written
        if is_same and program.state:
            yield program.ir, [*_from_the_state(written, program.ir)]


def _is_exported(test: SpecTest) -> bool:
    return not (test.is_of_graph or test.fails)


def _from_the_state(tests: Sequence[Test], ir: Ir) -> Iterator[Test]:
    """A spec expects what its initial values give. With others, one run on a test's inputs must
    give what the simulator does, to half of the digits."""
    with Session(ir) as session:
        for test in tests:
            with suppress(RunError):
                outputs = run_from_initial_state(session, test.inputs, None)
                floats = [x for x in outputs.values() if info_of(x).dtype.is_float]
                rtol = max([test.rtol, *(2 ** (-info_of(x).dtype.precision / 2) for x in floats)])
                peaks = [float(abs(x[np.isfinite(x)]).max(initial=0)) for x in floats]
                atol = max([test.atol, *(rtol * peak for peak in peaks)])
                name = f"{test.name}, from the state"
                yield Test(name, test.sizes, test.inputs, outputs, {}, 1, rtol, atol)


def _test(test: SpecTest, params: Params, ir: Ir) -> Test:
    inputs, _, expectations = test.data(params, ir)
    if errors := [error for expectation in expectations for error in expectation.errors]:
        raise SpecError(errors)
    arrays = Arguments(ir).of(inputs)
    sizes = ir.sizes_in([array.shape for array in arrays])
    infos = {"output": ir.outputs, "variable": {x.id: x.info for x in ir.variables}}
    for expectation in expectations:
        for name, array in expectation.arrays.items():
            info = infos[expectation.noun][name]
            info = info if found_in(info.shape) else info.pinned(sizes)
            if info.shape != array.shape and not (found_in(info.shape) and info.rank == array.ndim):
                fault = unexpected_shape(f"{expectation.noun} `{name}`", info, array.shape)
                raise SpecError(fault.at(expectation.span).diagnostics)
    outputs, variables = (
        {name: x for own in expectations if own.noun == noun for name, x in own.arrays.items()}
        for noun in infos
    )
    inputs = {name: array for name, array in zip(ir.inputs, arrays, strict=True) if name in inputs}
    return Test(test.name, sizes, inputs, outputs, variables, test.runs, test.rtol, test.atol)
