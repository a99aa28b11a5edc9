"""A whole program as a model: its inputs and outputs around the translated graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from onnx import ModelProto

from graphc_runtime.backends.onnx.draft import Block, Value
from graphc_runtime.backends.onnx.fences import FencingTranslator
from graphc_runtime.backends.onnx.interface import Interface, write_bounds, write_interface
from graphc_runtime.backends.onnx.limits import check_size
from graphc_runtime.backends.onnx.nodes import Nodes
from graphc_runtime.backends.onnx.profile import Profile
from graphc_runtime.backends.onnx.sizes.inputs import (
    checked_inputs,
    initial_value,
    is_filled,
    read_sizes,
)
from graphc_runtime.backends.onnx.standard import STANDARD
from graphc_runtime.backends.onnx.stopping import after_stops, write_stops
from graphc_runtime.backends.onnx.writer import Weight, Writer, raw_bytes
from graphc_runtime.transforms.checks import Checked
from graphc_runtime.transforms.fallbacks import with_fallbacks
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.exporting import cannot_export
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.python_limits import collection_paused, deep_recursion


class Exported(NamedTuple):
    """`model` lacks the bytes of its `weights`, which may be too many for one protobuf message."""

    model: ModelProto
    weights: Sequence[Weight]

    def with_weights_inside(self) -> ModelProto:
        for tensor, data in self.weights:
            tensor.raw_data = bytes(raw_bytes(data))
        return self.model


def export_model(ir: Ir, profile: Profile = STANDARD) -> Exported:
    """A model that fails where the program does. Raises `SpecError` with everything that cannot
    be written."""
    if not ir.main.results:
        raise SpecError(cannot_export("the program", "it has no outputs or updates").diagnostics)
    with deep_recursion(), collection_paused(), raising(SpecError):
        checked = Checked(with_fallbacks(ir, profile.emitters), traces_calls=False)
        nodes, names, results = _translate(checked.ir, profile, checks_inputs=True)
        if checks := checked.checks:
            passed, number, *results = results
            zero = write_stops(nodes, checks, passed, number)
            # An output that is the input of its name stays that, if another can do the stopping.
            labelled = zip(results, ir.output_labels, strict=False)
            kept = {at for at, (value, label) in enumerate(labelled) if names.get(value) == label}
            kept = kept if len(kept) < len(results) else set()
            results = [
                value if at in kept else after_stops(nodes, value, zero)
                for at, value in enumerate(results)
            ]
        given = zip(nodes.block.inputs, (*ir.main.inputs, *ir.variables), strict=True)
        initial = {
            _holder(value, tensor): initial_value(tensor)
            for value, tensor in given
            if tensor.stored
        }
        return _write(nodes, ir, results, names, initial)


def _holder(value: Value, tensor: Tensor) -> Value:
    """A model is one replica, so the rows of all lie beside its input, where no node reads them."""
    return Value(value.dtype, f"{tensor.id}.initial") if tensor.starts_by_replica else value


def export_with_status(checked: Checked, profile: Profile) -> Exported:
    """A model that gives its status instead of failing. Every input and variable must be fed, in
    shapes that have been checked."""
    with deep_recursion(), collection_paused(), raising(SpecError):
        nodes, names, results = _translate(checked.ir, profile, checks_inputs=False)
        return _write(nodes, checked.ir, results, names, {})


def _translate(
    ir: Ir, profile: Profile, checks_inputs: bool
) -> tuple[Nodes, dict[Value, str], list[Value]]:
    """The main graph, the names of its inputs, and its results."""
    given = [*ir.main.inputs, *ir.variables]
    check_size(ir, profile)
    main, prelude = Block(ir.name), Nodes(Block("sizes"), None, profile)
    names = {main.add_input(t.id, t.info.dtype, t.info.shape): t.id for t in given}
    fed = dict(zip(given, main.inputs, strict=True))
    sizes, arguments = read_sizes(prelude, ir, fed), fed
    if checks_inputs:
        sizes, arguments = checked_inputs(sizes, ir, fed)
    translator = FencingTranslator(profile, sizes)
    results = translator.graph(main, ir.main, arguments.values())
    for found in reversed(translator.found):
        found.settle()
    main.nodes[:0] = prelude.block.nodes
    # An output that is an input keeps its name.
    as_fed = {arguments[tensor]: fed[tensor] for tensor in given if not is_filled(tensor)}
    results = [as_fed.get(value, value) for value in results]
    unnamed = [
        cannot_export(f"the input {tensor.id!a}", "ONNX cannot hold its name").at(tensor.span)
        for tensor in given
        if not _is_legal(tensor.id)
    ]
    if problems := [*translator.declined, *(fault.diagnostic for fault in unnamed)]:
        raise SpecError(problems)
    return Nodes(main, None, profile), names, results


def _write(
    nodes: Nodes,
    ir: Ir,
    results: Sequence[Value],
    names: dict[Value, str],
    initial: Mapping[Value, Data],
) -> Exported:
    interface = _add_outputs(nodes, ir, results, names)
    writer = Writer(nodes.profile, names)
    writer.write_main(nodes.block, initial)
    write_interface(writer.model, interface)
    write_bounds(writer.model, ir.sizes.bounds)
    return Exported(writer.model, writer.weights)


def result_labels(ir: Ir) -> list[str]:
    return [*ir.output_labels, *(f"{variable.id}.next" for variable in ir.main.updates)]


def _is_legal(name: str) -> bool:
    """An empty name means an absent value, and protobuf's strings are UTF-8."""
    return bool(name) and name.encode(errors="replace").decode() == name


def _add_outputs(
    nodes: Nodes, ir: Ir, results: Sequence[Value], names: dict[Value, str]
) -> Interface:
    """Makes the results the main graph's outputs, and adds what they are called to `names`."""
    labels, updated = ir.output_labels, [variable.id for variable in ir.main.updates]
    wanted = result_labels(ir)
    taken, reserved, given = set(names.values()), set(wanted), []
    for index, (name, value) in enumerate(zip(wanted, results, strict=True)):
        if index >= len(labels) or names.get(value) != name:
            stem, suffix = name if _is_legal(name) else "output", 0
            while name in taken or not _is_legal(name) or (suffix and name in reserved):
                suffix += 1
                name = f"{stem}_{suffix}"
            if value in names or value.made_in is not nodes.block:
                value = nodes("Identity", value)
            names[value] = name
            taken.add(name)
        given.append(name)
        nodes.block.outputs.append(value)
    for value, tensor in zip(nodes.block.outputs, ir.main.results, strict=True):
        value.shape = tensor.info.shape
    next_values = dict(zip(updated, given[len(labels) :], strict=True))
    return Interface(
        {name: label for name, label in zip(given, labels, strict=False) if name != label},
        {variable.id: next_values.get(variable.id) for variable in ir.variables},
    )
