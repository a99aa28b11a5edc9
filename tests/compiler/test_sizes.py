"""What a spec may do with sizes, and what the check says when it may not."""

import numpy as np
import pytest

import graphc
from tests.compiler.harness import assert_refused, assert_same, build, completed, f32, table
from tests.runtime.programs import refusal

VECTOR = "sizes: [n]\ninputs: {x: 'f32[n]'}\n"
MAYBE_EMPTY = "sizes: {n: {min: 0}}\ninputs: {x: 'f32[n]'}\n"
TWO = "sizes: [m, n]\ninputs: {x: 'f32[n]', z: 'f32[m]'}\n"


def vector(length):
    return f32(np.arange(1, length + 1) ** 2)


def giving(expression, scope=VECTOR):
    return f"{scope}outputs:\n  y: |-\n    {expression}"


def pairs(x):
    return x.reshape(-1, 2).sum(axis=1)


VALUES = {
    "a float": ("x * (1 / sqrt(n))", lambda x: x / f32(len(x) ** 0.5)),
    "a float that meets f64": ("cast(x, f64) * (0.1 * n)", lambda x: np.float64(x) * 0.1 * len(x)),
    "a float that meets f16": ("ones([1], f16) * (n / 4)", lambda x: np.float16([len(x) / 4])),
    "an untyped float": ("ones([1]) * (n / 3) + zeros([1], f64)", lambda x: np.array([len(x) / 3])),
    "a cast that drops a fraction": ("cast(n / 2, i32)", lambda x: np.int32(len(x) // 2)),
    "a cast to bool": ("cast(n - 1, bool)", lambda x: len(x) != 1),
    "bits": ("(n & 1) + (1 << n)", lambda x: (len(x) & 1) + (1 << len(x))),
    "a condition": ("[n > 2, n % 2 == 0]", lambda x: [len(x) > 2, len(x) % 2 == 0]),
    "a condition as a number": ("zeros([(n > 2) + 1])", lambda x: f32([0] * (1 + (len(x) > 2)))),
    "a weak choice": ("x[: n if n < 3 else 3]", lambda x: x[:3]),
    "a weak choice of floats": (
        "zeros([1], f64) + (0.1 if n > 2 else 0.3)",
        lambda x: np.array([0.1 if len(x) > 2 else 0.3]),
    ),
    "a guarded division": (
        "n > 1 and 6 // (n - 1) > 1",
        lambda x: len(x) > 1 and 6 // (len(x) - 1) > 1,
    ),
    "a guarded remainder": (
        "6 // (n & 3) if n % 4 > 0 else 0",
        lambda x: 6 // (len(x) & 3) if len(x) % 4 else 0,
    ),
    "a divisor that is not 0": (
        "6 // (n - 2) if n != 2 else 0",
        lambda x: 6 // (len(x) - 2) if len(x) != 2 else 0,
    ),
    "a power that fits where it is chosen": (
        "2 ** (20 * n) if n < 4 else 1",
        lambda x: 2 ** (20 * len(x)) if len(x) < 4 else 1,
    ),
    "a negative power": ("abs(2 ** -n)", lambda x: 2.0 ** -len(x)),
    "an untyped float under a guard": (
        "zeros([1], f64) + (sum(full([n - 2], 0.1)) if n > 1 else 0.3)",
        lambda x: np.array([0.1 * (len(x) - 2) if len(x) > 1 else 0.3]),
    ),
    "untyped floats of two shapes": (
        "cast(full([n - 1], 0.1) if n > 2 else full([4], 0.3), f64)",
        lambda x: np.full(len(x) - 1, 0.1) if len(x) > 2 else np.full(4, 0.3),
    ),
    "a choice of shapes": (
        "reshape(x, [n // 2, 2] if n % 2 == 0 else [n, 1])",
        lambda x: x.reshape(-1, 2 - len(x) % 2),
    ),
    "a choice of lists": ("([1, 2] if n > 2 else [3, 4]) == [1, 2]", lambda x: len(x) > 2),
    "a weak choice by bits": ("x * (1 if n & 1 == 0 else 2)", lambda x: x * (1 + len(x) % 2)),
    "a bound that may be negative": ("x[2 - n :]", lambda x: x[2 - len(x) :]),
    "a very large factor": ("x[0] * (n << 70)", lambda x: f32(len(x) << 70)),
    "a very long step": ("x[:: 2**70]", lambda x: x[:1]),
    "halves that add up": ("concat([x[::2], x[1::2]]) - x", lambda x: np.r_[x[::2], x[1::2]] - x),
    "parts that add up": ("concat([x[3:], x[:3]]) - x", lambda x: np.r_[x[3:], x[:3]] - x),
    "padding to a multiple": (
        "sum(reshape(pad(x, [0, -n % 2]), [-1, 2]), axis=1)",
        lambda x: pairs(np.pad(x, (0, len(x) % 2))),
    ),
    "a guard on parity": (
        "sum(reshape(x, [-1, 2]), axis=1) if n % 2 == 0 else x",
        lambda x: x if len(x) % 2 else pairs(x),
    ),
    "a guard that fixes the size": (
        "x + [1, 2, 3] if n == 3 else x",
        lambda x: x + (len(x) == 3) * x**0.5,
    ),
    "a guard with a float": ("x[2] if 2.5 < n else 0.0", lambda x: x[2] if len(x) > 2 else 0.0),
    "shapes that compare": ("shape(x) == [2]", lambda x: len(x) == 2),
    "a list at a size": ("x * [5, 6, 9][n % 3]", lambda x: x * [5, 6, 9][len(x) % 3]),
    "a gradient under a guard": (
        "grad(sum(square(tanh(zeros([n - 3])) + x[3:])) if n > 3 else sum(x), x)",
        lambda x: f32(np.r_[0, 0, 0, 2 * x[3:]]) if len(x) > 3 else np.ones_like(x),
    ),
    "the gradient of a product": (
        "grad(prod(x - 4), x)",
        lambda x: f32([np.delete(x - 4, at).prod() for at in range(len(x))]),
    ),
}


@table(VALUES)
def test_an_expression_is_right_at_each_size(case):
    expression, reference = case
    for optimize in (False, True):
        session = build(giving(expression), optimize=optimize).session()
        for x in map(vector, range(1, 7)):
            assert_same(session.run({"x": x}), {"y": reference(x)})


SPECS = {
    "a constant": (
        "constants: {mask: 'tril(ones([n, n]))', two: {type: 'f32[n]', value: 2}}\n"
        "outputs: {y: mask @ x + two}",
        lambda x: np.cumsum(x) + 2,
    ),
    "a callee's default": (
        """graphs:
          g:
            params: {k: null}
            inputs: [{v: 'f32[k]'}, {w: {type: 'f32[k]', default: 3}}]
            outputs: {r: v * w}
        \noutputs: {y: g(x)}""",
        lambda x: 3 * x,
    ),
    "a typed argument": (
        """graphs:
          g: {inputs: {k: i64}, outputs: {r: 'arange(k + 1) if k > 2 else arange(k)'}}
        \noutputs: {y: 'concat([g(n), g(n + 1)])'}""",
        lambda x: np.r_[np.arange(len(x) + (len(x) > 2)), np.arange(len(x) + 1 + (len(x) > 1))],
    ),
    "one graph under two guards": (
        """graphs:
          head: {inputs: [v], outputs: {r: 'v[:3]'}}
        \noutputs: {y: 'sum(head(x) * [1, 0, 0]) if n > 2 else sum(head(x))'}""",
        lambda x: x[0] if len(x) > 2 else x.sum(),
    ),
    "a switch": (
        "nodes: {s: {switch: n - 1, cases: [x, 'x * [2, 3]'], default: 'x[2:]'}}\noutputs: {y: s}",
        lambda x: [x, x[:2] * f32([2, 3]), x[2:]][min(len(x) - 1, 2)],
    ),
    "a loop that stacks": (
        """nodes:
          l: {loop: {times: n - 1, index: i, stack: {r: 'x[i + 1] - x[i]'}}}
        \noutputs: {y: l.r}""",
        np.diff,
    ),
    "a repeat": (
        """graphs:
          twice: {inputs: [v], outputs: {v: v * 2}}
        \nnodes: {r: {repeat: twice, times: n, inputs: [x]}}\noutputs: {y: r}""",
        lambda x: x * 2 ** len(x),
    ),
    "a guard in a loop with a gradient": (
        """nodes:
          l:
            loop:
              times: 2
              carry: {c: x}
              next: {c: 'c * 3 + sum(exp(zeros([n - 3]) * c[3:])) if n > 2 else c'}
        \noutputs: {y: 'grad(sum(l.c), x)'}""",
        lambda x: np.full_like(x, 9 if len(x) > 2 else 1),
    ),
    "two IPUs": (
        """target: {ipus: 2}\nnodes:
          a: {expr: x * n, place: {ipu: 0}}
          l: {loop: {scan: {r: a}, stack: {s: r + n}}, place: {ipu: 1}}
        \noutputs: {y: l.s}""",
        lambda x: (x + 1) * len(x),
    ),
}


@table(SPECS)
def test_a_spec_is_right_at_each_size_also_from_a_file(case, tmp_path):
    spec, reference = case
    build(VECTOR + spec, optimize=True).save(tmp_path / "sized.gcir")
    for program in (build(VECTOR + spec), graphc.load(tmp_path / "sized.gcir")):
        session = program.session()
        for x in map(vector, range(1, 6)):
            assert_same(session.run({"x": x}), {"y": reference(x)})


TABLE = "constants: {t: 'zeros([512])'}\n"
REFUSED = {
    "an index": (giving("«x[3]"), "G0803 `min: 4`"),
    "an index from the end": (giving("«x[-1]", MAYBE_EMPTY), "G0803 fails for n = 0"),
    "an index that is a size": (giving("«x[n]"), "G0803 fails for n = 1"),
    "an index past a guard": (giving("«x[4] if n > 3 else 0.0"), "G0803 fails for n = 4"),
    "an index past a float": (giving("«x[1000] if n >= 1e3 else 0.0"), "G0803 fails for n = 1000"),
    "a range of indices": (giving("x + «t[arange(n)]", VECTOR + TABLE), "G0803 fails for n = 513"),
    "a window": (giving("x + «dynamic_slice(t, 2, n)", VECTOR + TABLE), "G0307 `max: 512`"),
    "an empty axis": (giving("«max(x[1:])"), "G0307 `min: 2`"),
    "a negative shape": (giving("x[0] + zeros(«[n - 2])"), "G0308 fails for n = 1"),
    "a split": (giving("«split(x, 3)[0]"), "G0307 `multiple_of: 3`"),
    "a division": (giving("x[0] + «6 // (n - 2)"), "G0802 fails for n = 2"),
    "a division in a shape": (giving("x[: «6 // (n - 2)]"), "G0802 fails for n = 2"),
    "a true division": (giving("x * («n / (n - 1))"), "G0802 `min: 2`"),
    "an index without a range": (giving("«x[abs(arange(n) - n)]"), "G0803 fails for n = 1"),
    "a slice of a list": (giving("x[0] + «[1, 2, 3][:n]"), "G1903 make it a tensor"),
    "a guard that no proof follows": (
        giving("«max(x) if n / 2 > 1 else 0.0", MAYBE_EMPTY),
        "G0307 cannot rule this out for n = 0",
    ),
    "a narrow integer": (giving("«cast(x, i8) + n"), "G0306 `max: 127`"),
    "a float with integers": (giving("«cast(x, i64) + n / 2"), "G0305 `n / 2`"),
    "no formula": (giving("x[: «2 ** n]"), "G1903 the size `n`"),
    "a step": (giving("x[«::n]"), "G1903 a slice's step"),
    "a stride": (giving("max_pool(x[None, None], 1, «n)"), "G0308 the same for all sizes"),
    "an axis of length 1": (giving("«squeeze(x)"), "G0308 name the axes"),
    "the mean of the wrong axis": (
        giving("«x - mean(x, axis=1)", "sizes: [n, d]\ninputs: {x: 'f32[n, d]'}\n"),
        "G0301 fails for n = 2, d = 3",
    ),
    "luck": (
        giving("«x + [1, 2]", "sizes: {n: {max: 2}}\ninputs: {x: 'f32[n]'}\n"),
        "G0301 never broadcasts by happening to be 1",
    ),
    "a product": (giving("«x @ z", TWO), "G0302 `assert: [n == m]`"),
    "a list": (giving("«[x, z]", TWO), "G0311 fails for m = 1, n = 2"),
    "branches on data": (giving("x if x[0] > 0 else «z", TWO), "G0410 fails for m = 1, n = 2"),
    "a declared type": (
        VECTOR + "nodes:\n  h: {expr: 'x[:8]', type: '«f32[8]'}\noutputs: [h]",
        "G0312 `min: 8`",
    ),
    "an input's dimension": (
        "sizes: [n]\ninputs: {x: 'f32[n]', z: 'f32[«n - 2]'}\noutputs: [x, z]",
        "G0310 fails for n = 1",
    ),
    "a carry": (
        VECTOR
        + "nodes:\n  l: {loop: {times: 2, carry: {c: x}, next: {c: '«c[:4]'}}}\noutputs: [l.c]",
        "G0402 fails for n = 5",
    ),
    "trips": (
        VECTOR
        + "nodes:\n  l: {loop: {times: «n - 3, carry: {c: x}, next: {c: -c}}}\noutputs: [l.c]",
        "G0405 `min: 3`",
    ),
    "an assertion of a callee": (
        giving(
            "g(x)", VECTOR + "graphs:\n  g: {inputs: [v], assert: [«len(v) > 1], outputs: [v]}\n"
        ),
        "G0801 fails for n = 1",
    ),
    "assertions that no size meets": (
        giving("x", VECTOR + "assert: [n > 4, «n < 3]\n"),
        "G0801 n < 3",
    ),
    "a default": (
        "sizes: [n]\ninputs: {x: {type: 'f32[n]', default: «'arange(n)'}}\noutputs: [x]",
        "G1903 one value",
    ),
    "a default of another shape": (
        "sizes: [n]\ninputs: {x: {type: 'f32[n]', default: «'ones([n + 1])'}}\noutputs: [x]",
        "G1903 of the input's shape",
    ),
    "a constant of a variable": (
        VECTOR + "variables: {v: 1.0}\nconstants: {c: «v * n}\noutputs: {y: x * c}",
        "G1903 compute it in a node",
    ),
    "a constant of an input": (
        VECTOR + "constants: {c: «x * n}\noutputs: {y: c}",
        "G0317 depends on `x`",
    ),
    "an open dimension without a name": ("inputs: {x: 'f32[«-1]'}\noutputs: [x]", "G0310 `sizes`"),
    "a number for a size": (
        "sizes: {n: «4}\ninputs: {x: 'f32[n]'}\noutputs: [x]",
        "G0112 such as `{max: 512}`",
    ),
    "a bound of a size": (
        "sizes: {m: {}, n: {max: «m}}\ninputs: {x: 'f32[m, n]'}\noutputs: [x]",
        "G1903 in an assertion",
    ),
}


@table(REFUSED)
def test_a_spec_that_fails_for_some_size_is_refused(case):
    assert_refused(*case)


def test_an_index_that_data_may_skip_is_left_to_the_run():
    program = build(giving("x[3] if x[0] > 0 else 0.0"))
    assert program.run({"x": [-1]})["y"] == 0
    assert "index 3" in refusal(graphc.RunError, program.run, {"x": [1]}).message


def test_a_loop_of_no_trips_reads_nothing():
    loop = "nodes: {l: {loop: {times: n, carry: {c: 0.0}, next: {c: 'c + x[0]'}}}}\noutputs: [l.c]"
    session = build(MAYBE_EMPTY + loop).session()
    assert [session.run({"x": x})["l.c"] for x in ([], [2, 0, 0])] == [0, 6]


@pytest.mark.parametrize("order", [1, -1])
def test_assertions_narrow_the_sizes_for_every_node(order):
    claims = ["n == m", "len(x + z) % 2 == 0"][::order]
    program = build(f"{TWO}assert: {claims}\noutputs: {{y: 'reshape(x * z, [-1, 2])'}}")
    assert program.run({"x": [1, 2], "z": [3, 4]})["y"].tolist() == [[3, 8]]
    failure = refusal(graphc.RunError, program.run, {"x": [1], "z": [3]})
    assert (failure.message, failure.line) == ("assertion failed: len(x + z) % 2 == 0", 3)
    with pytest.raises(graphc.Error):
        program.run({"x": [1, 2], "z": [1, 2, 3, 4]})


def test_a_weak_integer_never_wraps():
    x = np.ones(100, np.float32)
    assert build(giving("x[0] / 2 ** n + (1 << n) * 0.0")).run({"x": x})["y"] == 2.0**-100
    for expression in ("2 ** n", "cast(x[0], i8) + (n | 1) * 2"):
        assert "fits i" in refusal(graphc.RunError, build(giving(expression)).run, {"x": x}).message


@pytest.mark.parametrize(
    "default", ["2", "ones([n]) * 2", "full(shape(x), 2)", "zeros_like(x) + 2"]
)
def test_a_default_of_one_value_fills_any_shape(default):
    spec = f"sizes: [n]\ninputs: {{x: 'f32[n]', w: {{type: 'f32[n]', default: '{default}'}}}}\n"
    session = build(giving("x * w", spec)).session()
    for x in map(vector, (1, 3)):
        assert_same(session.run({"x": x}), {"y": 2 * x})


@pytest.mark.parametrize("blocks", ["pad(x, [0, -n % m])", "x[: n - n % m]"])
def test_blocks_may_have_an_open_length(blocks):
    session = build(giving(f"reshape({blocks}, [-1, m]) @ z", TWO)).session()
    expected = [41, 169, 25] if "pad" in blocks else [41, 169]
    assert session.run({"x": vector(5), "z": [1, 10]})["y"].tolist() == expected


@pytest.mark.parametrize(
    ("step", "length"),
    [
        ("h[1:] if len(h) > 1 else h", "maximum(n - 20, 1)"),
        ("concat([h, h[:1]])[-32:]", "minimum(n + 20, 32)"),
    ],
)
def test_steps_that_repeat_keep_a_short_formula(step, length):
    loop = f"{{times: 20, unroll: true, carry: {{h: x}}, next: {{h: '{step}'}}}}"
    program = build(f"{VECTOR}nodes: {{l: {{loop: {loop}}}}}\noutputs: [l.h]")
    assert program.outputs["l.h"].shape == (length,)


def test_bounds_follow_params():
    spec = "params: {most: 2}\nsizes: {n: {max: most}}\ninputs: {x: 'f32[n]'}\noutputs: [x]"
    assert refusal(graphc.InputError, build(spec).run, {"x": vector(3)}).code == "G1905"
    assert build(spec, {"most": 3}).run({"x": vector(3)})["x"].shape == (3,)


def test_a_pinned_size_gives_the_fixed_program():
    spec = giving("x[3] * n")
    pinned = build(spec, {"n": 4}, optimize=True)
    fixed = build(spec.replace("sizes: [n]", "params: {n: 4}"), optimize=True)
    assert str(pinned.ir) == str(fixed.ir)


@pytest.mark.parametrize("value", [0, 2.5, "many", True, [1]])
def test_a_size_is_pinned_within_its_bounds(value):
    assert refusal(graphc.SpecError, build, giving("x"), {"n": value}).code == "G1905"


def test_open_dimensions_are_strings():
    program = build(giving("concat([x, x, z])[:, None]", TWO))
    assert program.inputs["x"].shape == ("n",)
    assert program.outputs["y"] == graphc.TensorInfo("f32", ("m + 2 * n", 1))
    assert program.outputs["y"].nbytes == "4 * m + 8 * n"


def test_an_imported_file_takes_its_sizes_from_the_call(tmp_path):
    (tmp_path / "pairs.yaml").write_text(
        completed(
            "sizes: {k: {multiple_of: 2}}\ninputs: {v: 'f32[k]'}\n"
            "outputs: {s: 'sum(reshape(v, [k // 2, 2]), axis=1)'}"
        )
    )
    main = tmp_path / "main.yaml"
    main.write_text(
        completed(giving("pairs(concat([x, x]))", VECTOR + "imports: {pairs: pairs.yaml}\n"))
    )
    assert_same(graphc.load(main).run({"x": vector(3)}), {"y": f32([5, 10, 13])})
    main.write_text(main.read_text().replace("concat([x, x])", "x"))
    error = refusal(graphc.SpecError, graphc.load, main)
    assert (error.code, error.help) == ("G1905", "give the size `n` `multiple_of: 2`")


class TestFeeding:
    SPEC = """
    sizes: {n: {max: 4}}
    inputs:
      x: f32[n]
      edges: {type: 'f32[n + 1]', default: 0}
      w: {type: 'f32[n]', default: [1, 2]}
    outputs: {y: 'x * w + edges[1:]'}
    """

    @pytest.fixture
    def session(self):
        return build(self.SPEC).session()

    def test_defaults_serve_the_sizes_that_they_fit(self, session):
        assert session.run({"x": [3, 4]})["y"].tolist() == [3, 8]
        assert session.run({"x": [3], "w": [2]})["y"].tolist() == [6]
        assert "`w: f32[1]`" in refusal(graphc.InputError, session.run, {"x": [3]}).message

    def test_the_input_that_is_off_is_named(self, session):
        error = refusal(graphc.InputError, session.run, {"x": [3, 4], "edges": [1, 2]})
        assert error.message == "input `edges` must be f32[3], but has the shape [2]"
        assert error.notes == ("it is f32[n + 1], with n = 2",)

    @pytest.mark.parametrize(
        ("x", "code"),
        [([], "G1905"), ([0] * 5, "G1905"), (1, "G0703"), ([[1]], "G0703"), ([[1], []], "G0705")],
    )
    def test_a_wrong_input(self, session, x, code):
        assert refusal(graphc.InputError, session.run, {"x": x}).code == code

    @pytest.mark.parametrize(
        ("expression", "code"),
        [
            ("sum(zeros([n, n, n]))", "G0609"),
            ("cast(x[0], i32) + n * n", "G0306"),
            ("x[0] / n ** 5", "G0306"),
        ],
    )
    def test_sizes_past_a_limit_are_refused_before_the_run(self, expression, code):
        program = build(giving(expression))
        assert refusal(graphc.RunError, program.run, {"x": np.zeros(10**5, "f")}).code == code

    def test_an_empty_tensor_has_a_limit_too(self):
        program = build(
            giving("x[:, None] + x[..., None]", "sizes: [n]\ninputs: {x: 'f32[0, n]'}\n")
        )
        empty = np.zeros((0, 2**40), np.float32)
        assert refusal(graphc.RunError, program.run, {"x": empty}).code == "G0609"

    def test_a_ragged_input_is_named_though_no_other_has_its_size(self):
        error = refusal(graphc.InputError, build(giving("x")).run, {"x": [[1, 2], [1]]})
        assert error.message == "cannot read input `x`: its rows differ in length"

    def test_no_limit_holds_for_a_branch_that_is_not_taken(self):
        program = build(giving("sum(zeros([n, n, n])) if n < 9 else 1.0"))
        assert program.run({"x": np.zeros(10**5, "f")})["y"] == 1
