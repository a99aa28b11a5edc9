"""Makes a model fail where its spec stops. ONNX has no operator for that, but it makes an index
out of range an error, and a runtime names the node that has one."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ops.definition import Requirement
from graphc_schema.types import DType


class _AnyNumber(int):
    """Stands in a message for the value that only a run knows."""

    def __format__(self, _: str) -> str:
        return "N"

    def __repr__(self) -> str:
        return "N"


ANY_NUMBER = _AnyNumber()


def write_stops(
    nodes: Nodes, checks: Sequence[tuple[Op, Requirement]], passed: Value, number: Value
) -> Value:
    """A `Gather` for each check, which fails if `number` is that check's and `passed` is false.
    Gives a zero that cannot be had without running them all."""
    failed = nodes.where(passed, -1, number)
    numbers: dict[tuple[str, str], list[int]] = {}
    for index, (op, requirement) in enumerate(checks):
        words = words_of(located(requirement.failure(ANY_NUMBER), op))
        numbers.setdefault(words, []).append(index)
    zeros = constant([0])
    for words, own in numbers.items():
        has_failed = nodes("Equal", failed, own)
        if len(own) > 1:
            has_failed = nodes("ReduceMax", has_failed)
        zeros = stop_if(nodes, has_failed, zeros, *words)
    return nodes("Reshape", zeros, ())


def stop_if(nodes: Nodes, has_failed: Value, zeros: Value, place: str, message: str) -> Value:
    """Takes vectors of one element. Gives `zeros` again, so that stops run in their order."""
    [zeros] = nodes.add("Gather", [zeros, nodes.cast(has_failed, DType.I64)], [DType.I64])
    zeros.hint = message
    nodes.block.nodes[-1] = nodes.block.nodes[-1]._replace(name=place + message)
    return zeros


def after_stops(nodes: Nodes, x: Value, zero: Value) -> Value:
    """The same value, in a form that needs the zero of `write_stops`."""
    return nodes("Gather", nodes("Unsqueeze", x, [0]), zero)


def words_of(fault: Fault) -> tuple[str, str]:
    """The place, with no folder in it, and the message, both as protobuf can hold them."""
    found = fault.diagnostic
    # This kind of path splits at either slash, and a `.gcir` file may come from any system.
    place = f"{PureWindowsPath(found.file).name}:{found.line}: " if found.file else ""
    place, message = (s.encode(errors="backslashreplace").decode() for s in (place, found.message))
    return place, message
