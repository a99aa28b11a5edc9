"""The sizes and inputs at which each workload is timed beside JAX and ONNX Runtime."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from benchmarks.peers import gpt2, loops, others

SPECS = Path(__file__).parent / "workloads"
PROMPT = [818, 257, 14702, 4917, 11, 5519, 5071, 257, 27638, 286]


class Case(NamedTuple):
    size: str
    params: dict[str, int]
    inputs: dict[str, Any]


class Workload(NamedTuple):
    peer: Callable[..., Any]
    """The program in JAX, under the workload's name."""
    make_case: Callable[..., Case]
    sizes: list[tuple[int, ...]]
    """Arguments for `make_case`. The first are the spec's defaults."""
    forms: tuple[Mapping[str, object], ...] = ()
    """Keywords that give other ways to write it in JAX. The fastest way counts."""
    may_differ: float = 0
    """The share of elements that rounding alone can change by any amount."""
    needs_x64: bool = False
    folder: Path = SPECS
    peer_inputs: Callable[[], dict[str, Any]] = dict
    """What the spec holds as constants."""

    @property
    def name(self) -> str:
        return self.peer.__name__

    @property
    def spec(self) -> Path:
        return self.folder / f"{self.name}.yaml"

    def peer_params(self, case: Case) -> dict[str, int]:
        wanted = inspect.signature(self.peer).parameters
        return {name: value for name, value in case.params.items() if name in wanted}

    def check(self, found: Any, expected: Any, source: str, reference: str = "JAX") -> None:
        found, expected = np.asarray(found), np.asarray(expected)
        rtol, atol = {"float32": (1e-3, 1e-4), "float64": (1e-8, 1e-10)}.get(
            expected.dtype.name, (0, 0)
        )
        if found.shape != expected.shape:
            raise SystemExit(
                f"{self.name}: {source} gives {found.shape}, and {reference} {expected.shape}"
            )
        if (share := 1 - np.isclose(found, expected, rtol, atol).mean()) > self.may_differ:
            raise SystemExit(
                f"{self.name}: {source} differs from {reference} in {share:.2%} of elements"
            )


def uniform(**ranges: tuple[Any, ...]) -> dict[str, Any]:
    """An f32 array for each `(low, high, *shape)`."""
    random = np.random.default_rng(0)
    return {
        name: random.uniform(low, high, shape).astype(np.float32)
        for name, (low, high, *shape) in ranges.items()
    }


def _collatz(n: int) -> Case:
    return Case(f"to {n}", {}, {"n": np.array(n, np.int64)})


def _logistic(size: int, steps: int) -> Case:
    # With a greater `r` the map is chaotic, and XLA's fused multiply-adds would change the result.
    inputs = uniform(x0=(0.1, 0.9, size, size), r=(2.5, 3.4, size, size))
    return Case(f"{size}x{size}, {steps} steps", {"size": size, "steps": steps}, inputs)


def _nested(outer: int, inner: int, products: int) -> Case:
    params = {"outer": outer, "inner": inner, "products": products}
    inputs = uniform(**dict.fromkeys("abc", (-0.4, 0.4, 2, 2)))
    return Case(f"{outer} x {products} of {inner}", params, inputs)


def _rnn(steps: int, batch: int, width: int) -> Case:
    weights = (-(width**-0.5), width**-0.5, width, width)
    inputs = uniform(
        h0=(-1, 1, batch, width), xs=(-1, 1, steps, batch, width), w=weights, u=weights
    )
    params = {"steps": steps, "batch": batch, "width": width}
    return Case(f"{batch}x{width}, {steps} steps", params, inputs)


def _heat(size: int, steps: int) -> Case:
    inputs = uniform(u0=(0, 1, size, size))
    return Case(f"{size}x{size}, {steps} steps", {"size": size, "steps": steps}, inputs)


def _conjugate_gradient(n: int, systems: int) -> Case:
    random = np.random.default_rng(0)
    root = random.normal(size=(n, n))
    inputs = {"a": root @ root.T + n / 4 * np.eye(n), "bs": random.normal(size=(systems, n))}
    return Case(f"{n}x{n}, {systems} systems", {"n": n, "systems": systems}, inputs)


def _distilgpt2(n: int, new_tokens: int) -> Case:
    params = {"n": n, "new_tokens": new_tokens}
    return Case(f"{n} + {new_tokens} tokens", params, {"prompt": np.array(PROMPT[:n], np.int64)})


def _distilgpt2_weights() -> dict[str, Any]:
    stored = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    return {"weights": {name.removeprefix("transformer."): stored[name] for name in stored}}


def _lstm(steps: int, batch: int, features: int, width: int) -> Case:
    bound = width**-0.5
    inputs = uniform(
        xs=(-1, 1, steps, batch, features),
        w=(-bound, bound, features, 4 * width),
        u=(-bound, bound, width, 4 * width),
        bias=(-bound, bound, 4 * width),
    )
    params = {"steps": steps, "batch": batch, "features": features, "width": width}
    return Case(f"{batch}x{width}, {steps} steps", params, inputs)


def _nbody(bodies: int, steps: int) -> Case:
    inputs = uniform(x0=(-1, 1, bodies, 3), v0=(-0.1, 0.1, bodies, 3), mass=(0, 1 / bodies, bodies))
    return Case(f"{bodies} bodies, {steps} steps", {"bodies": bodies, "steps": steps}, inputs)


def _kmeans(count: int, features: int, clusters: int, steps: int) -> Case:
    # The clusters lie well apart, so that rounding moves no point from one to another.
    drawn = uniform(centres=(-5, 5, clusters, features), noise=(-0.3, 0.3, count, features))
    points = drawn["centres"][np.random.default_rng(1).integers(clusters, size=count)]
    inputs = {"points": points + drawn["noise"], "first": drawn["centres"] + np.float32(0.1)}
    params = {"count": count, "features": features, "clusters": clusters, "steps": steps}
    return Case(f"{count}x{features}, {clusters} means", params, inputs)


def _mandelbrot(rows: int, columns: int, steps: int) -> Case:
    inputs = {
        "re": np.linspace(-2, 1, columns, dtype=np.float32),
        "im": np.linspace(-1, 1, rows, dtype=np.float32).reshape(rows, 1),
    }
    params = {"rows": rows, "columns": columns, "steps": steps}
    return Case(f"{rows}x{columns}, {steps} steps", params, inputs)


def _monte_carlo(steps: int, paths: int) -> Case:
    noise = np.random.default_rng(0).standard_normal((steps, paths), np.float32)
    return Case(f"{paths} paths, {steps} steps", {"steps": steps, "paths": paths}, {"noise": noise})


def _edit_distance(m: int, n: int) -> Case:
    letters = np.random.default_rng(0).integers(4, size=m + n, dtype=np.int32)
    return Case(f"{m}x{n}", {"m": m, "n": n}, {"a": letters[:m], "b": letters[m:]})


LOOPS = [
    Workload(loops.collatz, _collatz, [(10_000,), (777,)], ({"branch": True},), needs_x64=True),
    Workload(
        loops.logistic,
        _logistic,
        [(512, 200), (37, 1001), (1001, 23)],
        ({"unroll": 8}, {"unroll": 25}),
    ),
    Workload(loops.nested, _nested, [(2000, 10, 7), (301, 37, 11)], ({"unroll": True},)),
    Workload(
        loops.rnn,
        _rnn,
        [(512, 16, 128), (2000, 1, 16), (301, 5, 67), (64, 32, 512)],
        ({"hoist": True},),
    ),
    Workload(loops.heat, _heat, [(256, 300), (33, 2001), (1001, 21)], ({"pad": True},)),
    Workload(
        loops.conjugate_gradient,
        _conjugate_gradient,
        [(96, 64), (13, 301), (401, 5)],
        needs_x64=True,
    ),
]
MODELS = [
    Workload(
        gpt2.distilgpt2,
        _distilgpt2,
        [(8, 16)],
        folder=Path(__file__).parent.parent / "examples",
        peer_inputs=_distilgpt2_weights,
    )
]
OTHERS = [
    Workload(others.lstm, _lstm, [(256, 8, 32, 64), (501, 1, 7, 19)], ({"hoist": True},)),
    Workload(others.nbody, _nbody, [(128, 100), (5, 301)], ({"planar": True},)),
    Workload(others.kmeans, _kmeans, [(4096, 16, 10, 20), (1001, 3, 5, 31)], ({"one_hot": True},)),
    Workload(
        others.mandelbrot,
        _mandelbrot,
        [(256, 384, 100), (45, 77, 201)],
        ({"unroll": 4},),
        may_differ=0.01,
    ),
    Workload(others.monte_carlo, _monte_carlo, [(252, 8192), (1001, 99)], ({"unroll": 4},)),
    Workload(others.edit_distance, _edit_distance, [(500, 700), (61, 47)], ({"scan": True},)),
]
GROUPS = {"Loops": LOOPS, "Decoding": MODELS, "Other kinds": OTHERS}
