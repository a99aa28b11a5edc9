"""The words on boxes and groups: names of the spec, and its expressions."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import SIZE
from graphc_schema.ops.definition import spell
from graphc_schema.types import DType
from graphc_schema.types.sizes import Sizes

_LONGEST_FORMULA = 160


def is_literal(tensor: Tensor) -> bool:
    return tensor.is_constant and not tensor.label


def is_used(tensor: Tensor) -> bool:
    graph = tensor.graph
    return bool(tensor.consumers) or tensor in graph.outputs or tensor in graph.updates.values()


def common_name(names: Iterable[str]) -> str:
    """The record that all the names are fields of, or else a list of them."""
    unique = list(dict.fromkeys(names))
    levels = zip(*(name.split(".") for name in unique), strict=False)
    shared = [level[0] for level in itertools.takewhile(lambda parts: len({*parts}) == 1, levels)]
    return ".".join(shared) or ", ".join(dict.fromkeys(name.split(".")[0] for name in unique))


def title_of(tensors: Iterable[Tensor]) -> str:
    return common_name(str(tensor.label) for tensor in tensors if tensor.label)


def size_lines(sizes: Sizes) -> list[str]:
    bounds = [f"{name}: {own}" for name, own in sizes.bounds.items()]
    return bounds + [f"assert {' '.join(premise.text.split())}" for premise in sizes.premises]


def source_text(span: Span | None) -> str:
    """Empty for a `.gcir` file, and for an IR that was built by hand."""
    return span.text if span else ""


def mention(tensor: Tensor) -> str:
    """A tensor as an operand: a literal's value, or a name."""
    if not is_literal(tensor):
        return str(tensor.label or "_")
    return str(tensor.info) if tensor.info.shape else str(tensor.data.flat[0]).lower()


def formula(ops: Sequence[Op]) -> str:
    """The last op as an expression, with the others written into it."""
    written: dict[Tensor | None, str] = {None: "null"}
    text = ""
    for op in ops:
        arguments = [written[t] if t is None or t in written else mention(t) for t in op.inputs]
        arguments += [f"{name}={spell(value)}" for name, value in op.attrs.items()]
        name = op.site.callee.origin if isinstance(op.site, CallSite) else op.definition.name
        text = shorten(f"{name}({', '.join(arguments)})", _LONGEST_FORMULA)
        if op.definition is SIZE:
            text = f"{op.output.formula}" + " > 0" * (op.output.info.dtype is DType.BOOL)
        written.update(dict.fromkeys(op.outputs, text))
    return text
