"""`without` and `replace`."""

from tests.compiler.harness import (
    V,
    as_output,
    assert_evaluates,
    assert_leaves,
    assert_refused,
    table,
)

SCOPE = """
params: {frozen: [ids, first.b]}
nodes:
  net: record(ids=k, first=record(w=v, b=1.0), layers=[record(w=2.0), record(w=3.0)])
"""
NET = {"ids": 2, "first.w": V, "first.b": 1.0, "layers.0.w": 2.0, "layers.1.w": 3.0}


def less(*names):
    return {name: value for name, value in NET.items() if name not in names}


VALUES = {
    "a field": ("without(net, 'ids')", less("ids")),
    "a record": ("without(net, 'first', 'first.w')", less("first.w", "first.b")),
    "a list of names": ("without(net, frozen)", less("ids", "first.b")),
    "none": ("without(net, [])", NET),
    "all of an inner record": ("without(net, 'layers.0.w')", less("layers.0.w")),
    "by name": ("replace(net, ids=7)", NET | {"ids": 7}),
    "at depth": ("replace(net, first=record(b=5.0))", NET | {"first.b": 5.0}),
    "what is left, changed": (
        "replace(net, -without(net, frozen, 'layers.0'))",
        NET | {"first.w": -V, "layers.1.w": -3.0},
    ),
}


@table(VALUES)
def test_values(case):
    assert_evaluates(SCOPE, *case)


MISTAKES = {
    "unknown": ("without(net, «'frist.w')", "G0207 did you mean `first`"),
    "unknown at depth": ("without(net, «'first.bb')", "G0207 `first.b`"),
    "below a tensor": ("without(net, «'ids.a')", "G0207 no field `ids.a`"),
    "not quoted": ("without(net, «net.ids)", "G0310 quote it"),
    "no record": ("without(«x, 'a')", "G0310 a record"),
    "everything": ("«without(net.first, 'w', 'b')", "G0310 loses them all"),
    "a new field": ("replace(net, «idz=1)", "G0207 did you mean `ids`"),
    "a new field at depth": ("replace(net, «record(first=record(bb=1)))", "G0207 `first.b`"),
    "a tensor as the part": ("replace(net, «x)", "G0310 name the field"),
    "grad by an integer": ("«grad(sum(v), record(ids=k, w=v))", 'G1701 without(wrt, "ids")'),
}


@table(MISTAKES)
def test_mistakes(case):
    assert_refused(as_output(SCOPE, case[0]), case[1])


def test_an_optimiser_trains_a_part():
    spec = """
    imports: {optim: "std:optim"}
    variables:
      net: record(ids=7, frozen=2.0, w=1.0)
      state: optim.sgd_init(trained)
    nodes:
      trained: without(net, "ids", "frozen")
      step: optim.sgd(trained, grad(net.frozen * net.w, trained), state, 0.1, momentum=0.5)
    updates:
      net: replace(net, step.weights)
      state: step.state
    """
    assert_leaves(spec, {"net.ids": 7, "net.frozen": 2.0, "net.w": 0.5, "state.w": 3.0})
