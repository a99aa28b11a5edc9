"""Specs and plain numpy references that the tests in one process and under MPI share."""

from functools import reduce

import numpy as np

import graphc

UFUNCS = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}


def program(replicas, inputs, outputs, **sections):
    spec = {"graphc": 1, "target": {"replicas": replicas}, "inputs": inputs, "outputs": outputs}
    return graphc.compile({**spec, **sections})


def in_order(op, rows):
    total = reduce(UFUNCS[op], rows)
    return total / len(rows) if op == "mean" else total


def every_collective(replicas, shape, dtype="f32", ops=UFUNCS, **sections):
    outputs = {"gathered": "all_gather(x)", "index": "replica_index()"}
    for op in ops:
        outputs[f"all_{op}"] = f'all_reduce(x, op="{op}")'
        outputs[f"part_{op}"] = f'reduce_scatter(x, op="{op}")'
    return program(replicas, {"x": f"{dtype}[{', '.join(map(str, shape))}]"}, outputs, **sections)


def open_collectives(replicas):
    sizes = {"n": {"min": 0, "multiple_of": replicas}, "m": {"min": 0}}
    return every_collective(replicas, sizes, sizes=sizes)


def check_every_collective(outputs, x, wide=None, ops=UFUNCS):
    """To the last bit. `wide` is the dtype that the reduction is made in."""
    expected = {"gathered": np.stack([x] * len(x)), "index": np.arange(len(x))}
    for op in ops:
        total = in_order(op, x.astype(wide or x.dtype)).astype(x.dtype)
        expected[f"all_{op}"] = np.stack([total] * len(x))
        expected[f"part_{op}"] = np.stack(np.split(total, len(x)))
    assert outputs.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array, name, strict=True)


GROUPS = {
    "group_size=2": [[0, 1], [2, 3], [4, 5], [6, 7]],
    "stride=2": [[0, 2, 4, 6], [1, 3, 5, 7]],
    "group_size=2, stride=2": [[0, 2], [1, 3], [4, 6], [5, 7]],
    "group_size=1": [[replica] for replica in range(8)],
}


def check_groups(keywords, backend="numpy", **options):
    outputs = {
        "mean": f'all_reduce(x, op="mean", {keywords})',
        "gathered": f"all_gather(x, {keywords})",
        "part": f'reduce_scatter(x, op="max", {keywords})',
    }
    x = np.random.default_rng(0).integers(-99, 99, (8, 4, 3)).astype(np.float32)
    with program(8, {"x": "f32[4, 3]"}, outputs).session(backend, **options) as session:
        found = session.run({"x": x})
    for group in GROUPS[keywords]:
        for replica, part in zip(group, np.split(x[group].max(0), len(group)), strict=True):
            expected = {"mean": x[group].mean(0), "gathered": x[group], "part": part}
            np.testing.assert_equal({name: found[name][replica] for name in found}, expected)


def uneven(*shape):
    """Floats of such different sizes that the order of a sum shows."""
    rng = np.random.default_rng(0)
    return (rng.normal(size=shape) * 10.0 ** rng.integers(-4, 4, shape)).astype(np.float32)


# Each replica's `mode` says what it does in place of an honest step.
STEP, SKIP, OTHER, FAIL, SPIN = range(5)
TROUBLE = """\
graphc: 1
target: {replicas: 4}
inputs:
  mode: i64
variables:
  count: 0
assert:
  - mode != 3
nodes:
  spun:
    loop:
      carry: {n: mode}
      while: n >= 4
      next: {n: n % 5 + 5}
  met:
    if: spun.n == 0
    then: all_reduce(spun.n + 1)
    else: all_reduce(spun.n, op="max") if spun.n == 2 else spun.n
updates:
  count: count + met
outputs:
  total: met
"""

TRAINING = """\
graphc: 1
params: {copies: 1, rows: 1}
target: {replicas: copies}
inputs:
  x: f64[5, rows, 3]
  y: f64[5, rows, 2]
variables:
  net.hidden: cast(reshape(sin(cast(arange(12), f32)), [3, 4]), f64)
  net.last: cast(reshape(cos(cast(arange(8), f32)), [4, 2]), f64)
nodes:
  trained:
    loop:
      scan: {batch: x, wanted: y}
      carry: {w: net}
      nodes:
        loss: mean((tanh(batch @ w.hidden) @ w.last - wanted) ** 2)
      next:
        w: w - 0.1 * all_reduce(grad(loss, w), op="mean")
updates:
  net: trained.w
outputs:
  before: net
"""


def training_data():
    """Five batches of eight rows, and the same with two rows for each of four replicas."""
    rng = np.random.default_rng(1)
    whole = {"x": rng.normal(size=(5, 8, 3)), "y": rng.normal(size=(5, 8, 2))}
    return whole, {name: np.stack(np.split(array, 4, axis=1)) for name, array in whole.items()}


def trained_weights(backend, copies, data, **options):
    built = graphc.loads(TRAINING, params={"copies": copies, "rows": 8 // copies})
    with built.session(backend, **options) as session:
        first = session.run(data)
        return first, dict(session.variables)
