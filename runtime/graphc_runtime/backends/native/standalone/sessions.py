"""The functions that `NAME.h` declares."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from graphc_runtime.backends.native.emit.arena import alignment_on
from graphc_runtime.backends.native.emit.unit import ENTRY_POINT
from graphc_runtime.backends.native.kernels.amounts import likely, surely, times
from graphc_runtime.backends.native.kernels.buffers import standard_type, stored_type
from graphc_runtime.backends.native.kernels.lines import INDENT, function_of, indented
from graphc_runtime.backends.native.kernels.measures import MEASURING
from graphc_runtime.backends.native.standalone.builds import Build
from graphc_runtime.backends.native.standalone.interface import USUAL_ROOM, Field, Interface
from graphc_runtime.backends.native.standalone.needs import need_between
from graphc_runtime.backends.native.standalone.size_checks import bytes_formula, in_c, size_checks
from graphc_runtime.backends.native.standalone.spelling import string
from graphc_runtime.backends.native.standalone.variants import Variant, by_variant
from graphc_runtime.backends.native.standalone.weights import Weight, Weights
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types.sizes import Formula, formula_of

_STEPS_OF_A_SEARCH = 300


def initial_values(
    interface: Interface, variants: Sequence[Variant], weights: Weights
) -> dict[Tensor, Weight]:
    """Of the variables that do not start at zero."""
    return {
        tensor: weights.add(array, name, variant)
        for name, _, tensor in interface.variables
        if (array := np.ascontiguousarray(tensor.data).reshape(-1)).view(np.uint8).any()
        for variant in variants
    }


def unpacking(interface: Interface) -> list[str]:
    """These come before any macro, which could have the name of a member."""
    name = interface.name
    pointers = [f"(void *)in->{x.member}" for x in interface.inputs]
    pointers += [f"out->{x.member}" for x in interface.outputs]
    for capacity, length, *shape in interface.extents.values():
        pointers += [f"&out->{capacity}", f"&out->{length}", *(f"out->{x}" for x in shape)]
    header = f"static void list_tensors(void **to, const {name}_inputs *in, {name}_outputs *out)"
    body = [f"to[{at}] = {pointer};" for at, pointer in enumerate(pointers)]
    texts = [function_of(header, [*body, "(void)to, (void)in, (void)out;"])]
    if interface.limits:
        given = [f"in->{member}" for member in interface.sizes.values()]
        given += (f"in->{x} > 0 ? in->{x} : {USUAL_ROOM}" for x in interface.rooms.values())
        body = [f"to[{at}] = {value};" for at, value in enumerate(given)]
        texts.append(
            function_of(f"static void list_sizes(int64_t *to, const {name}_inputs *in)", body)
        )
    return texts


class Sessions:
    def __init__(
        self,
        interface: Interface,
        builds: Mapping[Variant, Build],
        initial: Mapping[Tensor, Weight],
        digest: bytes | None,
    ) -> None:
        """`digest` is that of the file of weights, if there is one."""
        self._interface, self._builds, self._initial, self._digest = (
            interface,
            builds,
            initial,
            digest,
        )
        self._name, self._ir, self._limits = interface.name, interface.ir, interface.limits
        self._has_measures = any(build.measures for build in builds.values())
        self._tensors = [*interface.inputs, *interface.outputs]
        self._stored = {
            tensor: f"{member.lower().rstrip('_')}_{at}"
            for at, (_, member, tensor) in enumerate(interface.variables)
        }

    def settings(self) -> str:
        def of(build: Build) -> str:
            numbers = {
                "ALIGNMENT": alignment_on(build.machine),
                "CONSTANTS": build.table_length,
                "SESSION_BYTES": build.session_bytes,
                **({"MEASURES": build.measures} if self._has_measures else {}),
            }
            return f"enum {{ {', '.join(f'{key} = {x}' for key, x in numbers.items())} }};"

        return by_variant({variant: of(build) for variant, build in self._builds.items()})

    def definitions(self) -> Iterator[str]:
        yield self._struct()
        yield by_variant({key: self._finding_constants(x) for key, x in self._builds.items()})
        if self._limits:
            yield size_checks(self._interface)
            yield self._resizing()
            sizes = list(self._limits)
            yield by_variant(
                {k: need_between(x.arena_bytes, sizes) for k, x in self._builds.items()}
            )
        yield from (self._memory(), self._open(), self._run())
        if self._stored:
            yield self._state()
        yield self._error()

    def _struct(self) -> str:
        def arrays(prefix: str, tensors: Sequence[Tensor]) -> Iterator[str]:
            for x in tensors:
                array = f"{prefix}{self._stored[x]}[{max(1, likely(x.info.size))}]"
                yield f"_Alignas(ALIGNMENT) {stored_type(x.info.dtype)} {array};"

        members = ["_Alignas(ALIGNMENT) const void *constants[CONSTANTS];"]
        members += ["i64 measures[MEASURES];"] * self._has_measures
        if self._limits:
            members += [
                "/* What follows from the sizes of the last run, if `is_measured`. */",
                f"i64 sizes[{len(self._limits)}], bytes[{max(1, len(self._tensors))}];",
                "size_t is_measured, arena_bytes;",
            ]
        members += arrays("", self._ir.variables)
        if updated := [*self._ir.main.updates]:
            members += ["/* A run leaves the new values here, until it has succeeded. */"]
            members += arrays("next_", updated)
        own = f"{self._name}_session"
        return (
            f"/* The arena follows it. */\n{function_of(f'struct {own}', members)};\n"
            f'_Static_assert(sizeof({own}) + ALIGNMENT <= SESSION_BYTES, "a session must fit");'
        )

    def _address(self, weight: Weight) -> str:
        return f"(const char *)weights + {weight.offset}" if self._digest else weight.name

    def _finding_constants(self, build: Build) -> str:
        lines = [
            f"to[{at}] = {self._address(weight)};" + f" /* {weight.name} */" * bool(self._digest)
            for at, weight in build.constants.items()
        ]
        return function_of(
            "static void find_constants(const void **to, const void *weights)", lines
        )

    def _bytes_of(self, field: Field) -> Formula:
        return 0 if field in self._interface.extents else bytes_formula(field.tensor.info)

    def _resizing(self) -> str:
        counts = (in_c(self._interface, self._bytes_of(x)) for x in self._tensors)
        body = [
            "const int status = check_sizes(sizes);",
            "if (status) return status;",
            "session->is_measured = 0;",
            f"if ((u64){MEASURING}(sizes, session->measures) > session->arena_bytes)",
            f"{INDENT}return {self._name}_NO_MEMORY;",
            *(f"session->bytes[{at}] = {count};" for at, count in enumerate(counts)),
            "memcpy(session->sizes, sizes, sizeof session->sizes);",
            "session->is_measured = 1;",
            "return 0;",
        ]
        return function_of(
            f"KERNEL int resize({self._name}_session *session, const i64 *sizes)", body
        )

    def _memory(self) -> str:
        header = f"size_t {self._name}_memory(const {self._name}_inputs *largest)"
        if not self._limits:
            return function_of(header, [f"return {self._name}_MEMORY;"])
        count, allowed = len(self._limits), self._limits.values()
        body = [
            f"Interval sizes[] = {{{', '.join(f'{{{x[0]}, {x[-1]}}}' for x in allowed)}}};",
            f"Interval corner[{count}];",
            f"i64 given[{count}] = {{0}};",
            "if (largest) list_sizes(given, largest);",
            f"for (int at = 0; at < {count}; at++) {{",
            f"{INDENT}const i64 allowed = size_least(given[at], sizes[at].high);",
            f"{INDENT}sizes[at].high = size_most(sizes[at].low, allowed);",
            f"{INDENT}corner[at] = (Interval){{sizes[at].high, sizes[at].high}};",
            "}",
            f"Search search = {{need_between, {count}, 0, need_between(corner).low}};",
            f"search_need(&search, sizes, {_STEPS_OF_A_SEARCH});",
            "return search.bound < PTRDIFF_MAX ? (size_t)search.bound + SESSION_BYTES : SIZE_MAX;",
        ]
        return function_of(header, body)

    def _open(self) -> str:
        name, least = self._name, "SESSION_BYTES" if self._limits else f"{self._name}_MEMORY"
        body = [f"if (!memory || bytes < {least}) return NULL;"]
        if self._digest:
            halves = ", ".join(f"{half:#x}u" for half in struct.unpack("<QQ", self._digest))
            body.append(f"if (!are_weights(weights, {halves})) return NULL;")
        body += [
            f"{name}_session *session = (void *)((char *)memory + -(uintptr_t)memory % ALIGNMENT);",
            "memset(session, 0, sizeof *session);",
            "find_constants(session->constants, weights);",
        ]
        if self._has_measures:
            sized = "session->arena_bytes = bytes - SESSION_BYTES;"
            body.append("session->constants[0] = session->measures;")
            body.append(sized if self._limits else f"{MEASURING}(NULL, session->measures);")
        for tensor, weight in self._initial.items():
            own = f"session->{self._stored[tensor]}"
            body.append(f"memcpy({own}, {self._address(weight)}, sizeof {own});")
        header = f"{name}_session *{name}_open(void *memory, size_t bytes, const void *weights)"
        return function_of(header, [*body, "return session;"])

    def _run(self) -> str:
        name, interface, tensors = self._name, self._interface, self._tensors
        given = ["session", *["in"] * bool(interface.inputs or self._limits)]
        given += ["out"] * bool(interface.outputs)
        body = [f"if ({' || '.join(f'!{x}' for x in given)}) return {name}_NO_SESSION;"]
        if count := len(self._limits):
            changes = " || ".join(f"sizes[{at}] != session->sizes[{at}]" for at in range(count))
            body += [
                f"i64 sizes[{count}];",
                "list_sizes(sizes, in);",
                f"if (!session->is_measured || {changes}) {{",
                *indented(
                    ["const int status = resize(session, sizes);", "if (status) return status;"]
                ),
                "}",
            ]
        counts = [
            f"session->bytes[{at}]" if count else str(self._bytes_of(x))
            for at, x in enumerate(tensors)
        ]
        extents = len(tensors)
        for field, members in interface.extents.items():
            capacity = f"size_most(*(i64 *)tensors[{extents}], 0)"
            counts[tensors.index(field)] = (
                f"size_times({capacity}, {field.tensor.info.dtype.itemsize})"
            )
            extents += len(members)
        first_output, stored = len(interface.inputs), self._stored
        updated = [stored[variable] for variable in self._ir.main.updates]
        buffers = [f"tensors[{at}]" for at in range(len(tensors))]
        buffers[first_output:first_output] = (f"session->{member}" for member in stored.values())
        buffers += (f"session->next_{member}" for member in updated)
        buffers += (f"tensors[{at}]" for at in range(len(tensors), extents))
        body += [
            f"void *tensors[{max(1, extents)}];",
            "list_tensors(tensors, in, out);",
            f"const i64 bytes[] = {{{', '.join(counts) or 0}}};",
            *(line for at, x in enumerate(tensors) for line in self._null_checks(at, x)),
            f"if (overlaps(tensors, bytes, {first_output}, {len(tensors)})) return {name}_OVERLAP;",
            "void *const buffers[] = {",
            *indented(f"{buffer}," for buffer in buffers or ["NULL"]),
            "};",
            "Run run = {.constants = session->constants};",
            f"if ({ENTRY_POINT}(&run, (char *)(session + 1), buffers)) return run.status;",
            *(f"memcpy(session->{x}, session->next_{x}, sizeof session->{x});" for x in updated),
            f"return {name}_OK;",
        ]
        header = (
            f"int {name}_run({name}_session *session, const {name}_inputs *in, {name}_outputs *out)"
        )
        return function_of(header, body)

    def _null_checks(self, at: int, field: Field) -> Iterator[str]:
        """An empty tensor may be null, but C allows no arithmetic on such a pointer."""
        interface, tensor, test = self._interface, field.tensor, f"!tensors[{at}]"
        is_input = at < len(interface.inputs)
        if field in interface.extents or not surely(times(tensor.info.shape)):
            yield f"if (!bytes[{at}]) tensors[{at}] = session;"
        if is_input and tensor.stored:
            lengths = zip(tensor.info.shape, tensor.stored.info.shape, strict=False)
            misfits = [f"{in_c(interface, formula_of(x))} != {y}" for x, y in lengths if x != y]
            if not misfits:
                return
            test += f" && ({' || '.join(misfits)})"
        message = f"the {'input' if is_input else 'output'} `{field.name}` is null"
        message += ", and its default has other sizes" * (is_input and tensor.has_data)
        yield f"if ({test}) return {interface.status(message, tensor.span if is_input else None)};"

    def _state(self) -> str:
        name = self._name
        members = (
            f"({standard_type(x.info.dtype)} *)session->{y}," for x, y in self._stored.items()
        )
        body = [f"return ({name}_variables){{", *indented(members), "};"]
        return function_of(f"{name}_variables {name}_state({name}_session *session)", body)

    def _error(self) -> str:
        messages = self._interface.messages.items()
        cases = (f"case {status}: return {string(message)};" for message, status in messages)
        body = ["switch (status) {", *cases, 'default: return "no such status";', "}"]
        return function_of(f"const char *{self._name}_error(int status)", body)
