"""Builds programs without optimising them, and looks into their IR."""

import graphc
from graphc.ir import verify


def build(spec):
    if isinstance(spec, str):
        return graphc.loads(f"graphc: 1\n{spec}", optimize=False).ir
    return graphc.compile({"graphc": 1, **spec}, optimize=False).ir


def after(run_pass, ir):
    """The pass's result, verified. A pass leaves its source as it was."""
    before = str(ir)
    result = run_pass(ir)
    verify(result)
    assert str(ir) == before
    return result


def evaluate(ir, **inputs):
    outputs = graphc.Program(ir).run(inputs, "interpreter")
    return {label: array.tolist() for label, array in outputs.items()}


def op_names(*graphs):
    return [op.definition.name for graph in graphs for op in graph.ops]
