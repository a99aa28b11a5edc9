"""The models as the validator: one pass finds every independent mistake, and no echo."""

import numpy as np
import pydantic
import pytest

import graphc
from tests.corpus import CASES, VALID, case_name, data_of


def found_in(text, tmp_path):
    (tmp_path / "spec.yaml").write_text(text)
    return [(found.code, found.line) for found in graphc.check(tmp_path / "spec.yaml")]


def expected_in(text):
    lines = enumerate(text.split("\n"), 1)
    return [(line.rpartition("# ")[2], number) for number, line in lines if "# G0" in line]


MISTAKES = {
    "every phase at once": """graphc: 1
inputs:
  x: f32[4]
  bad: {type: 3}  # G0112
constants:
  w: {vaule: 1}  # G0110
graphs:
  g:
    inputs: [a]
    nodes:
      u: {loop: {times: 1, unroll: yes}}  # G0112
      v: a + missing  # G0201
    outputs: [v]
nodes:
  a: bad + w
  b: {op: exp, inputs: x}  # G0112
  c: b + g(x)
  d: x @ ones([3])  # G0302
  e: x +  # G0120
  2f: x  # G0203
outputs: [a, c, d, e]
""",
    "a misspelt section": """graphc: 1
inptus:  # G0110
  x: f32[4]
node:  # G0110
  y: x + z  # G0201
outputs: [y]
""",
    "a section under another name": """graphc: 1
weights:  # G0110
  w: ones([2])
outputs:
  y: w + 1
""",
    "no version": """inputs:  # G0111
  x: f32[4]
outputs:
  y: x + z  # G0201
""",
    "a section of the wrong form": """graphc: 1
inputs: x  # G0112
nodes:
  y: ones([2]) @ ones([3])  # G0302
  z: x + 1
outputs: [y, z]
""",
    "a wrong test beside a wrong name in another": """graphc: 1
outputs: {y: 1}
tests:
  - runs: 0  # G0112
  - expect: {z: 1}  # G0208
""",
    "a wrong assertion": """graphc: 1
assert: 1 > 0  # G0112
outputs:
  y: nope  # G0201
""",
    "list entries": """graphc: 1
inputs:
  - a: f32  # G0112
    b: f32
nodes:
  - y: a + b
  - z: nope  # G0201
outputs: [y, z]
""",
    "a graph that nothing calls": """graphc: 1
graphs:
  g:
    outputs:
      y: sotfmax(1)  # G0202
""",
    "a name that is unpacked twice": """graphc: 1
nodes:
  a, a: split(ones([2]), 2)  # G0204
outputs: [a]
""",
    "values that need quotes": """graphc: 1
inputs: {x: "f32[3]", c: bool}
nodes:
  a: - x  # G0106
  b: x[0: 1]  # G0106
  d: [1, 2, 3] * x  # G0106
  e: !c  # G0105
  f: “x”  # G0108
  g: rellu(a + b + d + e + f)  # G0202
outputs: {y: add(x, x), z: g}  # G0106
""",
    "stray commas": """graphc: 1
nodes:
  a: 1 + 1,  # G0120
  b: 0,5  # G0120
""",
    "false assertions": """graphc: 1
params: {n: 3}
inputs: {x: "f32[n]", k: i32}
assert:
  - n % 2 == 0  # G0801
  - n > 5  # G0801
nodes:
  a, b: split(x, 2)
  c: k * 0.5  # G0305
outputs: [a, c]
""",
    "a loop's header and its body": """graphc: 1
inputs: {x: "f32[2, 3]"}
nodes:
  r:
    loop:
      times: 2.5  # G0310
      carry:
        h: x
        g: zeross(3)  # G0202
      next:
        g: g + 1
        h: h @ h  # G0302
outputs:
  y: r.hh  # G0207
  z: r.g + r.h
""",
    "a condition and a branch": """graphc: 1
inputs: {x: "f32[2, 3]"}
nodes:
  y:
    if: x > 0  # G0310
    then: x @ x  # G0302
    else: x
""",
    "a section given twice": """graphc: 1
nodes: {a: 1}
nodes: {b: 2}  # G0103
outputs: [a, b]
""",
    "entries with a name key": """graphc: 1
inputs: [{name: x, type: f32}]  # G0112
imports: [lib.yaml]  # G0112
constants:
  c: {value: [1.0, 2.0], dtype: f32}  # G0110
  w: w.npy  # G0112
outputs:
  y: lib(x, c, w)
""",
    "keys level with their heading": """graphc: 1
graphs:
  twice:
  inputs: [v]  # G0114
  outputs: {y: v * 2}
nodes:
a: twice(1)  # G0114
b: a + nope  # G0201
outputs: [b]
""",
    "a section indented too far": """graphc: 1
nodes:
  a: 1
  outputs:  # G0114
    y: a + nope  # G0201
""",
    "a misspelt kind of node": """graphc: 1
nodes:
  y:
    lopo: {times: 1, index: i}  # G0110
outputs:
  z: y.i
""",
}

WARNINGS = {
    "unused": """graphc: 1
params:
  n: 1  # G0901
  m: 2
  _kept: 3
inputs:
  x: f32[m]
  y: f32  # G0901
nodes:
  a: x + 1  # G0901
  b, c: topk(x, 1)
  check: {if: any(x > 0), then: 1, else: 2}  # G0901
outputs: [b]
""",
    "nodes that only act": """graphc: 1
inputs: {x: f32}
variables: {v: 0}
graphs:
  bump: {inputs: [n], updates: {n: n + 1}}
  outer: {nodes: {inner: bump(v)}}
nodes:
  bumped: outer()
  guard: {if: x > 0, then: {assert: [x < 9]}}
""",
    "fixed conditions": """graphc: 1
inputs: {x: f32}
nodes:
  a:
    loop:
      carry: {v: x, w: x}
      while: w > 0  # G0902
      next: {v: v - 1}
  b:
    loop:
      carry: {v: x}
      nodes: {done: x < 0}
      until: done  # G0902
      next: {v: v - 1}
  c:
    loop:
      carry: {v: x}
      nodes: {done: v < 0}
      until: done
      next: {v: v - 1}
outputs: [a, b, c]
""",
}


@pytest.mark.parametrize("text", (MISTAKES | WARNINGS).values(), ids=MISTAKES | WARNINGS)
def test_just_the_marked_lines_are_reported(text, tmp_path):
    assert found_in(text, tmp_path) == expected_in(text)


def test_an_unused_import_is_a_warning(tmp_path):
    (tmp_path / "lib.yaml").write_text("graphc: 1\nparams: {n: 1}\ngraphs: {g: {outputs: {y: 1}}}")
    assert found_in("graphc: 1\nimports:\n  nn: lib.yaml", tmp_path) == [("G0901", 3)]


@pytest.mark.slow
@pytest.mark.parametrize("path", VALID, ids=case_name)
def test_a_model_builds_like_its_file(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    spec = graphc.Spec.model_validate({"name": path.stem, **data_of(path)})
    assert graphc.Spec.model_validate(spec.to_dict()) == spec
    assert str(graphc.compile(spec).ir) == str(graphc.load(path).ir)
    assert str(graphc.loads(spec.model_dump_json(exclude={"tests"})).ir) == str(
        graphc.load(path).ir
    )
    assert str(graphc.compile(spec.model_dump()).ir) == str(graphc.load(path).ir)


def test_a_spec_made_in_python_holds_arrays():
    weights = np.arange(3, dtype=np.float32)
    spec = graphc.Spec(
        graphc=1, inputs={"x": "f32[3]"}, constants={"w": weights}, outputs={"y": "x @ w"}
    )
    program = graphc.compile(spec)
    weights[:] = 0
    assert program.run({"x": [1, 1, 1]})["y"] == 3


def test_the_models_refuse_a_wrong_form_by_themselves():
    with pytest.raises(pydantic.ValidationError, match="nodse"):
        graphc.Spec(graphc=1, nodse={})
    with pytest.raises(pydantic.ValidationError, match="an expression"):
        graphc.Spec(graphc=1, outputs={"y": None})


def cyclic():
    spec = {"graphc": 1, "graphs": {}, "outputs": {"y": []}}
    spec["outputs"]["y"].append(spec["outputs"]["y"])
    return spec


@pytest.mark.parametrize(
    ("spec", "place"),
    [
        ({"graphc": 1, "nodes": {"y": "1 + oops"}}, "<spec> nodes.y:1:5"),
        ({"graphc": 1, "nodes": {"y": {"lopo": {}}}}, "<spec> nodes.y.lopo"),
        ({"graphc": 1, "nodes": {3: "1"}}, "<spec> nodes"),
        ({"graphc": 1, "constants": {"c": np.array(["a"])}}, "<spec> constants.c"),
        ({"graphc": 1, "constants": {"c": {1, 2}}}, "<spec>"),
        ({"graphc": 1, "outputs": {"y": 10**5000}}, "<spec>"),
        (cyclic(), "<spec>"),
        (None, "<spec>"),
    ],
)
def test_a_mistake_in_python_data_is_placed_by_its_path(spec, place):
    with pytest.raises(graphc.SpecError) as caught:
        graphc.compile(spec)
    assert f"--> {place}" in str(caught.value)


@pytest.mark.parametrize(
    ("node", "marked", "help_text"),
    [
        ("x * n[0]", "x * n[0]", "convert it: `cast(n[0], f32)`"),
        ("maximum(n + 1, x)", "maximum(n + 1, x)", "convert it: `cast(n + 1, f32)`"),
        ("sqrt(n)", "sqrt(n)", "convert it: `cast(n, f32)`"),
        ("sum(x, axis=1 + 2)", "1 + 2", None),
        ("exp(x, n)", "n", "the signature is `exp(x)`"),
        ({"loop": {"times": 1, "carry": {"h": 1}, "next": {"z": 2}}}, "", "the carries are `h`"),
    ],
)
def test_a_message_uses_the_specs_own_words(node, marked, help_text):
    spec = {"graphc": 1, "inputs": {"x": "f32[2]", "n": "i64[2]"}, "nodes": {"y": node}}
    with pytest.raises(graphc.SpecError) as caught:
        graphc.compile(spec)
    [error] = caught.value.diagnostics
    assert (error.span.source.text[error.span.start : error.span.end], error.help) == (
        marked,
        help_text,
    )


def errors_in(node, **sections):
    with pytest.raises(graphc.SpecError) as caught:
        graphc.compile({"graphc": 1, "inputs": {"x": "f32[2, 3]"}, "nodes": {"y": node}} | sections)
    return caught.value.diagnostics


def test_the_arguments_of_a_wrong_call_are_checked():
    assert [error.code for error in errors_in("rellu(x @ x)")] == ["G0202", "G0302"]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("cast(x, float)", "`f32`"),
        ("x ^ x", "`**`"),
        ("cat([x, x])", "`concat`"),
        ("x.unsqueeze(0)", "`expand_dims(x, ...)`"),
        ("gelu(x, approximate='tahn')", "`tanh`"),
        ("n.dense(x)", "`nn.dense`"),
        ("dense(x)", "`nn.dense`"),
        ({"if": True, "then": 1, "elif": 2}, "under `else`"),
        ({"expr": "x", "type": "f32[batch, 3]"}, "`params`"),
    ],
)
def test_the_help_names_what_was_meant(node, words):
    [error] = errors_in(node, imports={"nn": str(CASES / "language" / "lib" / "layers.yaml")})
    assert words in error.help


def test_ignored_keys_may_stand_in_any_section():
    text = """graphc: 1
graphs: {x-g: &g {inputs: [q], outputs: [q]}, same: *g}
nodes: {x-n: {any: thing}}
outputs: {y: same(2)}"""
    assert graphc.loads(text).run() == {"y": 2}
