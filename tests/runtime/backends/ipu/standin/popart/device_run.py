"""Runs a loaded graph as the device would."""

import numpy as np

from .errors import poplar_runtime_error
from .graph import UPDATE, garbage
from .operators import compute

_NARROW = {np.dtype(np.int64): np.int32, np.dtype(np.uint64): np.uint32}


def _stored(array):
    """A 64-bit tensor keeps its type in the IR, but has only 32 bits on the device."""
    narrow = _NARROW.get(array.dtype)
    return array if narrow is None else array.astype(narrow).astype(array.dtype)


def begin(graph, given):
    values = {name: _stored(each.data) for name, each in graph.tensors.items() if each.constant}
    return {**values, **given}


def advance(steps, values, weights):
    """The steps see the weights as they are now, and may change them."""
    for step in steps:
        values.update((name, weights[name]) for name in step.reads if name in weights)
        if step.op == UPDATE:
            weights[step.inputs[0]] = values[step.inputs[1]]
            results = [values[step.inputs[1]]]
        else:
            results = _CONTROL.get(step.op, compute)(step, values)
        values.update(zip(step.outputs, map(_stored, results)))


def _apply(graph, operands):
    values = begin(graph, dict(zip(graph.inputs, operands)))
    advance(graph.steps, values, {})
    return [values[name] for name in graph.outputs]


def _call(step, values):
    return _apply(step.graphs[0], [values[name] for name in step.inputs])


def _if(step, values):
    branch = step.graphs[0 if values[step.inputs[0]].item() else 1]
    given = dict(zip(step.attributes["formals"], step.inputs[1:]))
    return _apply(branch, [values[given[name]] for name in branch.inputs])


def _loop(step, values):
    (body,) = step.graphs
    trips, count = step.attributes["trips"], step.attributes["carried"]
    condition, *rest = (values[name] for name in step.inputs[1:])
    carried, captured = rest[:count], rest[count:]
    stacks = [garbage((trips, *item.shape), item.dtype) for item in body.results()[1 + count :]]
    for trip in range(trips):
        if not condition.item():
            break
        counter = np.full_like(step.fixed[0], trip)
        flag = condition.reshape(body.tensors[body.inputs[1]].shape)
        condition, *results = _apply(body, [counter, flag, *carried, *captured])
        carried = results[:count]
        for stack, item in zip(stacks, results[count:]):
            stack[trip] = item
    return [*carried, *stacks]


def _abort(step, values):
    """Stops the run unless it is given a zero. The error does not say which Abort it was."""
    if all(values[name].item() for name in step.reads):
        raise poplar_runtime_error("Abort Program")
    return []


_CONTROL = {"ai.graphcore.Abort": _abort, "ai.graphcore.Call": _call, "If": _if, "Loop": _loop}
