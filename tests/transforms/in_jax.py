"""Runs the programs of `smooth_specs` in JAX, with Python's own loops and branches. The nodes of
those stand in an order in which they can run, and their expressions are valid Python."""

import itertools
from types import SimpleNamespace

import jax
import jax.numpy as jnp

FUNCTIONS = {
    **{name: getattr(jnp, name) for name in ("sin", "cos", "tanh", "sum", "ones", "stack")},
    "sigmoid": jax.nn.sigmoid,
    "softmax": jax.nn.softmax,
    "f64": jnp.float64,
}


def function_of(sections, result):
    """Takes the inputs by name."""

    def function(**inputs):
        top = FUNCTIONS | {name: jnp.asarray(x) for name, x in inputs.items()}
        top["graphs"] = {name: (graph, top) for name, graph in sections["graphs"].items()}
        return eval(result, _scope(sections, top))

    return function


def _scope(body, outer):
    scope = dict(outer)
    for name, node in body["nodes"].items():
        scope[name] = _node(node, scope)
    return scope


def _node(node, scope):
    if not isinstance(node, dict):
        return eval(str(node), scope)
    if "outputs" in node:
        inner = _scope(node, scope)
        pairs = (pair for output in node["outputs"] for pair in output.items())
        return SimpleNamespace(**{label: eval(text, inner) for label, text in pairs})
    if "if" in node:
        return _node(node["then" if eval(node["if"], scope) else "else"], scope)
    if "switch" in node:
        cases = dict(enumerate(node["cases"]))
        return _node(cases.get(int(eval(node["switch"], scope)), node["default"]), scope)
    if "loop" in node:
        return _loop(node["loop"], scope)
    graph, home = scope["graphs"][node.get("call") or node["repeat"]]
    arguments = [eval(text, scope) for text in node["inputs"]]
    for _ in range(node.get("times", 1)):
        results = _node(graph, home | dict(zip(graph["inputs"], arguments, strict=True)))
        arguments = vars(results).values()
    return results


def _loop(loop, scope):
    def values(key, names):
        return {name: eval(text, names) for name, text in loop.get(key, {}).items()}

    carries, scans = values("carry", scope), values("scan", scope)
    bound = 3 if scans else _node(loop.get("times"), scope)
    rows = [jnp.zeros(3)] * int(bound or 0)
    for trip in itertools.count() if bound is None else range(int(bound)):
        inner = scope | carries | {loop["index"]: trip}
        if not _node(loop.get("while", True), inner):
            break
        at = bound - 1 - trip if loop.get("reverse") else trip
        inner = _scope(loop, inner | {name: scan[at] for name, scan in scans.items()})
        carries = values("next", inner)
        for row in values("stack", inner).values():
            rows[at] = row
        if _node(loop.get("until", False), inner):
            break
    return SimpleNamespace(**carries, all=jnp.stack(rows) if rows else jnp.zeros((0, 3)))
