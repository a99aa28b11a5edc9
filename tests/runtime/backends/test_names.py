"""Nothing that a spec calls a thing can change the code that is generated for it."""

import pytest

import graphc
from graphc.ir import Ir, TensorInfo

BUILTINS = ["range", "zip", "map", "int", "float", "abs", "match", "_", "__debug__", "__builtins__"]
THE_EMITTERS_OWN = ["_t", "_main", "copy", "wrap", "check", "again", "value", "np_add", "v", "x_1"]
BEYOND_ASCII = ["\ufb01t", "\u00e9", "\u00e8", "\u53d8\u91cf", "_1", "if_", "a" * 300]


@pytest.mark.parametrize(
    "name", BUILTINS + THE_EMITTERS_OWN + BEYOND_ASCII, ids=lambda n: ascii(n[:12])
)
def test_name_in_every_role(name, configuration):
    loop = {
        "scan": {"x": "xs"},
        "carry": {name: name},
        "until": f"{name} < 0",
        "next": {name: f"{name}({name} + x) if x > 0 else {name}"},
    }
    spec = {
        "inputs": {name: "i64", "xs": "i64[3]"},
        "graphs": {name: {"inputs": [name], "outputs": {name: f"maximum({name} * 2, -{name})"}}},
        "nodes": {"run": {"loop": loop}},
        "outputs": {"y": f"run.{name}"},
    }
    program = graphc.compile({"graphc": 1, **spec}, optimize=configuration.optimize)
    [given] = set(program.inputs) - {"xs"}
    session = configuration.session(program)
    assert session.run({given: 1, "xs": [2, 0, 3]})["y"] == ((1 + 2) * 2 + 3) * 2


def test_names_that_reduce_to_one_identifier_stay_apart(configuration):
    names = ["a", "_a", "a_", "a__1", "a_1", "a\u00e9", "a" * 40 + "x", "a" * 40 + "y"]
    spec = {
        "inputs": {"x": "i64[2]"},
        "nodes": {name: f"x + {k}" for k, name in enumerate(names)},
        "outputs": {"y": f"stack([{', '.join(names)}])"},
    }
    result = configuration.load(spec).run({"x": [0, 10]})["y"]
    assert result.tolist() == [[k, 10 + k] for k in range(len(names))]


@pytest.mark.parametrize("hint", ["for", "None", "lambda", "1", "", "a b", "x\ry = 0", "{0}"])
def test_ids_of_an_ir_built_by_hand(hint, configuration):
    ir, info = Ir(), TensorInfo("i64", (2,))
    callee = ir.create_graph(f"{hint}.")
    a = callee.add_input(f"{hint}:0", info)
    callee.add_output(callee.add_op("multiply", [a, a]).output)
    x = ir.main.add_input(f"{hint}:1", info)
    ir.main.add_output(ir.main.call(callee, x).outputs[0], "y")
    assert configuration.session(graphc.Program(ir)).run({x.id: [2, 3]})["y"].tolist() == [4, 9]


@pytest.mark.parametrize("gap", ["\n", "\r", "\r\n"])
def test_line_breaks_in_the_text_of_an_assert(gap, configuration):
    text = f"x >{gap}0 and{gap}len(['{{0}}', '\"']) == 2"
    session = configuration.load({"inputs": {"x": "i64"}, "assert": [text], "outputs": {"y": "-x"}})
    assert session.run({"x": 1})["y"] == -1
    with pytest.raises(graphc.RunError, match="assertion failed: x >"):
        session.run({"x": 0})
