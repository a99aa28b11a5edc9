"""Makes a model fail where its spec stops. ONNX has no operator for that, but it makes an index
out of range an error, and a runtime names the node that has one."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ops.definition import Requirement
from graphc_schema.types import DType


class _AnyNumber(int):
    """Stands in a message for the value that only a run knows."""

    def __format__(self, _: str) -> str:
        return "N"


def write_stops(
    nodes: Nodes, checks: Sequence[tuple[Op, Requirement]], passed: Value, number: Value
) -> Value:
    """A `Gather` for each check, which fails if `number` is that check's and `passed` is false.
    Gives a zero that cannot be had without running them all."""
    failed = nodes.where(passed, -1, number)
    numbers: dict[tuple[str, str], list[int]] = {}
    for index, check in enumerate(checks):
        numbers.setdefault(_words(*check), []).append(index)
    zeros = constant([0])
    for (place, message), own in numbers.items():
        has_failed = nodes("Equal", failed, own)
        if len(own) > 1:
            has_failed = nodes("ReduceMax", has_failed)
        inputs = [zeros, nodes.cast(has_failed, DType.I64)]
        [zeros] = nodes.add("Gather", inputs, [DType.I64])
        zeros.hint = message
        nodes.block.nodes[-1] = nodes.block.nodes[-1]._replace(name=place + message)
    return nodes("Reshape", zeros, ())


def after_stops(nodes: Nodes, x: Value, zero: Value) -> Value:
    """The same value, in a form that needs the zero of `write_stops`."""
    return nodes("Gather", nodes("Unsqueeze", x, [0]), zero)


def _words(op: Op, requirement: Requirement) -> tuple[str, str]:
    """The place, with no folder in it, and the message, both as protobuf can hold them."""
    found = located(requirement.failure(_AnyNumber()), op).diagnostic
    # This kind of path splits at either slash, and a `.gcir` file may come from any system.
    place = f"{PureWindowsPath(found.file).name}:{found.line}: " if found.file else ""
    place, message = (s.encode(errors="backslashreplace").decode() for s in (place, found.message))
    return place, message
