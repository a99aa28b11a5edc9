"""Einstein notation, read into a label for each axis."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ops.definition import spell
from graphc_schema.types import Dim, TensorInfo

Labels: TypeAlias = tuple[str, ...]


class Contraction(NamedTuple):
    inputs: list[Labels]
    output: Labels
    sizes: dict[str, Dim]


def parse_contraction(equation: str, operands: Sequence[TensorInfo]) -> Contraction:
    """The axes under an ellipsis get numbers as labels, counted from the last."""

    def refuse(reason: str) -> Fault:
        return bad_shapes("einsum", [spell(equation), *operands], reason)

    def labels(term: str, rank: int) -> Labels:
        if not re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", term):
            raise refuse(f"`{term}` is not letters with at most one `...`")
        before, dots, after = term.partition("...")
        hidden = rank - len(before + after) if dots else 0
        return (*before, *map(str, range(hidden - 1, -1, -1)), *after)

    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise refuse(f"the equation has {counted(len(terms), 'operand')}")
    inputs = [labels(term, info.rank) for term, info in zip(terms, operands, strict=True)]
    sizes: dict[str, Dim] = {}
    for term, axes, info in zip(terms, inputs, operands, strict=True):
        if len(axes) != info.rank:
            raise refuse(f"`{term}` does not label the {info.rank} axes of {info}")
        own: dict[str, Dim] = {}
        for label, size in zip(axes, info.shape, strict=True):
            known = own.get(label, sizes.get(label, 1))
            # A size of 1 broadcasts between operands, but not along a diagonal.
            if size != known and (label in own or 1 not in (size, known)):
                name = "..." if label.isdigit() else label
                raise refuse(f"`{name}` is both {known} and {size}")
            own[label] = size
            if sizes.get(label, 1) == 1:
                sizes[label] = size
    if not arrow:
        right = "..." + "".join(sorted(label for label in sizes if left.count(label) == 1))
    broadcast = sum(map(str.isdigit, sizes))
    output = labels(right, broadcast + len(right.replace("...", "")))
    if len(set(output)) < len(output) or not set(output) <= sizes.keys():
        raise refuse("each letter of the result must stand there once, and in an operand")
    return Contraction(inputs, output, sizes)
