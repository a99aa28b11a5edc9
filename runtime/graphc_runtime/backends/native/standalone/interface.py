"""What a caller sees of a program: its names in C, and the statuses of its runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from graphc_runtime.backends.native.standalone.spelling import fields
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor

STATUSES = {
    "OK": "no error",
    "NO_SESSION": "the session, the inputs or the outputs are null",
    "NO_MEMORY": "the session has too little memory for these sizes",
    "OVERLAP": "an output overlaps an input or another output",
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
    def __init__(self, ir: Ir, name: str, origin: Origin) -> None:
        self.ir, self.name, self.origin = ir, name, origin
        macros = [f"{name}_{word}" for word in ("H", "MEMORY", "WEIGHTS_BYTES")]

        def struct(tensors: Mapping[str, Tensor], members: list[str]) -> list[Field]:
            return [*map(Field, tensors, members, tensors.values())]

        inputs, variables = ({x.id: x for x in group} for group in (ir.main.inputs, ir.variables))
        outputs = dict(zip(ir.output_labels, ir.main.outputs, strict=True))
        members = fields([*ir.sizes, *inputs], macros)
        self.sizes = dict(zip(ir.sizes, members, strict=False))
        self.inputs = struct(inputs, members[len(ir.sizes) :])
        self.outputs = struct(outputs, fields(outputs, macros))
        self.variables = struct(variables, fields(variables, macros))
        self.messages = {message: status for status, message in enumerate(STATUSES.values())}

    def place(self, span: Span) -> str:
        return self.origin.file_name(span.file) + f":{span.line}" * (
            len(span.source.line_starts) > 1
        )

    def status(self, message: str, span: Span | None) -> int:
        text = f"{self.place(span)}: {message}" if span else message
        return self.messages.setdefault(text, len(self.messages))
