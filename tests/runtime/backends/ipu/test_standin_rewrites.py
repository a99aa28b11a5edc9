"""The rewrites that PopART makes by default, and the attributes that keep a node from them."""

import numpy as np
import pytest

from tests.runtime.backends.ipu.standin import popart
from tests.runtime.backends.ipu.standin_models import load, model, prepare, step


def branching(result, then, attribute=""):
    return f"""{result} = If(c) <{attribute}
        then_branch = yes () => (float t) {{ t = {then} }},
        else_branch = no () => (float e) {{ e = {then} }}>"""


@pytest.mark.parametrize(
    ("operand", "attribute", "is_outlining", "expected"),
    [
        ("x", "", False, -3),
        ("z", "", False, 25),
        ("z", "", True, -5),
        ("x", '__outline = ["key", "value"],', True, 9),
    ],
)
def test_one_if_serves_for_another_of_the_same_types(operand, attribute, is_outlining, expected):
    second = branching("b", f"Mul({operand}, {operand})", attribute)
    nodes = f"{branching('a', 'Neg(x)')} {second} y = Identity(b)"
    proto = model("bool c, float x, float z", nodes)
    session = prepare(proto, ["a", "y"], enableOutlining=is_outlining)
    assert step(session, c=True, x=np.float32(3), z=np.float32(5))["y"] == expected


PADS = """late = Constant<value = int64[2] {0, 2}>() early = Constant<value = int64[2] {2, 0}>()
    p = Pad(x, late) q = Pad(x, early) s = Add@(p, q) y = Mul(s, p)"""
EXPANDED = """y, z = ai.graphcore.Call<callee = f (float[2] a) => (float[2, 2] e, int32[2, 2] i) {
    shape = Constant<value = int64[2] {2, 2}>() e = Expand@(a, shape) i = Cast<to = 6>(e) }>(x)"""


@pytest.mark.parametrize(("pattern", "nodes"), [("PadSum", PADS), ("ExpandCast", EXPANDED)])
def test_a_pattern_breaks_the_graph_unless_excluded(pattern, nodes):
    with pytest.raises(popart.popart_exception, match=pattern):
        load(model("float[2] x", nodes.replace("@", "")))
    assert load(model("float[2] x", nodes.replace("@", f'<__exclude_patterns = ["{pattern}"]>')))
