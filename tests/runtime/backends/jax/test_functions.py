"""`to_jax` under JAX's transforms, whose own configuration stays at 32 bits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import graphc
from tests.runtime.programs import refusal

close = np.testing.assert_allclose


def function_of(inputs, outputs, room=None, on_failure="raise", **sections):
    spec = {"graphc": 1, "inputs": inputs, "outputs": outputs, **sections}
    return graphc.compile(spec).to_jax(room=room, on_failure=on_failure)


@pytest.fixture(scope="module")
def layer():
    outputs = {"y": "sum(tanh(x @ w)) * scale", "best": "argmax(x @ w)"}
    inputs = {"x": "f32[n]", "w": "f32[n, 2]", "scale": {"type": "f32", "default": 2}}
    function = function_of(inputs, outputs, sizes=["n"])
    return lambda x, w: function({"x": x, "w": w})["y"]


def in_jax(x, w):
    return 2 * jnp.tanh(x @ w).sum()


def over_rows(f):
    return lambda x, w: jax.vmap(f, (1, None))(jnp.outer(x, jnp.array([1.0, -2.0])), w)


def over_both(f):
    return lambda x, w: jax.vmap(over_rows(f), (None, 0))(x, jnp.stack([w, w / 2, -w]))


TRANSFORMS = {
    "none": lambda f: f,
    "jit": jax.jit,
    "grad": lambda f: jax.grad(f, (0, 1)),
    "grad of jit": lambda f: jax.jit(jax.value_and_grad(jax.jit(f), 1)),
    "vmap of grad": lambda f: jax.jit(over_rows(jax.grad(f, 1))),
    "grad of two vmaps": lambda f: jax.jit(
        jax.grad(lambda *given: (over_both(f)(*given) ** 2).sum(), (0, 1))
    ),
    "hessian": lambda f: jax.jit(jax.hessian(f)),
    "grad of jacfwd": lambda f: jax.jit(jax.grad(lambda *given: jax.jacfwd(f)(*given).prod(), 1)),
    "grad of grad": lambda f: jax.jit(jax.grad(lambda *given: jax.grad(f)(*given).prod(), 1)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_give_what_they_do_for_the_same_in_jax(name, layer):
    x, w = jnp.array([0.5, -1, 0.25]), jnp.arange(6.0).reshape(3, 2) / 7
    found, expected = (jax.tree.leaves(TRANSFORMS[name](f)(x, w)) for f in (layer, in_jax))
    for own, wanted in zip(found, expected, strict=True):
        close(own, wanted, 1e-4, 1e-6, strict=True)
    assert not jax.config.jax_enable_x64


def test_another_size(layer):
    x, w = np.ones(5, np.float32), np.full((5, 2), 0.1, np.float32)
    close(jax.jit(layer)(x, w), in_jax(x, w), 1e-6)


ROOT = {
    "carry": {"r": "x"},
    "while": "abs(r * r - x) > 1e-5 * x",
    "next": {"r": "(r + x / r) / 2"},
}


def test_grad_goes_back_through_a_loop_without_a_bound():
    root = function_of({"x": "f32"}, {"y": "run.r"}, nodes={"run": {"loop": ROOT}})
    slopes = jax.jit(jax.vmap(jax.grad(lambda x: root({"x": x})["y"])))(jnp.array([4.0, 100.0]))
    close(slopes, [1 / 4, 1 / 20], 1e-4)


def test_a_loop_that_outgrows_its_room_fails_on_the_way_back():
    root = function_of({"x": "f32"}, {"y": "run.r"}, room=2, nodes={"run": {"loop": ROOT}})
    assert refusal(graphc.RunError, jax.grad(lambda x: root({"x": x})["y"]), 100.0).code == "G2005"


def test_a_row_that_does_not_take_a_branch_stays_out_of_its_loop():
    countdown = {"carry": {"c": "k"}, "while": "c != 0", "next": {"c": "c - 1"}}
    then = {"nodes": {"run": {"loop": countdown}}, "outputs": {"c": "run.c"}}
    nodes = {"y": {"if": "k > 0", "then": then, "else": "k"}}
    function = function_of({"k": "i64"}, ["y"], nodes=nodes)
    assert jax.vmap(function)({"k": jnp.array([3, -1])})["y"].tolist() == [0, -1]


def test_derivatives_follow_the_rules_of_the_spec():
    through = {"inputs": ["v"], "outputs": {"y": "round(v)"}, "gradient": {"v": "d.y"}}
    outputs = {"y": "sum(square(quantise(x)) + relu(x) + x[x > 1][0])"}
    function = function_of({"x": "f32[3]"}, outputs, graphs={"quantise": through})
    for derivative in jax.grad, jax.jacfwd:
        slope = derivative(lambda x: function({"x": x})["y"])(jnp.array([0, 0.9, 2.2]))
        assert slope.tolist() == [0, 3, 8]


def test_a_compiled_file_has_derivatives(tmp_path):
    spec = {"graphc": 1, "inputs": {"x": "f64[2]"}, "outputs": {"y": "cumsum(exp(x))"}}
    graphc.compile(spec).save(tmp_path / "it.gcir")
    function = graphc.load(tmp_path / "it.gcir").to_jax()
    with jax.enable_x64(True):
        check_grads(lambda x: function({"x": x})["y"], (jnp.array([0.5, -1]),), order=1)
    assert refusal(graphc.BackendError, function, {"x": [1, 2]}).code == "G2003"


def test_variables_go_in_and_come_out():
    function = function_of(
        {"x": "f32"},
        {"y": "w * x"},
        variables={"count": 0, "w": 2.0, "rate": 0.5},
        updates={"w": "w + rate * x", "count": "count + 1"},
    )

    def run(state):
        return jax.lax.scan(lambda s, x: function.step({"x": x}, s)[::-1], state, jnp.arange(3.0))

    state, outputs = jax.jit(run)(function.variables)
    assert jax.tree.map(float, state) == {"count": 3, "w": 3.5, "rate": 0.5}
    assert outputs["y"].tolist() == [0, 2, 5]
    slope = jax.grad(lambda rate: run(function.variables | {"rate": rate})[1]["y"].sum())(0.5)
    assert slope == 2
    assert function({"x": 1}, {"w": 7})["y"] == 7


def test_replicas_are_rows():
    inputs = {"x": "f32", "w": {"type": "f32", "stream": "broadcast"}}
    function = function_of(inputs, {"y": "all_reduce(w * x * x)"}, target={"replicas": 2})
    slopes = jax.grad(lambda given: function(given)["y"][0])({"x": jnp.array([1.0, 3.0]), "w": 2.0})
    assert (slopes["x"].tolist(), slopes["w"]) == ([4, 12], 10)


PICKING = {"x": "f32[3]", "k": "i64"}, {"y": "x[k]", "twice": "2 * k"}


def test_a_failure_is_raised():
    function = function_of(*PICKING)

    def pick(k):
        return function({"x": [1, 2, 3], "k": k})["y"]

    found = refusal(graphc.RunError, jax.vmap(pick), jnp.array([0, -5, 9]))
    assert found.message == "index -5 is out of range for a length of 3"
    assert jax.jit(pick)(-1) == 3
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match=r"G0803.*index -7 is out of range"
    ):
        jax.jit(pick)(-7).block_until_ready()


def test_a_failure_may_spoil_its_row_instead():
    function = function_of(*PICKING, on_failure="nan")
    found = jax.jit(jax.vmap(lambda k: function({"x": [1, 2, 3], "k": k})))(jnp.array([1, 3]))
    np.testing.assert_array_equal(found["y"], [2, np.nan])
    assert found["twice"].tolist() == [2, -(2**31)]


def test_integers_are_wide_within_and_never_cut_short():
    function = function_of({"k": "i64"}, {"y": "k * k * k // 1000000"})
    assert jax.jit(function)({"k": 100_000})["y"] == 10**9
    assert refusal(graphc.RunError, function, {"k": 200_000}).code == "G2004"
    with pytest.raises(graphc.InputError, match="does not fit"):
        function({"k": 2**40})


@pytest.mark.parametrize(
    ("inputs", "variables", "words"),
    [
        ({"x": jnp.ones(2), "k": 0}, {}, "shape"),
        ({"x": jnp.ones(3), "k": jnp.ones(())}, {}, "dtype"),
        ({"x": jnp.ones(3)}, {}, "missing input `k"),
        ({"x": jnp.ones(3), "k": 0}, {"w": 1}, "no variable"),
        (jnp.ones(3), 0, r"by position(.|\n)*'x': \.\.\."),
        ({"x": jnp.ones(3), "k": 0}, jnp.ones(3), "not a mapping"),
        ({"x": [1.0, [2.0, 3.0]], "k": 0}, {}, "cannot read input `x`"),
    ],
)
def test_wrong_arguments(inputs, variables, words):
    with pytest.raises(graphc.InputError, match=words):
        jax.jit(function_of(*PICKING))(inputs, variables)


def test_inputs_as_keywords_records_and_lists():
    inputs = {"x": "f32[2]", "k": "i64", "net.w": "f32[2]"}
    function = function_of(inputs, {"y": "x[k] * sum(net.w)"})
    net = {"w": jnp.array([1.0, 2.0])}
    assert jax.jit(function)(x=[3.0, 4.0], k=1, net=net)["y"] == 12
    slopes = jax.grad(lambda given: function(given, x=[3, 4])["y"], allow_int=True)
    assert slopes({"net": net, "k": 0})["net"]["w"].tolist() == [3, 3]
    with pytest.raises(graphc.InputError, match="given twice"):
        function({"x": [3, 4], "k": 0, "net.w": [1, 2]}, net=net)
    with pytest.raises(graphc.InputError, match="by position"):
        function([3, 4], 0, [1, 2])


def test_a_lone_input_needs_no_name():
    function = function_of({"x": "f32[2]"}, {"y": "sum(x * x)"})
    assert jax.jit(jax.grad(lambda x: function(x)["y"]))(jnp.arange(2.0)).tolist() == [0, 2]
