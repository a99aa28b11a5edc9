"""Guesses what an unknown name was meant to be."""

from collections.abc import Iterator, Sequence

from graphc.compiler.tree import Definition, GraphTree, Namespace, SpecFile
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.naming import unknown_callable, unknown_member, unknown_name
from graphc_schema.diagnostics.specs.typing_rules import UNSIZED_DTYPES
from graphc_schema.diagnostics.wording import nearest, suggest
from graphc_schema.ops import SPEC_OPS
from graphc_schema.spec.expressions.syntax import Call
from graphc_schema.spec.expressions.tokens import WORD_VALUES
from graphc_schema.spec.vocabulary import BUILTIN_VALUES, FUNCTIONS

# What numpy and PyTorch call some ops, where spelling is no guide.
_OTHER_NAMES = {
    "amax": "max",
    "amin": "min",
    "astype": "cast",
    "cat": "concat",
    "clamp": "clip",
    "conv1d": "conv",
    "conv2d": "conv",
    "conv_transpose1d": "conv_transpose",
    "conv_transpose2d": "conv_transpose",
    "div": "divide",
    "dot": "matmul",
    "gather": "take_along_axis",
    "inverse": "inv",
    "matrix_exp": "expm",
    "max_pool2d": "max_pool",
    "avg_pool2d": "avg_pool",
    "mul": "multiply",
    "permute": "transpose",
    "rand": "random_uniform",
    "randn": "random_normal",
    "range": "arange",
    "sub": "subtract",
    "swish": "silu",
    "unsqueeze": "expand_dims",
    "view": "reshape",
}


def unknown_value(
    name: str, scope: Namespace, elsewhere: Definition | None, is_label: bool, compare: bool
) -> Fault:
    """`elsewhere` has that name in a scope that is out of sight. `compare` allows a costly
    search."""
    scopes, hint = list(scope.outwards()), None
    if elsewhere:
        hint = (
            f"`{name}` is {elsewhere.kind} of another scope, at "
            f"{elsewhere.span}, which is not visible here"
        )
    elif any(name in outer.graphs for outer in scopes):
        hint = f"`{name}` is a graph; call it, as in `{name}(...)`"
        if any(graph.graph_arguments for graph in _graphs_in(scopes)):
            hint += ", or pass it by name to a graph that takes one"
    elif file := scopes[-1].imports.get(name):
        hint = f"`{name}` is an import without variables; call it, as in `{name}(...)`"
        if file.readable:
            hint += f", or read a constant, as in `{name}.{next(iter(file.readable))}`"
    elif name in UNSIZED_DTYPES:
        hint = suggest([UNSIZED_DTYPES[name]], "the dtype ")
    visible = [value for outer in scopes for value in outer.values] if compare else []
    fault = unknown_name(name, [*visible, *BUILTIN_VALUES, *WORD_VALUES], hint)
    if is_label:
        return fault.noting("an output's label is not a name in scope; a node's name is")
    return fault


def unknown_constant(alias: str, file: SpecFile, name: str) -> Fault:
    fault, body = unknown_member(name, "constant", f"`{alias}`", file.readable), file.main.body
    if name in body.graphs:
        return fault.helping(f"`{name}` is a graph; call it, as in `{alias}.{name}(...)`")
    if name in body.values:
        fix = f'ask a call for it, as in `{alias}(..., outputs="{name}")`'
        return fault.helping(f"`{name}` is {body.values[name].kind}; {fix}")
    return fault


def _graphs_in(scopes: Sequence[Namespace]) -> Iterator[GraphTree]:
    for outer in scopes:
        yield from outer.graphs.values()
    for file in filter(None, scopes[-1].imports.values()):
        yield from (file.main, *file.public_graphs.values())


def unknown_call(call: Call, scope: Namespace) -> Fault:
    name, last, scopes = ".".join(call.callee), call.callee[-1], list(scope.outwards())
    ops = [] if call.kind == "graph" else [*SPEC_OPS, *FUNCTIONS]
    graphs = [graph for outer in scopes for graph in (*outer.graphs, *outer.imports)]
    imported = {
        f"{alias}.{member}": member
        for alias, file in scopes[-1].imports.items()
        for member in (file.main.body.graphs if file else ())
    }
    is_value, op = scope.owner_of(call.callee[0]) is not None, _OTHER_NAMES.get(last, last)
    hint: str | None = None
    if namesakes := [path for path, member in imported.items() if member == last]:
        hint = suggest(namesakes)
    elif len(call.callee) > 1 and (op in ops or is_value):
        meant = op if op in ops else (nearest(last, ops) or [last])[0]
        hint = f"write `{meant}({'.'.join(call.callee[:-1]) if is_value else 'x'}, ...)`"
    elif call.kind == "graph" and name in SPEC_OPS:
        hint = f"`{name}` is an op, not a graph"
    elif call.kind == "op" and name in graphs:
        hint = f"`{name}` is a graph; write `call: {name}`"
    elif op in ops:
        hint = suggest([op])
    elif is_value:
        hint = f"`{name}` is a value, and cannot be called"
    return unknown_callable(name, ops if call.kind == "op" else [*graphs, *imported, *ops], hint)
