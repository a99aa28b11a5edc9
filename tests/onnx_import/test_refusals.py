"""What cannot be imported is named, all of it in one report."""

import random
import re

import numpy as np
import onnx
import pytest

import graphc
from tests.onnx_import.models import node_model, parsed


def refusals(model, **options):
    with pytest.raises(graphc.SpecError) as error:
        graphc.from_onnx(model, **options)
    return [(diagnostic.code, diagnostic.message) for diagnostic in error.value.diagnostics]


def report(model):
    with pytest.raises(graphc.SpecError) as error:
        graphc.from_onnx(model)
    [diagnostic] = error.value.diagnostics
    return diagnostic


def assert_lists(diagnostic, *lines):
    assert len(diagnostic.notes) == len(lines), diagnostic.notes
    for note, line in zip(diagnostic.notes, lines, strict=True):
        assert re.search(line, note), note


def test_one_report_names_every_kind():
    model = parsed("""g (float[4] x, int64[1] k, string[1] s) => (a, b, c, d, e) {
        [first] found = com.example.Magic(x)
        [echo] more = Abs(found)
        [after] a = com.example.Spell(more)
        [shaper] b = Unsqueeze(x, k)
        [second] c = com.example.Magic(more)
        [lower] d = StringNormalizer(s)
        ok = Cast<to=9>(more)
        [choice] e = If(ok) <then_branch = t () => (r) { [inner] r = SequenceEmpty() },
                    else_branch = f () => (q) { q = Identity(x)  unused = Optional(x) }>
        [dead] nothing = com.example.Dead(x) }""")
    found = report(model)
    assert (found.code, found.message) == (
        "G1001",
        "cannot import 7 parts of the model, for 6 reasons",
    )
    assert_lists(
        found,
        "the input `s`.*string",
        "2 com.example.Magic nodes, such as node `first`",
        "`after`",
        r"`shaper`.*depends on the input `k` \[G1002]",
        "`lower`",
        "`inner`.*in a graph of node `choice`",
    )
    assert re.match("for the Unsqueeze node, .*--freeze", found.help)


def test_both_branches_are_searched():
    model = parsed("""g (float[4] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = com.example.Magic(x) },
                   else_branch = e () => (b) { b = com.example.Spell(x) }> }""")
    assert_lists(report(model), "Magic", "Spell")


def test_many_nodes_are_one_line():
    chain = " ".join(f"x{n + 1} = com.example.Magic(x{n})" for n in range(200))
    found = report(parsed(f"g (float[4] x0) => (x200) {{ {chain} }}"))
    assert_lists(found, "^200 com.example.Magic nodes, such as .* gives `x1`")


def test_dtypes_and_attributes_behind_a_refused_node():
    model = parsed("""g (float[4] x) => (a, b, c, d) <string[1] words = {"a"}> {
        lost = com.example.Magic(x)
        a = Cast<to=17>(lost)
        b = Concat<axis=0>(lost, words)
        c = local.F(lost)
        d = com.example.Map(lost) <body = each (float v) => (w) {
            text = Constant<value_string="a">()  w = Add(v, text) }> }
        <domain: "local", opset_import: ["" : 21]>
        F (x) => (y) { y = ai.onnx.ml.Binarizer<softness=2.0>(x) }""")
    assert_lists(
        report(model),
        "Magic",
        "Cast.*float8e4m3fn",
        "the tensor `words`.*string",
        "Binarizer.*in the function of.*`softness`",
        "Map",
        "Constant.*in a graph of.*strings",
    )


def test_a_guessed_type_is_never_held_against_a_node():
    model = parsed("""g (int64[2, 2] x) => (y) {
        real = com.example.ToFloat(x)  y = Gemm<alpha=0.5>(real, real) }""")
    assert "ToFloat" in report(model).message


def test_parts_of_one_code_keep_it():
    found = report(parsed("g (float[4] x) => (a, b) { a = Add(x, ghost)  b = Add(x, spook) }"))
    assert found.code == "G1003"
    assert_lists(found, "2 Add nodes.*nothing defines `ghost`")


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("y = Add(x, ghost)", "G1003", "nothing defines `ghost`"),
        ("y = Add(x, z)  z = Neg(y)", "G1003", "cycle"),
        ("y = Neg(x)  y = Abs(x)", "G1003", "two nodes give `y`"),
        ("y = Nonsense(x)", "G1003", "no such op"),
        ("y = Concat(x, x)", "G1003", "axis"),
        ("y = Relu<alpha=1.0>(x)", "G1003", "alpha"),
        ("y = Transpose<perm=[3]>(x)", "G1003", "axis"),
        ("y = Transpose<perm=[1, 0]>(x)", "G1003", "axis"),
        ("r = Constant<value_ints=[2, 2]>()  y = Tile(x, r)", "G1003", "one repetition for each"),
        ('y = BitShift<direction="UP">(x, x)', "G1003", "`UP`, which is none of LEFT, RIGHT"),
        (
            """s = Constant<value_ints=[1, 4, 1, 1]>()  r = Reshape(x, s)
                y = DepthToSpace<blocksize=2, mode="dcr">(r)""",
            "G1003",
            "`dcr`, which is none of DCR, CRD",
        ),
        ("y = Cast<to=17>(x)", "G1001", "float8e4m3fn"),
        (
            """y = If(c) <then_branch = t () => (a) { a = Identity(x) },
                else_branch = e () => (b) { b = ReduceSum<keepdims=0>(x) }>""",
            "G1001",
            "f32[4] and f32[]",
        ),
        (
            """y = Loop("", c, x) <body = b (int64 i, bool go, float[?] v) => (go, w) {
                w = Flatten(v) }>""",
            "G1001",
            "changes from f32[4] to f32[4, 1]",
        ),
    ],
)
def test_refusal(text, code, words):
    [(found, message)] = refusals(parsed(f"g (float[4] x, bool c) => (y) {{ {text} }}"))
    assert found == code
    assert words in message


def test_recursive_function():
    model = parsed("""g (float[1] x) => (y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (x) => (y) { y = local.F(x) }""")
    assert "recursive" in refusals(model)[0][1]


@pytest.mark.parametrize(("opset", "words"), [(6, "before opset 7"), (999, "upgrade|knows up to")])
def test_opset_out_of_range(opset, words):
    with pytest.raises(graphc.SpecError, match=words):
        graphc.from_onnx(parsed("g (float[1] x) => (y) { y = Add(x, x) }", opset))


def test_attribute_that_a_converter_does_not_read(monkeypatch):
    from graphc.onnx_import.converters import CONVERTERS

    monkeypatch.setitem(CONVERTERS, "Elu", lambda node, x: x)
    [(_, message)] = refusals(node_model("Elu", {"x": ("float32", [1])}, alpha=2.0))
    assert "`alpha` is not supported" in message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"params": {"bacth": 2}}, "did you mean `batch`"),
        ({"params": {"batch": -1}}, "a size"),
        ({"freeze": {"z": 1}}, "no input or named dimension"),
        ({"freeze": {"x": [[1, 2, 3]]}}, "input `x`"),
    ],
)
def test_wrong_option(options, words):
    with pytest.raises(graphc.Error, match=words):
        graphc.from_onnx(parsed("g (float[batch, 2] x) => (y) { y = Neg(x) }"), **options)


def test_damaged_files_never_crash(tmp_path):
    model = parsed("""g (float[n, 4] x, bool c) => (y) <int64[2] s = {2, -1}, int64 k = {3}> {
        r = Reshape(x, s)  t = Softmax<axis=0>(r)
        y = Loop(k, c, t) <body = b (int64 i, bool go, float[2, ?] v) => (go, w) {
            p = Gemm<transB=1>(v, r)  w = MatMul(p, weight) }> }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(2, dtype="f4"), "weight"))
    whole, chance, path = model.SerializeToString(), random.Random(0), tmp_path / "m.onnx"
    outcomes = set()
    for _ in range(600):
        damaged = bytearray(
            whole[: chance.choice([None, None, None, chance.randrange(len(whole))])]
        )
        for _ in range(chance.randrange(3) if damaged else 0):
            damaged[chance.randrange(len(damaged))] = chance.choice(
                [0, 1, 2, 7, chance.randrange(256)]
            )
        path.write_bytes(damaged)
        outcomes |= {d.code for d in graphc.check(path) if d.severity == "error"} or {"fine"}
    assert outcomes >= {"fine", "G0502", "G1001", "G1003"}


def test_a_bad_tensor_is_named_once_even_if_a_trial_met_it_first():
    model = parsed("""g (float[n] x) => (y, z) <int64 one = {1}, string[1] w = {"a"}> {
        size = Size(x)  c = Equal(size, one)
        y = If(c) <then_branch = t () => (a) { a = Cast<to=1>(w) },
                   else_branch = e () => (b) { b = Neg(x) }>
        z = Cast<to=1>(w) }""")
    [(code, message)] = refusals(model)
    assert code == "G1001"
    assert "the tensor `w`" in message
