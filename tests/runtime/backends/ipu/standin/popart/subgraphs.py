"""Loading Call, Loop and If. Each gives the types of its results and appends what it captures."""

import numpy as np

from .errors import popart_exception
from .graph import Tensor


def bodies(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _captures(proto, outer=()):
    """Repeats stay, and an initializer or an omitted input counts. Outputs are not looked at."""
    defined = {*outer, *(each.name for each in proto.input)}
    found = []
    for node in proto.node:
        for body in bodies(node):
            found += _captures(body, defined)
        found += [name for name in node.input if name not in defined]
        defined.update(node.output)
    return found


def _capture(parent, graph, names):
    """Constants are copied in; the rest become inputs, whose names are returned."""
    passed = []
    for name in dict.fromkeys(names):
        tensor = parent.get(name)
        if tensor.constant:
            graph.add(name, tensor)
        else:
            graph.add_input(name, tensor.as_argument())
            passed.append(name)
    return passed


def _build(loader, graph, proto):
    loader.grow(graph, proto)
    for output in proto.output:
        if output.name not in graph.tensors:
            raise popart_exception(f"Could not find tensor '{output.name}' to mark as output")
        graph.outputs.append(output.name)


def _infos(tensors):
    return [tensor.info for tensor in tensors]


def _fresh(tensors):
    return [Tensor(tensor.dtype, tensor.shape) for tensor in tensors]


def _call(loader, parent, step):
    proto = step.attributes["callee"]
    if not proto.name:
        raise popart_exception("CallOp subgraph must be named")
    captures = _captures(proto)
    callee = loader.graphs.get(proto.name)
    if callee is None:
        if len(proto.input) != len(step.inputs):
            raise popart_exception(f"'{proto.name}' takes {len(proto.input)} inputs")
        arguments = [_argument(loader, parent, name) for name in step.inputs]
        callee = loader.new_graph(proto.name)
        for formal, argument in zip(proto.input, arguments):
            callee.add_input(formal.name, argument)
        for name in captures:
            callee.add_input(name, parent.get(name).as_argument())
        _build(loader, callee, proto)
    step.inputs += captures
    step.graphs = [callee]
    given, taken = _infos(map(parent.get, step.inputs)), _infos(map(callee.get, callee.inputs))
    if given != taken:
        raise popart_exception(f"CallOp input does not match callee input: {given} vs {taken}")
    return _fresh(callee.results())


def _argument(loader, parent, name):
    """The type comes from the first graph that has a tensor of this name, caller or not."""
    traced = parent.get(name).traced
    graphs = (loader.graphs[each] for each in sorted(loader.graphs))
    first = next(graph.tensors[name] for graph in graphs if name in graph.tensors)
    return Tensor(first.dtype, first.shape, traced=traced)


def _loop(loader, parent, step):
    proto = step.attributes["body"]
    operands = [parent.get(name) for name in step.inputs]
    if len(operands) < 2 or len(operands) != len(proto.input):
        raise popart_exception("A Loop and its body each take M, cond and the carried values")
    body = loader.new_graph(proto.name or "loop")
    for formal, operand in zip(proto.input, operands):
        body.add_input(formal.name, operand.as_argument())
    step.inputs += _capture(parent, body, _captures(proto))
    _build(loader, body, proto)
    step.graphs = [body]
    step.attributes["trips"] = trips = int(step.fixed[0].astype(np.int32).item())
    step.attributes["carried"] = count = len(operands) - 2
    condition, *results = body.results()
    _check_condition(operands[1])
    _check_condition(condition)
    # PopART leaves this to the copy that Poplar is later asked for.
    if _infos(results[:count]) != _infos(operands[2:]):
        raise popart_exception(f"A carried value of '{body.name}' changes its type")
    stacks = [Tensor(item.dtype, (trips, *item.shape)) for item in results[count:]]
    return _fresh(results[:count]) + stacks


def _if(loader, parent, step):
    _check_condition(parent.get(step.inputs[0]))
    captured = set()
    for key in ("then_branch", "else_branch"):
        proto = step.attributes[key]
        branch = loader.new_graph(proto.name or key)
        by_name = [each.name for each in proto.input]
        captured.update(_capture(parent, branch, by_name + _captures(proto)))
        _build(loader, branch, proto)
        step.graphs.append(branch)
    step.attributes["formals"] = sorted(captured)
    step.inputs += sorted(captured)
    then, otherwise = (branch.results() for branch in step.graphs)
    # Also left to Poplar's copy.
    if _infos(then) != _infos(otherwise):
        raise popart_exception(f"The branches disagree: {_infos(then)} vs {_infos(otherwise)}")
    return _fresh(then)


def _check_condition(tensor):
    if tensor.dtype != bool or tensor.size != 1:
        raise popart_exception(f"A condition must be one bool, not {tensor.info}")


LOADERS = {"ai.graphcore.Call": _call, "Loop": _loop, "If": _if}
