"""PopART's default patterns and transforms, where they can change what a model computes. A rewrite
that keeps the meaning is left out, and one that leaves a broken graph raises."""

import numpy as np

from .errors import popart_exception

# The attributes that an op's identity leaves out. That of a Call or a Loop has its graph's name.
_NOT_IN_IDENTITY = {
    "If": ("then_branch", "else_branch", "formals"),
    "TopK": ("largest", "sorted"),
    "ai.graphcore.Sort": ("descending", "stable"),
}


def apply_patterns(main):
    for graph in main.walk():
        for step in graph.steps:
            excluded = step.attributes.get("__exclude_patterns", ())
            if step.op == "Add" and b"PadSum" not in excluded:
                _pad_sum(graph, step, anchors=main.outputs if graph is main else ())
            if step.op == "Expand" and b"ExpandCast" not in excluded and graph is not main:
                _expand_cast(graph, step)


def _readers(graph, name):
    return [step for step in graph.steps for read in step.reads if read == name]


def _maker(graph, name):
    """Looks through the ops that do nothing, which other patterns remove."""
    step = next((step for step in graph.steps if name in step.outputs), None)
    is_view = step and step.op in ("Identity", "Reshape", "Expand", "Cast")
    if is_view and graph.get(step.inputs[0]).info == graph.get(name).info:
        return _maker(graph, step.inputs[0])
    return step


def _pad_sum(graph, add, anchors):
    """Two Pads of zeros along one axis, whose values do not meet, become a Concat. The Pads are
    deleted whatever else reads them, and nothing is broadcast."""
    pads = [_maker(graph, name) for name in add.inputs]
    if not all(pad and pad.op == "Pad" and not pad.fixed.get(2) for pad in pads):
        return
    widths = np.array([pad.fixed[1].reshape(2, -1) for pad in pads])
    axes = np.flatnonzero(widths.any(axis=(0, 1)))
    padded = [pad.outputs[0] for pad in pads]
    if len(axes) != 1 or set(padded) & set(anchors):
        return
    starts = widths[:, 0, axes[0]]
    if max(starts) < min(starts + [graph.get(pad.inputs[0]).shape[axes[0]] for pad in pads]):
        return
    if len({graph.get(name).shape for name in padded}) > 1:
        raise popart_exception("PadSum made a Concat of tensors whose shapes do not match")
    for name in {*padded, *add.inputs}:
        if len(_readers(graph, name)) > 1 or name in graph.outputs:
            raise popart_exception(f"PadSum left tensor {name} with no producer")


def _expand_cast(graph, expand):
    """An Expand changes places with a Cast that is its one reader, and the tensor between them
    gets another type. Only an anchor is spared that, and not the result of a subgraph."""
    name = expand.outputs[0]
    if graph.get(name).size == graph.get(expand.inputs[0]).size:
        return
    while [step.op for step in _readers(graph, name)] == ["Cast"]:
        if name in graph.outputs:
            raise popart_exception(f"ExpandCast changed the type of {name}, a subgraph's result")
        name = _readers(graph, name)[0].outputs[0]


def merge(main, is_outlining):
    """Of ops with one identity, the first serves for all. MergeDuplicateOps does that where they
    have the same inputs. The outliner does it anywhere if it sees a gain, here taken as always."""
    firsts = {}
    for graph in main.walk():
        for step in (step for step in graph.steps if step.op in _NOT_IN_IDENTITY):
            known = {k: v for k, v in step.attributes.items() if k not in _NOT_IN_IDENTITY[step.op]}
            types = [
                [graph.get(name).info for name in names] for names in (step.reads, step.outputs)
            ]
            operands = None if is_outlining else (graph.name, step.inputs)
            first = firsts.setdefault(repr((step.op, sorted(known.items()), types, operands)), step)
            step.attributes, step.graphs = first.attributes, first.graphs
