"""`NAME.h`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.buffers import standard_type
from graphc_runtime.backends.native.kernels.lines import INDENT
from graphc_runtime.backends.native.standalone.builds import Build
from graphc_runtime.backends.native.standalone.interface import (
    STATUSES,
    USUAL_ROOM,
    Field,
    Interface,
)
from graphc_runtime.backends.native.standalone.spelling import MARK, comment
from graphc_runtime.backends.native.standalone.variants import MAY_HAVE_VECTORS, PLAIN, Variant

_TEXT = """\
{title}
#ifndef {name}_H
#define {name}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* A tensor is a dense array in row-major order, even if it has one element. */
{inputs}

/* The caller provides them. None may overlap an input or another output. */
{outputs}

/* It holds the variables and the scratch of one run at a time. Sessions share nothing that
   changes, so each thread may have its own. */
typedef struct {name}_session {name}_session;

/* Other statuses are this program's own: a size out of bounds, a null tensor, an assertion. */
enum {{ {statuses} }};
{macros}
{memory}
size_t {name}_memory(const {name}_inputs *largest);

{opening}
{name}_session *{name}_open(void *memory, size_t bytes, const void *weights);

/* Gives 0, or a status. A failed run leaves the variables as they were, and the outputs spoilt. */
int {name}_run({name}_session *session, const {name}_inputs *in, {name}_outputs *out);

/* The message of a status, with the spec's file and line. */
const char *{name}_error(int status);
{variables}
#ifdef __cplusplus
}}
#endif

#endif
"""


def _fixed_memory(builds: Mapping[Variant, Build]) -> tuple[int, int]:
    """Of a program without sizes: where there may be vectors, and elsewhere."""
    needs = {key: own.session_bytes + likely(own.arena_bytes) for key, own in builds.items()}
    return max(needs.values()), needs[PLAIN]


def header(interface: Interface, builds: Mapping[Variant, Build], weights_bytes: int | None) -> str:
    """`weights_bytes` are those of a file, if there is one."""
    name, ir, origin = interface.name, interface.ir, interface.origin
    sizes = [
        (
            f"int64_t {member}",
            f"The size `{size}`: {ir.sizes.bounds[size]}. {origin.docs.get(size, '')}",
        )
        for size, member in interface.sizes.items()
    ]
    rooms = [
        (
            f"int64_t {member}",
            f"The most that the size `{size}`, which data decides, has memory for. 0 stands for "
            f"{USUAL_ROOM}.",
        )
        for size, member in interface.rooms.items()
    ]
    variables = ""
    if interface.variables:
        struct = _struct(f"{name}_variables", [*_members(interface.variables)])
        variables = (
            f"\n{struct}\n\n/* They stay where they are, and may be read and set between runs. */\n"
            f"{name}_variables {name}_state({name}_session *session);\n"
        )
    weights = "The weights are built in, so `weights` may be null."
    if weights_bytes:
        weights = (
            f"`weights` has the contents of {name}.weights, for as long as the session is used. "
            "They must start at a multiple of 8 bytes, and at one of 64 for full speed."
        )
    memory = "The bytes for a session that can run with these sizes, or any smaller ones."
    return _TEXT.format(
        name=name,
        title=comment(f"{MARK}. {origin.doc}"),
        inputs=_struct(
            f"{name}_inputs", [*sizes, *_members(interface.inputs, origin.docs), *rooms]
        ),
        outputs=_struct(f"{name}_outputs", [*_members(interface.outputs), *_extents(interface)]),
        statuses=", ".join(f"{name}_{status}" for status in STATUSES),
        macros="".join(f"\n{text}\n" for text in _macros(interface, builds, weights_bytes)),
        memory=comment(
            f"{memory} It reads only the sizes."
            if interface.limits
            else f"Gives {name}_MEMORY, and reads nothing."
        ),
        opening=comment(
            "Starts a session in memory of any alignment, with the variables at their initial "
            f"values. There is nothing to close. {weights} Gives null if the memory is too small"
            + ", or the weights are not this program's" * bool(weights_bytes)
            + "."
        ),
        variables=variables,
    )


def _macros(
    interface: Interface, builds: Mapping[Variant, Build], weights_bytes: int | None
) -> Iterator[str]:
    if not interface.limits:
        most, plain = (f"#define {interface.name}_MEMORY {x}" for x in _fixed_memory(builds))
        either = f"#if {MAY_HAVE_VECTORS}\n{most}\n#else\n{plain}\n#endif"
        text = plain if most == plain else either
        yield f"/* The bytes of a session, for a static buffer. */\n{text}"
    if weights_bytes:
        yield f"#define {interface.name}_WEIGHTS_BYTES {weights_bytes}"


def _members(
    fields: Sequence[Field], input_docs: Mapping[str, str] | None = None
) -> Iterator[tuple[str, str]]:
    for name, member, tensor in fields:
        info, notes = tensor.info, []
        if info.dtype.is_half:
            notes.append("Each element is its 16 bits.")
        if input_docs is not None:
            notes += [input_docs.get(name, ""), "If null, it has its default." * tensor.has_data]
        declaration = f"{'const ' * (input_docs is not None)}{standard_type(info.dtype)} *{member}"
        yield declaration, " ".join([f"`{name}`: {info}.", *notes])


def _extents(interface: Interface) -> Iterator[tuple[str, str]]:
    for (name, _, tensor), (capacity, length, *shape) in interface.extents.items():
        yield (
            f"int64_t {capacity}",
            f"Given by the caller: how many elements `{name}` has room for.",
        )
        yield f"int64_t {length}", "Set by the run: how many it has, also if those do not fit."
        yield from ((f"int64_t {x}[{tensor.info.rank}]", "Set with it.") for x in shape)


def _struct(name: str, members: Sequence[tuple[str, str]]) -> str:
    lines = (
        f"{comment(doc, INDENT)}\n{INDENT}{declaration};\n"
        for declaration, doc in members or [("char unused", "C has no empty structs.")]
    )
    return f"typedef struct {{\n{''.join(lines)}}} {name};"
