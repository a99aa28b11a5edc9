"""`NAME_test.c`, whose `main` runs a spec's tests on the target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphc_runtime.backends.native.emit.library import Library, c_text
from graphc_runtime.backends.native.kernels.buffers import standard_type, stored_type
from graphc_runtime.backends.native.kernels.formulas import literal
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.lines import INDENT, function_of
from graphc_runtime.backends.native.standalone.interface import Field
from graphc_runtime.backends.native.standalone.program import StandaloneProgram
from graphc_runtime.backends.native.standalone.spelling import MARK, comment, initialiser, string
from graphc_schema.types import Array, DType
from graphc_schema.types.arrays import info_of


class Test(NamedTuple):
    """Its arrays have the types of its program's tensors at its sizes."""

    name: str
    sizes: Mapping[str, int]
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    variables: Mapping[str, Array]
    runs: int
    rtol: float
    atol: float


def tests_source(tests: Sequence[tuple[StandaloneProgram, Test]]) -> str:
    bodies = [[*_Writer(program, test).body()] for program, test in tests]
    functions = [
        function_of(f"static int test_{at}(i64 room)", x) for at, x in enumerate(bodies, 1)
    ]
    main = [
        "int failed = 0;",
        *(
            f"failed += run_test({string(x.name)}, test_{at});"
            for at, (_, x) in enumerate(tests, 1)
        ),
        f'printf("%d passed, %d failed\\n", {len(tests)} - failed, failed);',
        "return failed != 0;",
    ]
    code = [*functions, function_of("int main(void)", main)]
    includes = [f'#include "{name}.h"' for name in dict.fromkeys(x.name for x, _ in tests)]
    includes += ["#include <stdio.h>", "#include <stdlib.h>"]
    parts = [
        "\n".join(
            [comment(f"{MARK}. It runs the spec's tests, and exits with 0 if all pass."), *includes]
        ),
        *dict.fromkeys(
            _listing_variables(program) for program, _ in tests if program.interface.variables
        ),
        # A line asks for one at most.
        f"#define MOST_BLOCKS {max(map(len, bodies))}\n#define VECTOR_BYTES 0",
        c_text("basics.h").strip(),
        *Library(Machine(0, 0, 1), ["standalone/tests.h"]).needed_by(code),
        *code,
    ]
    return "\n\n".join(parts) + "\n"


def _listing_variables(program: StandaloneProgram) -> str:
    """It comes before the macros, which could have the name of a member."""
    name, fields = program.name, program.interface.variables
    body = [f"to[{at}] = {name}_state(session).{x.member};" for at, x in enumerate(fields)]
    return function_of(f"static void {name}_list(void **to, {name}_session *session)", body)


class _Writer:
    def __init__(self, program: StandaloneProgram, test: Test) -> None:
        self._program, self._test = program, test

    def body(self) -> Iterator[str]:
        name, interface, test = self._program.name, self._program.interface, self._test
        given = [str(test.sizes[size]) for size in interface.sizes]
        for at, field in enumerate(interface.inputs):
            given.append(f"input_{at}" if field.name in test.inputs else "NULL")
            if field.name in test.inputs:
                yield from _data(f"input_{at}", test.inputs[field.name])
        given += ["room"] * len(interface.rooms)
        outputs = [f"output_{at}" for at in range(len(interface.outputs))]
        for at, field in enumerate(interface.outputs):
            info = field.tensor.info
            if members := interface.extents.get(field):
                outputs += ["room", "0", "{0}"][: len(members)]
            nbytes = f"room * {info.dtype.itemsize}" if members else info.pinned(test.sizes).nbytes
            yield f"void *const output_{at} = new_block({nbytes});"
        wants_room = [f"status == {name}_NO_MEMORY"] * bool(interface.rooms)
        wants_room += [f"status == {name}_NO_CAPACITY"] * bool(interface.extents)
        file_bytes = self._program.weights_file_bytes
        weights = f'read_weights("{name}.weights", {file_bytes})' if file_bytes else "NULL"
        yield from [
            f"const {name}_inputs in = {{{', '.join(given) or 0}}};",
            f"{name}_outputs out = {{{', '.join(outputs) or 0}}};",
            f"const void *const weights = {weights};",
            f"const size_t bytes = {name}_memory(&in);",
            f"{name}_session *const session = {name}_open(new_block(bytes), bytes, weights);",
            'if (!session) return printf("the weights are not those of this program\\n"), 1;',
            f"for (i64 run = 0; run < {test.runs}; run++) {{",
            f"{INDENT}const int status = {name}_run(session, &in, &out);",
            *(f"{INDENT}if ({each}) return NEEDS_ROOM;" for each in wants_room),
            f'{INDENT}if (status) return printf("%s\\n", {name}_error(status)), 1;',
            "}",
        ]
        for at, field in enumerate(interface.outputs):
            if field.name in test.outputs:
                yield from self._comparing_shapes(field)
                yield from self._comparing(
                    f"output `{field.name}`", f"output_{at}", test.outputs[field.name]
                )
        if interface.variables:
            yield f"void *variables[{len(interface.variables)}];"
            yield f"{name}_list(variables, session);"
        for at, field in enumerate(interface.variables):
            if field.name in test.variables:
                what = f"variable `{field.name}`"
                yield from self._comparing(what, f"variables[{at}]", test.variables[field.name])
        yield "return 0;"

    def _comparing_shapes(self, field: Field) -> Iterator[str]:
        """Where data decides one."""
        if members := self._program.interface.extents.get(field):
            what, shape = (
                f"the shape of output `{field.name}`",
                self._test.outputs[field.name].shape,
            )
            yield from self._comparing(
                what, f"(i64 *)&out.{members[-1]}", np.array(shape, np.int64)
            )

    def _comparing(self, what: str, pointer: str, expected: Array) -> Iterator[str]:
        if not expected.size:
            return
        dtype, written = info_of(expected).dtype, _distinct(expected)
        kind, pair = (
            stored_type(dtype),
            ["found[at]", f"expected[{'at' if written.size > 1 else 0}]"],
        )
        if dtype.is_half:
            pair = [f"widen_{dtype}({x})" for x in pair]
        tolerances = (literal(x, DType.F64) for x in (self._test.rtol, self._test.atol))
        test = (
            f"!is_close({', '.join([*pair, *tolerances])})" if dtype.is_float else " != ".join(pair)
        )
        yield from [
            "{",
            f"{INDENT}static const {kind} expected[] = {initialiser(written, 2 * INDENT)};",
            f"{INDENT}const {kind} *const found = {pointer};",
            f"{INDENT}for (size_t at = 0; at < {expected.size}; at++)",
            f"{INDENT * 2}if ({test})",
            f"{INDENT * 3}return differs_at({string(what)}, at, {', '.join(pair)});",
            "}",
        ]


def _distinct(array: Array) -> Array:
    flat = np.ascontiguousarray(array).reshape(-1)
    bits = flat.view(f"u{flat.itemsize}")
    return flat[:1] if (bits == bits[:1]).all() else flat


def _data(name: str, array: Array) -> list[str]:
    kind, data = standard_type(info_of(array).dtype), f"{name}_data"
    return [
        f"static const {kind} {data}[] = {initialiser(_distinct(array), INDENT)};",
        f"const void *const {name} = repeated({data}, sizeof {data}, {array.nbytes});",
    ]
