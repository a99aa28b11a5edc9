"""Each rule has a model that breaks it and a twin that differs in that one place."""

import pytest

from tests.runtime.backends.ipu.standin import popart
from tests.runtime.backends.ipu.standin_models import model, prepare, step

X = "float[2] x"
XC = "float[2] x, bool c"
REFUSED = (popart.popart_exception, popart.poplibs_exception)


def const(name, text):
    return f"{name} = Constant<value = {text}>() "


def call(nodes, output="b", name="f", result="y", argument="x"):
    callee = f"{name} (float[2] a) => (float[2] {output}) {{ {nodes} }}"
    return f"{result} = ai.graphcore.Call<callee = {callee}>({argument}) "


def loop(operands="m, c, x", nodes="b = Neg(a)", weights=""):
    signature = "(int64 i, bool k, float[2] a) => (bool k2, float[2] b)"
    body = f"body {signature} {weights} {{ k2 = Identity(k) {nodes} }}"
    return const("m", "int64 {3}") + f"y = Loop({operands}) <body = {body}>"


def branches(then, output="t", condition="c"):
    return (
        f"y = If({condition}) <then_branch = yes () => (float[2] {output}) {{ {then} }},"
        "else_branch = no () => (float[2] e) { e = Neg(x) }>"
    )


SHAPE = const("s", "int64[1] {2}")
ONE = const("one", "float {1}")
# name: (inputs, nodes, the part that breaks the rule, what the twin has there, the error)
RULES = {
    "missing op": ("bool x", "y = @(x, x)", "Xor", "Or", "No class for ai.onnx.Xor"),
    "later op": (X, "y = @(x, x)", "LessOrEqual", "Less", "No class for"),
    "wrong domain": (X, "y = @Gelu(x)", "", "ai.graphcore.", "No class for ai.onnx.Gelu"),
    "missing extension": (X, "y = ai.graphcore.@(x)", "Neg", "Square", "No class for"),
    "symbolic shape": ("float[@] x", "y = Neg(x)", "N", "2", "InputShapeInfo"),
    "int64 input": ("@[2] x", "y = Cast<to = 1>(x)", "int64", "int32", "int64 is not supported"),
    "uint64 input": ("@[2] x", "y = Cast<to = 1>(x)", "uint64", "uint32", "not supported"),
    "int64 anchor": (X, const("k", "@[1] {1}") + "y = Neg(k)", "int64", "int32", "not supported"),
    "double": ("@[2] x", "y = Less(x, x)", "double", "float16", "float64 is not supported"),
    "double constant": (X, const("k", "@ {1}") + "y = Less(k, k)", "double", "float", "float64"),
    "bfloat16": ("@[2] x", "y = Neg(x)", "bfloat16", "float", "BFLOAT16 is not supported"),
    "cast to int64": (X, "w = Cast<to = @>(x) y = Cast<to = 1>(w)", "7", "6", "not supported"),
    "cast to int64 unless folded": (
        X,
        ONE + "w = Cast<to = 7>(@) v = Cast<to = 1>(w) y = Add(x, v)",
        *("x", "one", "int64 is not supported"),
    ),
    "mixed types": (
        "int32[2] x",
        const("k", "@ {1}") + "y = Add(x, k)",
        *("int64", "int32", "incompatible types"),
    ),
    "exp of integers": ("@[2] x", "y = Exp(x)", "int32", "float", "does not take int32"),
    "narrow arithmetic": ("@[2] x", "y = Add(x, x)", "int8", "int32", "does not take int8"),
    "narrow indices": (X + ", @[1] i", "y = Gather(x, i)", "int16", "uint32", "unsigned int"),
    "no broadcast": (X + ", float[@] z", "y = Add(x, z)", "3", "1", "Add"),
    "shape from a stream": (
        X + ", int32[1] n",
        SHAPE + "y = Expand(x, @)",
        *("n", "s", "Could not work out tensor data for n"),
    ),
    "shape from an op that is not folded": (
        X,
        SHAPE + "t = @(s) y = Reshape(x, t)",
        *("Abs", "Identity", "Could not work out tensor data for t"),
    ),
    "int32 shape": (X, const("s", "@[1] {2}") + "y = Reshape(x, s)", "int32", "int64", "type"),
    "clip bound": (X + ", float z", ONE + "y = Clip(x, @)", "z", "one", "does not have data"),
    "half pad value": (
        "@[2] x",
        const("p", "int64[2] {1, 1}") + const("v", "@ {0}") + "y = Pad(x, p, v)",
        *("float16", "float", "not the correct type"),
    ),
    "top k": (X, SHAPE + "k = @(s) y, i = TopK(x, k)", "Abs", "Identity", "does not have data"),
    "no repeats": (X, const("r", "int64[1] {@}") + "y = Tile(x, r)", "0", "2", "invalid value"),
    "slice step": (
        X,
        SHAPE + const("z", "int64[1] {0}") + const("t", "int64[1] {@}") + "y = Slice(x,z,s,z,t)",
        *("2", "1", "Only steps of"),
    ),
    "dynamic slice too long": (
        X + ", uint32[1] i",
        "y = ai.graphcore.DynamicSlice<axes = [0], sizes = [@]>(x, i)",
        *("3", "2", "No slice of"),
    ),
    "constant without value": (
        X,
        "k = Constant<@>() y = Add(x, k)",
        *("value_float = 1.0", "value = float {1}", "'value' attribute"),
    ),
    "constants gathered to another rank": (
        X,
        const("k", "float[2] {1, 2}")
        + const("i", "int32[1, 2] {1, 0}")
        + "g = Gather(k, i) n = @(g) t = Transpose<perm = [1, 0]>(n) y = Add(x, t)",
        *("Identity", "ai.graphcore.Nop", "permutation does not suit"),
    ),
    "empty constant": (
        X,
        const("i", "int32@") + "y = Gather(x, i)",
        *("[0] {}", "[1] {0}", "an empty constant"),
    ),
    "padding counted in an average": (
        "float[1, 1, 4] x",
        "y = AveragePool<kernel_shape = [2], count_include_pad = @>(x)",
        *("1", "0", "count_include_pad"),
    ),
    "dilated pooling": (
        "float[1, 1, 4] x",
        "y = MaxPool<kernel_shape = [2], dilations = [@]>(x)",
        *("2", "1", "dilations"),
    ),
    "flat batch norm": (
        "float[@] z, " + X,
        "y = BatchNormalization(z, x, x, x, x)",
        *("3, 2", "3, 2, 1", "rank >= 3"),
    ),
    "expand to a lower rank": ("float[@] x", SHAPE + "y = Expand(x, s)", "1, 1", "1", "too short"),
    "unknown anchor": (X, "@ = Neg(x)", "z", "y", "Anchor tensor `y'"),
    "nothing to compute": (
        X,
        "z = Neg(x) y = @",
        "Constant<value = float {1}>()",
        "Abs(z)",
        "pruned",
    ),
    "a name made twice": (X, "@ = Neg(x) y = Abs(x)", "y", "z", "already in M"),
    "loop bound from a stream": (XC + ", int32 n", loop("@, c, x"), "n", "m", "Could not work out"),
    "loop without M": (XC, loop("@, c, x"), '""', "m", "TensorId ''"),
    "loop without cond": (XC, loop("m, @, x"), '""', "c", "TensorId ''"),
    "carry changes shape": (
        XC,
        loop(nodes="b = Concat<axis = 0>(@)"),
        *("a, a", "a", "changes its type"),
    ),
    "omitted input in a subgraph": (
        XC,
        loop(nodes=ONE + "b = Clip(a, @, one)"),
        *('""', "one", "TensorId ''"),
    ),
    "initializer in a subgraph": (
        XC,
        loop(nodes="b = Add(a, @)", weights="<float w = {1}>"),
        *("w", "x", "TensorId 'w'"),
    ),
    "Shape in a subgraph": (XC, loop(nodes="s = @(a) b = Neg(a)"), "Shape", "Abs", "unscoped"),
    "ConstantOfShape in a subgraph": (
        XC,
        loop(nodes=SHAPE + "b = @"),
        *("ConstantOfShape<value = float[1] {1}>(s)", "Reshape(a, s)", "unscoped"),
    ),
    "branch names an outer tensor": (
        XC,
        "z = Abs(x) " + branches("t = Identity(x)", "@"),
        *("z", "t", "Could not find tensor 'z' to mark as output"),
    ),
    "branches disagree": (XC, branches("t = Concat<axis = 0>(@)"), "x, x", "x", "disagree"),
    "two conditions": (X + ", bool[@] c", branches("t = Abs(x)"), "2", "1", "one bool"),
    "callee captures twice": (X, call("b = Add(x, @)"), "x", "a", "tensor x already in M"),
    "callee reused for another shape": (
        X + ", float[@] z",
        call("b = Neg(a)", result="w") + call("b = Neg(a)", argument="z"),
        *("3", "2", "does not match callee input"),
    ),
    "argument named as in another graph": (
        X + ", float[3] @",
        call("p = Neg(a) " + call("d = Abs(a)", "d", "g", "b", "p")),
        *("p", "q", "does not match callee input"),
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_refuses_one_model_and_not_its_twin(rule):
    inputs, nodes, wrong, right, message = RULES[rule]
    prepare(model(inputs.replace("@", right), nodes.replace("@", right)))
    with pytest.raises(REFUSED, match=message):
        prepare(model(inputs.replace("@", wrong), nodes.replace("@", wrong)))


def rename_callee(name):
    return lambda proto: setattr(proto.graph.node[1].attribute[0].g, "name", name)


def rename_tensor(proto):
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = "f/z"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (rename_callee(""), "must be named"),
        (rename_callee("f/g"), "read as a scope"),
        (rename_tensor, "read as a scope"),
        (lambda proto: setattr(proto.opset_import[0], "version", 12), "Unsupported opset"),
        (lambda proto: setattr(proto.opset_import[0], "version", 10), "No class for ai.onnx.Round"),
    ],
)
def test_names_and_versions(change, message):
    proto = model(X, "z = Round(x) " + call("b = Neg(a)", argument="z"))
    prepare(proto)
    change(proto)
    with pytest.raises(popart.popart_exception, match=message):
        prepare(proto)


def on(ipu, stage=None):
    return f"<__ipu_number = {ipu}" + (">" if stage is None else f", __pipeline_stage = {stage}>")


def chain(first, second, third=None):
    return f"a = Neg{first}(x) b = Abs{second}(a) y = Neg{third or second}(b)"


def calling(inner):
    callee = f"f (float[2] p) => (float[2] q) {{ q = Abs{inner}(p) }}"
    placed = "__ipu_number = 1, __pipeline_stage = 1"
    return f"a = Neg{on(0, 0)}(x) y = ai.graphcore.Call<{placed}, callee = {callee}>(a)"


MANUAL = {"virtualGraphMode": popart.VirtualGraphMode.Manual}
PIPELINE = {**MANUAL, "enablePipelining": True, "batches": 2}
STAGED = chain(on(0, 0), on(1, 1))
SHARED_WEIGHT = f"a = Add{on(0, 0)}(x, w) y = Add{on(1, 1)}(a, w)"


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ((STAGED, {}), (STAGED, MANUAL), "virtualGraphMode is Off"),
        ((chain("", ""), MANUAL), (chain("", ""), {}), "no Ops have been annotated"),
        ((chain("", on(1)), MANUAL), (chain(on(0), on(1)), MANUAL), "Either all Ops"),
        ((calling(""), MANUAL), (calling(on(0)), MANUAL), "Either all Ops"),
        ((chain(on(0), on(2)), MANUAL), (STAGED, MANUAL), "invalid virtual graph 2"),
        ((chain(on(0, 0), on(0, 1)), PIPELINE), (STAGED, PIPELINE), "more than 1 IPU"),
        ((chain(on(0, 0), on(1)), PIPELINE), (chain(on(0), on(1)), PIPELINE), "Only some ops"),
        ((chain(on(0, 0), on(1, 0)), PIPELINE), (STAGED, PIPELINE), "different IPUs"),
        ((chain(on(0, 1), on(1, 0)), PIPELINE), (STAGED, PIPELINE), "a later stage"),
        ((calling(on(0, 1)), PIPELINE), (calling(on(1, 1)), PIPELINE), "IPU of its Call"),
        ((STAGED, {**PIPELINE, "batches": 1}), (STAGED, PIPELINE), "at least the 2 stages"),
        (
            (SHARED_WEIGHT, {**PIPELINE, "constantWeights": False}),
            (SHARED_WEIGHT, PIPELINE),
            "Can not copy variable",
        ),
    ],
)
def test_placement(wrong, right, message):
    prepare(model(X, right[0], "float w = {1}"), **right[1])
    with pytest.raises(popart.popart_exception, match=message):
        prepare(model(X, wrong[0], "float w = {1}"), **wrong[1])


def test_a_bool_constant_is_read_as_int32_and_then_as_bytes():
    proto = model("bool[2] x", const("k", "bool[2] {1, 1}") + "y = And(x, k)")
    assert step(prepare(proto), x=[True, True])["y"].tolist() == [True, False]
    tensor = proto.graph.node[0].attribute[0].t
    tensor.ClearField("int32_data")
    tensor.raw_data = b"\1\1"
    with pytest.raises(popart.popart_exception, match="past its end"):
        prepare(proto)


def test_what_is_not_modelled_is_not_mistaken_for_a_refusal():
    with pytest.raises(NotImplementedError, match="Histogram"):
        prepare(model(X, "y = ai.graphcore.Histogram(x)"))
