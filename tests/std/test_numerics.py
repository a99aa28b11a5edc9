"""std:ode, std:solve and std:filter, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, signal, stats

import graphc
from tests.schema.ops.sample import type_of

pytestmark = pytest.mark.slow

IMPORTS = {name: f"std:{name}" for name in ("ode", "solve", "filter")}
RANDOM = np.random.default_rng(0)


def run(outputs, functions=None, backend="numpy", nodes=None, types=None, **inputs):
    """Each function is given as its arguments and its result."""
    inputs = {name: np.asarray(x) for name, x in inputs.items()}
    spec = {
        "graphc": 1,
        "imports": IMPORTS,
        "sizes": ["n"] if types else [],
        "inputs": {name: type_of(x) for name, x in inputs.items()} | (types or {}),
        "graphs": {
            name: {"inputs": arguments.split(), "outputs": {"result": result}}
            for name, (arguments, result) in (functions or {}).items()
        },
        "nodes": nodes or {},
        "outputs": outputs,
    }
    return graphc.compile(spec).run(inputs, backend)


def close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, tolerance, tolerance)


def solution(slope, y0, ts, method="DOP853", atol=1e-13):
    span = ts[0], ts[-1]
    return integrate.solve_ivp(slope, span, y0, method, ts, rtol=1e-11, atol=atol).y.T


FORCED = {"f": ("t y", "stack([y[1], -sin(y[0]) + w * cos(t)])")}


def forced(t, y, w=0.7):
    return [y[1], -np.sin(y[0]) + w * np.cos(t)]


@pytest.mark.parametrize("ts", [[0, 1, 2.5, 6], [3, 1, -2]], ids=["forwards", "backwards"])
@pytest.mark.parametrize(
    "call", ["rk4({}, steps=200)", "dopri5({}, rtol=1e-9)", "rodas4({}, rtol=1e-9)"]
)
def test_ode_solvers_follow_a_forced_pendulum(call, ts):
    outputs = {"ys": "ode." + call.format("y0, ts, f=f")}
    found = run(outputs, FORCED, y0=[1.0, 0], w=0.7, ts=np.float64(ts), types={"ts": "f64[n]"})
    close(found["ys"], solution(forced, [1, 0], ts), 1e-7)


@pytest.mark.parametrize(
    ("step", "order"),
    [
        ("rk4_step(y, t, dt, f=f)", 4),
        ("_dopri5_step(y, f(t, y), t, dt, f=f).y", 5),
        ("_rodas4_step(y, f(t, y), t, dt, f=f).y", 4),
    ],
)
def test_a_step_has_its_order(step, order):
    errors = []
    for dt in 0.2, 0.1:
        found = run({"y": f"ode.{step}"}, FORCED, y=[1.0, 0.5], w=0.7, t=0.3, dt=dt)["y"]
        errors.append(linalg.norm(found - solution(forced, [1, 0.5], [0.3, 0.3 + dt])[-1]))
    assert np.log2(errors[0] / errors[1]) > order + 0.7


def test_the_stiff_method_solves_robertsons_reactions_in_few_steps():
    text = "[-0.04 * y[0] + 1e4 * y[1] * y[2], 0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, "
    text += "3e7 * y[1] ** 2]"
    functions, ts = {"f": ("_t y", f"stack({text})")}, [0, 1, 1e3, 1e6]
    call = f"ode.{{}}(y0, {ts}, f=f, atol=1e-12, max_steps=300)"
    found = run({"ys": call.format("rodas4")}, functions, y0=[1.0, 0, 0])["ys"]
    expected = solution(eval(f"lambda t, y: {text}"), [1, 0, 0], ts, "Radau", 1e-15)
    np.testing.assert_allclose(found, expected, 1e-5, 1e-12)
    with pytest.raises(graphc.RunError, match="reaches_each_time_within_max_steps"):
        run({"ys": call.format("dopri5")}, functions, y0=[1.0, 0, 0])


@pytest.mark.parametrize("call", ["rk4({}, steps=50)", "dopri5({})", "rodas4({})"])
def test_a_solution_has_derivatives_by_its_start_its_times_and_what_f_reads(call):
    nodes = {"end": f"ode.{call.format('y0, ts, f=f')}[-1]", "all": "record(y0=y0, ts=ts, k=k)"}
    outputs = {"back": "grad(end, all)", "forth": "jvp(end, all, 1)"}
    found = run(outputs, {"f": ("_t y", "-k * y")}, nodes=nodes, y0=2.0, ts=[0.5, 2], k=0.8)
    end = 2 * np.exp(-1.2)
    expected = {"y0": end / 2, "ts": [0.8 * end, -0.8 * end], "k": -1.5 * end}
    for name, value in expected.items():
        close(found[f"back.{name}"], value, 1e-5)
    close(found["forth"], end / 2 - 1.5 * end, 1e-5)


@pytest.mark.parametrize("solver", ["dopri5", "rodas4"])
def test_derivatives_are_accurate_where_the_state_stands_still(solver):
    functions = {
        "f": ("t y", "k * cos(t) - y"),
        "swing": ("_t y", "[y[1], -sin(y[0])]"),
        "end": ("y", f"ode.{solver}(y, [0, 20], f=swing)[-1][0]"),
    }
    nodes = {"forced": f"ode.{solver}(y[0], [0, 20], f=f)[-1]"}
    outputs = {
        "back": "grad(forced, k)",
        "forth": "jvp(forced, k, 1)",
        "rows": "grad(sum(vmap(end, y[None])), y)",
    }
    found = run(outputs, functions, nodes=nodes, y=[0.0, 0], k=0.0)
    close([found["back"], found["forth"]], (np.cos(20) + np.sin(20)) / 2, 1e-4)
    close(found["rows"], [np.cos(20), np.sin(20)], 1e-4)


def test_a_rejected_step_with_a_nan_spoils_no_gradient():
    outputs = {"g": "grad(ode.dopri5(y, [0, 1.98], f=f, rtol=1e-3)[-1], k)"}
    close(run(outputs, {"f": ("_t y", "-k * sqrt(y)")}, y=1.0, k=1.0)["g"], -1.98 * 0.01, 5e-3)


def test_time_far_from_zero_loses_no_accuracy():
    outputs = {"y": "ode.dopri5(y, [1e5, 1e5 + 1], f=f)[-1]"}
    close(run(outputs, {"f": ("_t y", "-y")}, y=np.float32(1))["y"], np.exp(-1), 1e-5)


@pytest.mark.parametrize("solver", ["dopri5", "rodas4"])
def test_steps_may_be_finer_than_the_spacing_of_times_and_slopes_infinite(solver):
    functions = {"switch": ("t y", "cast(t >= 101, f32) - y"), "root": ("t _y", "sqrt(t)")}
    outputs = {
        "late": f"ode.{solver}(y, [100, 103], f=switch)[-1]",
        "steep": f"ode.{solver}(y, [0, 1], f=root)[-1]",
    }
    found = run(outputs, functions, y=np.float32(0))
    close([found["late"], found["steep"]], [1 - np.exp(-2), 2 / 3], 1e-4)


def test_lists_and_numbers_serve_as_tensors_but_a_wrong_shape_does_not():
    functions = {"f": ("_t y", "[y[1], 2]"), "g": ("_t _y", "1"), "h": ("_t y", "y[:1]")}
    outputs = {"a": "ode.rk4([0, 0], [0, 3], f=f)[1]", "b": "ode.rodas4(0, [0, 3], f=g)[1]"}
    found = run(outputs, functions)
    close([*found["a"], found["b"]], [9, 6, 3], 1e-5)
    with pytest.raises(graphc.SpecError, match="slope_has_the_shape_of_the_state"):
        run({"y": "ode.dopri5(y, [0, 1], f=h)"}, functions, y=[1.0, 2])


@pytest.mark.parametrize("backend", ["numpy", "native", "onnxruntime"])
def test_each_row_takes_its_own_steps_with_a_record_as_its_state(backend):
    functions = {
        "f": ("_t y", "record(x=y.v, v=-square(y.w) * y.x, w=0 * y.w)"),
        "end": ("w", "ode.dopri5(record(x=w / w, v=0 * w, w=w), [0, 2], f=f).x[-1]"),
    }
    w = np.array([0.1, 1, 20])
    close(run({"x": "vmap(end, w)"}, functions, backend, w=w)["x"], np.cos(2 * w), 1e-4)


# The root of each is the cube root of `a`.
ROOTS = {
    "newton": "x ** 3 - a",
    "levenberg_marquardt": "concat([x ** 3 - a, x - a ** (1 / 3)])",
    "lbfgs": "sum(x ** 4 / 4 - a * x)",
    "fixed_point": "sqrt(a / x)",
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", ROOTS)
def test_solutions_have_exact_derivatives_to_the_second_order(solver, dtype):
    a, tolerance = np.array([2, 0.5, 30], dtype), 1e-7 if dtype is np.float64 else 1e-3
    outputs = {
        "x": "x",
        "back": "grad(sum(x), a)",
        "forth": "jvp(x, a, 1)",
        "second": "hessian(sum(x), a)",
        "by_start": "grad(sum(x), start)",
    }
    nodes = {"x": f"solve.{solver}(start, f=f)"}
    functions, types = {"f": ("x", ROOTS[solver])}, {"a": type_of(a).replace("3]", "n]")}
    types["start"] = types["a"]
    found = run(outputs, functions, nodes=nodes, types=types, a=a, start=np.ones_like(a))
    close(found["x"], np.cbrt(a), tolerance)
    close([found["back"], found["forth"]], [a ** (-2 / 3) / 3] * 2, tolerance)
    close(found["second"], np.diag(-2 / 9 * a ** (-5 / 3)), tolerance)
    assert not found["by_start"].any()


def test_conjugate_gradient_and_its_derivatives_are_those_of_solve():
    m, b = RANDOM.normal(size=(2, 12, 12))
    a, b = m @ m.T + np.eye(12), b[0]
    outputs = {"x": "x", "by_b": "jacobian(x, b)", "by_s": "jvp(jvp(x, s, 1), s, 1)"}
    nodes = {"x": "solve.conjugate_gradient(b, f=f)"}
    found = run(outputs, {"f": ("v", "a @ v + s * v")}, nodes=nodes, a=a, b=b, s=0.0)
    inverse = linalg.inv(a)
    close(found["x"], inverse @ b, 1e-9)
    close(found["by_b"], inverse, 1e-9)
    close(found["by_s"], 2 * inverse @ inverse @ inverse @ b, 1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("solver", "function", "start", "expected"),
    [
        ("newton", "[x[0] - 1e5, x[1] ** 2 - 2]", [1e5, 10], [1e5, 2**0.5]),
        ("newton", "x * x - 2", [1e7], [2**0.5]),
        ("newton", "[x[0] + x[1] - 1, sin(x[0] - 1) - x[1]]", [0.5, 0.5], [1, 0]),
        ("newton", "x * x", [1], [0]),
        ("fixed_point", "(x + 2 / x) / 2", [1e7], [2**0.5]),
        ("fixed_point", "x / 2", [1], [0]),
        ("levenberg_marquardt", "x * x - 2", [1e7], [2**0.5]),
        ("levenberg_marquardt", "concat([x - 1, x + 1])", [3], [0]),
        ("levenberg_marquardt", "x[0] * exp(-x[1] * t) - y", [500, 1e-3], [1000, 3e-3]),
        ("lbfgs", "sum(square(x[0] * exp(-x[1] * t) - y))", [500, 1e-3], [1000, 3e-3]),
        ("lbfgs", "sum(x ** 4)", [1, 2], [0, 0]),
        ("lbfgs", "1e-25 * sum(square(x - 3))", [1, 2], [3, 3]),
        ("lbfgs", "sum(100 - (100 + cos(x - 1) / 100))", [0.5, 2], [1, 1]),
        ("newton", "exp(x) - 1.001", [0], [np.log(1.001)]),
        ("lbfgs", "sum(square(x - [0, 1]) * [1, 30])", [0.3, 0], [0, 1]),
    ],
)
def test_each_element_converges_at_its_own_scale(solver, function, start, expected, dtype):
    t, tolerance = np.linspace(0, 1000, 20, dtype=dtype), 1e-4 if dtype is np.float32 else 1e-8
    inputs = {"x": np.array(start, dtype), "t": t, "y": 1000 * np.exp(-3e-3 * t)}
    found = run({"x": f"solve.{solver}(x, f=f)"}, {"f": ("x", function)}, **inputs)["x"]
    slack = tolerance * np.where(expected, np.abs(expected), 1)
    assert (np.abs(found - expected) <= slack).all(), found


@pytest.mark.parametrize(
    ("solver", "function"),
    [
        ("newton", "[x[0] - 1e5, x[1] ** 2 + 2]"),
        ("newton", "[cos(x[0]) + 2, x[1] - 1]"),
        ("fixed_point", "2 * x"),
    ],
)
def test_a_large_element_hides_no_failure(solver, function):
    with pytest.raises(graphc.RunError, match="converges_within_max_steps"):
        run({"x": f"solve.{solver}(x, f=f)"}, {"f": ("x", function)}, x=np.float32([1e5, 10]))


def test_newton_backtracks_where_full_steps_diverge():
    close(run({"x": "solve.newton(x, f=arctan)"}, x=10.0)["x"], 0, 1e-12)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_minimisers_descend_rosenbrocks_valley(backend):
    functions = {
        "parts": ("x", "concat([10 * (x[1:] - square(x[:-1])), 1 - x[:-1]])"),
        "total": ("p", "sum(square(parts(concat([p.head[None], p.tail]))))"),
    }
    outputs = {
        "squares": "solve.levenberg_marquardt(x, f=parts)",
        "scalar": "solve.lbfgs(record(head=x[0], tail=x[1:]), f=total)",
    }
    for value in run(outputs, functions, backend, x=np.tile([-1.2, 1], 10) * 0.5 + 0.6).values():
        close(value, np.ones_like(value), 1e-7)


def test_a_fit_to_noisy_data_is_scipys_and_moves_with_the_data():
    t = np.linspace(0, 4, 30)
    y = 3 * np.exp(-1.3 * t) + 0.1 * RANDOM.normal(size=30)

    def fit(y):
        tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
        return optimize.least_squares(lambda p: p[0] * np.exp(-p[1] * t) - y, [1, 0], **tight).x

    outputs, nodes = {"p": "p", "d": "jvp(p, y, t)"}, {"p": "solve.levenberg_marquardt(p0, f=f)"}
    found = run(
        outputs, {"f": ("p", "p[0] * exp(-p[1] * t) - y")}, nodes=nodes, t=t, y=y, p0=[1.0, 0]
    )
    close(found["p"], fit(y), 1e-6)
    close(found["d"], (fit(y + 1e-3 * t) - fit(y - 1e-3 * t)) / 2e-3, 1e-3)


@pytest.mark.parametrize(
    ("solver", "function"),
    [
        ("newton", "exp(x)"),
        ("fixed_point", "2 * x"),
        ("lbfgs", "-x"),
        ("levenberg_marquardt", "sqrt(-x)"),
        ("conjugate_gradient", "0 * x"),
    ],
)
def test_a_solver_that_does_not_converge_stops_the_run(solver, function):
    call, functions = f"solve.{solver}(x, f=f, max_steps=20{{}})", {"f": ("x", function)}
    with pytest.raises(graphc.RunError, match="converges_within_max_steps"):
        run({"x": call.format("")}, functions, x=1.0)
    assert run({"x": call.format(", strict=false")}, functions, x=1.0)["x"].shape == ()


def test_kalman_filters_condition_the_joint_gaussian():
    a, h = 0.5 * RANDOM.normal(size=(3, 3)), RANDOM.normal(size=(2, 3))
    q, r, x, p = 0.3 * np.eye(3), np.diag([0.2, 0.5]), RANDOM.normal(size=3), 2 * np.eye(3)
    zs = RANDOM.normal(size=(4, 2))
    # Each state is a linear map of the first one and of the noises so far.
    maps = [np.eye(3, 15)]
    for step in range(1, 5):
        maps.append(a @ maps[-1] + np.eye(3, 15, 3 * step))
    mean, sources = np.r_[x, np.zeros(12)], linalg.block_diag(p, *[q] * 4)
    seen = np.vstack([h @ each for each in maps[1:]])
    spread = seen @ sources @ seen.T + linalg.block_diag(*[r] * 4)
    gain = maps[-1] @ sources @ seen.T @ linalg.inv(spread)
    outputs = {
        "linear": "filter.kalman(zs, x, p, a, h, q, r)",
        "extended": "filter.extended_kalman(zs, x, p, q, r, f=move, h=see)",
    }
    functions, types = {"move": ("x", "a @ x"), "see": ("x", "h @ x")}, {"zs": "f64[n, 2]"}
    found = run(outputs, functions, types=types, zs=zs, x=x, p=p, a=a, h=h, q=q, r=r)
    density = stats.multivariate_normal(seen @ mean, spread).logpdf(zs.ravel())
    for kind in outputs:
        close(found[f"{kind}.xs"][-1], maps[-1] @ mean + gain @ (zs.ravel() - seen @ mean), 1e-10)
        close(found[f"{kind}.ps"][-1], (maps[-1] - gain @ seen) @ sources @ maps[-1].T, 1e-10)
        close(found[f"{kind}.log_likelihood"], density, 1e-10)


def test_kalman_takes_diagonals_and_keeps_its_digits_after_a_vague_start():
    zs = RANDOM.normal(size=(5, 2)).astype(np.float32)
    outputs = {"xs": "filter.kalman(zs, [0, 0], 1e6, [[1, 0], [0, 1]], eye(2), 0, [0.01, 2]).xs"}
    close(run(outputs, zs=zs)["xs"][-1], zs.mean(axis=0), 1e-4)


@pytest.mark.parametrize(
    ("b", "a"),
    [signal.butter(3, 0.2), ([1.0, 2, 3], [2.0]), ([1.0], [2, 0.5, 0.1]), ([2.0], [4.0])],
)
def test_iir_is_lfilter_also_in_two_parts(b, a):
    xs = RANDOM.normal(size=(20, 2))
    nodes = {"first": "filter.iir(xs[:7], b, a)"}
    outputs = {"ys": "concat([first.ys, filter.iir(xs[7:], b, a, first.state).ys])"}
    close(run(outputs, nodes=nodes, xs=xs, b=b, a=a)["ys"], signal.lfilter(b, a, xs, axis=0), 1e-12)


def test_biquads_are_sosfilt():
    xs, sections = RANDOM.normal(size=50), signal.ellip(10, 1, 60, 0.1, output="sos")
    found = run({"y": "filter.biquads(xs, s)"}, types={"xs": "f64[n]"}, xs=xs, s=sections)
    ys, state = signal.sosfilt(sections, xs, zi=np.zeros((5, 2)))
    close(found["y.ys"], ys, 1e-12)
    close(found["y.state"], state, 1e-12)
