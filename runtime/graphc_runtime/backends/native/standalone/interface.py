"""What a caller sees of a program: its names in C, and the statuses of its runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from graphc_runtime.backends.native.standalone.spelling import fields
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import MAX_SIZE
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types.sizes import found_in

USUAL_ROOM = 1024

STATUSES = {
    "OK": "no error",
    "NO_SESSION": "the session, the inputs or the outputs are null",
    "NO_MEMORY": "the session has too little memory for these sizes",
    "OVERLAP": "an output overlaps an input or another output",
    "NO_CAPACITY": "an output is longer than its capacity",
}
"""Those that every program has, by number."""


class Origin(NamedTuple):
    """What only the spec knows."""

    doc: str = ""
    docs: Mapping[str, str] = {}
    """Of the inputs and sizes, by name."""
    file_name: Callable[[str], str] = str
    """For a source, a name that does not depend on where it lies."""


class Field(NamedTuple):
    name: str
    member: str
    tensor: Tensor


class Interface:
    def __init__(self, ir: Ir, name: str, origin: Origin, found: Iterable[str]) -> None:
        """`found` are the sizes that data decides in its code."""
        self.ir, self.name, self.origin = ir, name, origin
        macros = [f"{name}_{word}" for word in ("H", "MEMORY", "WEIGHTS_BYTES")]

        def struct(tensors: Mapping[str, Tensor], members: list[str]) -> list[Field]:
            return [*map(Field, tensors, members, tensors.values())]

        inputs, variables = ({x.id: x for x in group} for group in (ir.main.inputs, ir.variables))
        outputs = dict(zip(ir.output_labels, ir.main.outputs, strict=True))
        unbounded = [x for x in found if ir.sizes.found[x].ceiling is None]
        rooms = [re.sub(r"\W+", "_", f"most {size}").strip("_") for size in unbounded]
        members = iter(fields([*ir.sizes, *inputs, *rooms], macros))
        self.sizes = dict(zip(ir.sizes, members, strict=False))
        self.inputs = struct(inputs, [*islice(members, len(inputs))])
        self.rooms = dict(zip(unbounded, members, strict=True))
        """The member that limits each size which data decides and nothing bounds."""
        self.outputs = struct(outputs, fields(outputs, macros))
        taken = [*macros, *(x.member for x in self.outputs)]
        self.extents: dict[Field, list[str]] = {}
        """For each output with a size that data decides: the members for its capacity, its length
        and, if it has several axes, its shape."""
        for x in (x for x in self.outputs if found_in(x.tensor.info.shape)):
            words = ["capacity", "length", "shape"][: 2 + (x.tensor.info.rank > 1)]
            self.extents[x] = fields([f"{x.member}_{word}" for word in words], taken)
            taken += self.extents[x]
        self.variables = struct(variables, fields(variables, macros))
        self.messages = {message: status for status, message in enumerate(STATUSES.values())}

    @property
    def limits(self) -> dict[str, range]:
        """All that a run's memory depends on: its sizes, and then its rooms."""
        sizes = {name: own.allowed for name, own in self.ir.sizes.bounds.items()}
        return sizes | dict.fromkeys(self.rooms, range(1, MAX_SIZE + 1))

    def place(self, span: Span) -> str:
        return self.origin.file_name(span.file) + f":{span.line}" * (
            len(span.source.line_starts) > 1
        )

    def status(self, message: str, span: Span | None) -> int:
        text = f"{self.place(span)}: {message}" if span else message
        return self.messages.setdefault(text, len(self.messages))
