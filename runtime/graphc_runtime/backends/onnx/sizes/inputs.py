"""Reads the sizes from a model's inputs, and does for a model that stands alone what a session
does before a run: it refuses sizes that the proof has not covered, and fills in defaults."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import chain
from typing import TypeAlias

import numpy as np

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_runtime.backends.onnx.sizes.values import SizeValues
from graphc_runtime.backends.onnx.stopping import ANY_NUMBER, stop_if, words_of
from graphc_runtime.sizes import limits_of
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import wrong_feed_shape
from graphc_schema.diagnostics.runs.running import assertion_failed
from graphc_schema.diagnostics.specs.sizing import size_out_of_bounds
from graphc_schema.diagnostics.specs.typing_rules import does_not_fit
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import located
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.creation import ARANGE, SIZE
from graphc_schema.types import FixedShape, Size
from graphc_schema.types.sizes import Condition

Fed: TypeAlias = dict[Tensor, Value]
_Check: TypeAlias = tuple[Fault, list[Value]]
"""The fault, if any of the values is true."""


def is_filled(tensor: Tensor) -> bool:
    """Whether its default is one number for a shape that has sizes."""
    return not tensor.info.is_fixed and bool(tensor.stored and not tensor.stored.info.shape)


def initial_value(tensor: Tensor) -> Data:
    """An initializer has one shape. So that of an input which `is_filled` is empty, and only tells
    that the input has not been fed."""
    if is_filled(tensor):
        return Data.of(np.zeros(_unfed_shape(tensor), tensor.info.dtype.numpy))
    return tensor.require_data()


def _unfed_shape(tensor: Tensor) -> FixedShape:
    return tuple(0 if isinstance(size, Size) else size for size in tensor.info.shape)


def _sources(ir: Ir, name: str) -> list[tuple[Tensor, int]]:
    """The inputs and axes of which a size is the longest. One is enough if it is always there."""
    sources = ir.sources_of(name)
    return [source for source in sources if not is_filled(source[0])][:1] or sources


def read_sizes(nodes: Nodes, ir: Ir, fed: Fed) -> SizeValues:
    named = {}
    for name in ir.sizes:
        lengths = [nodes("Shape", fed[x], start=at, end=at + 1) for x, at in _sources(ir, name)]
        value = reduce(partial(nodes, "Max"), lengths or [constant([ir.sizes[name]])])
        named[name], value.hint = value, name
    return SizeValues(nodes, ir.sizes, named)


def checked_inputs(read: SizeValues, ir: Ir, fed: Fed) -> tuple[SizeValues, Fed]:
    """The same sizes and inputs, in a form that cannot be had before they have been checked. So
    nothing runs on wrong ones, and their error is the first. A `Reshape` copies nothing."""
    nodes, sizes = read.nodes, read
    unchecked = constant([0])
    checks = chain(_bounds(read, ir), _premises(read, ir), _shapes(read, ir, fed))
    zeros = _stop_at(nodes, checks, unchecked)
    # No shape waits for these, which a tool that follows shapes could not see through.
    _stop_at(nodes, _counts(read, ir), zeros)
    if zeros is not unchecked:
        named = {name: nodes("Add", value, zeros) for name, value in read.named.items()}
        sizes = SizeValues(nodes, ir.sizes, named)
    nodes = Nodes(nodes.block, None, nodes.profile, sizes)
    arguments = dict(fed)
    for tensor, x in fed.items():
        if is_filled(tensor):
            x = _filled(nodes, x, tensor)
        elif not tensor.info.is_fixed and sizes is not read:
            x = nodes.shaped(x, tensor.info.shape)
        arguments[tensor], x.shape, x.hint = x, tensor.info.shape, tensor.id
    return sizes, arguments


def _stop_at(nodes: Nodes, checks: Iterable[_Check], zeros: Value) -> Value:
    for fault, tests in checks:
        if tests:
            zeros = stop_if(nodes, _any(nodes, tests), zeros, *words_of(fault))
    return zeros


def _bounds(sizes: SizeValues, ir: Ir) -> Iterator[_Check]:
    nodes = sizes.nodes
    for name, bounds in ir.sizes.bounds.items():
        for source, _ in _sources(ir, name)[:1]:
            size = sizes.named[name]
            tests = [nodes("Less", size, bounds.min)] if bounds.min else []
            if bounds.max is not None:
                tests.append(nodes("Greater", size, bounds.allowed[-1]))
            if bounds.multiple_of > 1:
                tests.append(nodes("Greater", sizes.of(("%", name, bounds.multiple_of)), 0))
            fault = size_out_of_bounds(name, ANY_NUMBER, str(bounds), f"input `{source}`")
            yield fault.at(source.span), tests


def _premises(sizes: SizeValues, ir: Ir) -> Iterator[_Check]:
    for margins, text, span in ir.sizes.premises:
        tests = [sizes.nodes("Less", sizes.of(margin), 0) for margin in margins]
        yield assertion_failed(text).at(span), tests


def _shapes(sizes: SizeValues, ir: Ir, fed: Fed) -> Iterator[_Check]:
    """The runtime itself checks ranks and fixed dimensions."""
    nodes = sizes.nodes
    lone = [sources[0] for name in ir.sizes if len(sources := _sources(ir, name)) == 1]
    for tensor, x in fed.items():
        info, tests, lengths = tensor.info, [], []
        for axis, size in enumerate(info.shape):
            if isinstance(size, Size) and (is_filled(tensor) or (tensor, axis) not in lone):
                lengths.append(nodes("Shape", x, start=axis, end=axis + 1))
                tests.append(nodes("Not", nodes("Equal", lengths[-1], sizes([size]))))
        if is_filled(tensor):
            is_fed = nodes("Greater", reduce(partial(nodes, "Add"), lengths), 0)
            tests = [nodes("And", is_fed, _any(nodes, tests))]
        fault = wrong_feed_shape(f"input `{tensor}`", info, [ANY_NUMBER] * info.rank, {})
        yield fault.at(tensor.span), tests


def _counts(sizes: SizeValues, ir: Ir) -> Iterator[_Check]:
    """That a formula which is used as a number does not wrap. No proof has asked that. One that
    only gives a shape is past any memory long before."""
    nodes = sizes.nodes
    made = ((limit, tensor.producer) for limit, tensor in limits_of(ir))
    counts = {limit: op for limit, op in made if op and op.definition in (SIZE, ARANGE)}
    for (guard, value, dtype), op in counts.items():
        if guard is not False and isinstance(value, Size):
            tests, (low, high) = [*sizes.overflows(value.formula)], dtype.bounds
            fits = dtype.itemsize == 8 or (value >= low) & (value <= high)
            if isinstance(fits, Condition):
                tests.append(nodes("Less", sizes([fits.margin]), 0))
            if tests and isinstance(guard, Condition):
                is_made = nodes("GreaterOrEqual", sizes([guard.margin]), 0)
                tests = [nodes("And", is_made, _any(nodes, tests))]
            yield located(does_not_fit(value, dtype, f"numbers from {low} to {high}"), op), tests


def _any(nodes: Nodes, tests: list[Value]) -> Value:
    return reduce(partial(nodes, "Or"), tests)


def _filled(nodes: Nodes, x: Value, tensor: Tensor) -> Value:
    """Adds to what has been fed, which is all or nothing. That goes flat, since ONNX Runtime plans
    memory by the dimensions that the input is said to have."""
    flat = nodes("Reshape", x, [-1])
    missing = nodes("Sub", nodes.integers([tensor.info.size]), nodes("Shape", flat))
    rest = nodes("Expand", constant(tensor.data, x.dtype), missing)
    return nodes.shaped(nodes("Concat", flat, rest, axis=0), tensor.info.shape)
