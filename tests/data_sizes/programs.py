"""Programs of `x: f64[n]` and `k: i64` with sizes that data decides, and the same in numpy."""

import numpy as np
import yaml

import graphc

# Each is also an expression of numpy.
EXPRESSIONS = [
    "x[x > 0]",
    "x[x > 0] * (x + 1)[x > 0] / (len(x[x > 0]) + 1)",
    "x[x > 0][x[x > 0] < 1]",
    "outer(x[x > 0], x[x < 0])",
    "outer(x[x > 0], x[x > 0]) @ x[x > 0]",
    "outer(x, x)[outer(x, x) > 0.5]",
    "stack([x, -x])[:, x > 0]",
    "stack([x, -x], 1)[x > 0, 1]",
    "x[: len(x[x > 0])] + x[x > 0]",
    "cumsum(sort(x[x > -1]))",
    "flatnonzero(floor(x))",
    "nonzero(outer(x, x) > 1)[1]",
    "x[nonzero(x > 0)]",
    "outer(x, x + 1)[nonzero(outer(x, x) > 1)]",
    "stack(nonzero(outer(x, x) > 1), 1)",
    "unique(floor(2 * x))",
    "unique_counts(floor(x)).counts",
    "unique_all(floor(x)).indices",
    "unique_inverse(stack([floor(x), ceil(x)])).inverse_indices",
    "x[:k]",
    "x[k:]",
    "x[k::2]",
    "x[k : 2 * k]",
    "x[k::-1]",
    "x[:k:-2]",
    "x[:k] * (x * x)[:k]",
    "arange(k)",
    "arange(k, 5, 2)",
    "arange(3, k, -1)",
    "arange(0.5, sum(x), 0.25)",
]


def halved(x, k):
    seen = []
    while (x * x).sum() > 0.01:
        seen.append(x)
        x = np.sin(x) / 2
    return np.reshape(seen, (len(seen), len(x)))


def grown(x, k):
    kept = np.zeros(0)
    for value in x:
        kept = np.append(kept * 0.5, value) if value > 0 else kept
    return kept


def thinned(x, k):
    while len(x) > 1:
        x = np.sin(x[x > x.min()])
    return x


def decoded(x, k):
    keys, values = x[:1], x[:1]
    while len(keys) < k:
        new = np.tanh(keys @ values)
        keys, values = np.append(keys, new), np.append(values, new * new)
    return keys * values


def stopped_early(x, k):
    total, rows = 0.5, np.zeros(len(x))
    for at in reversed(range(len(x))):
        total = rows[at] = np.sin(total) + x[at]
        if total > 1:
            break
    return rows * total


def nested(x, k):
    def settled(v):
        return len(halved(np.array([v]), k)) * v + halved(np.array([v, 1]), k).sum()

    return np.array([settled(v) for v in x])


_HALVE = "{carry: {v: x}, while: sum(v * v) > 0.01, next: {v: sin(v) / 2}, stack: {seen: v}}"
PROGRAMS = {
    "a stack without a bound": (f"nodes: {{run: {{loop: {_HALVE}}}, y: run.seen}}", halved),
    "a stack with trips of the run": (
        "nodes: {run: {loop: {times: k, index: i, stack: {s: 'x * cast(i, f64)'}}}, y: run.s}",
        lambda x, k: np.arange(k)[:, None] * x,
    ),
    "a carry that grows": (
        """
        nodes:
          run:
            loop:
              scan: {value: x}
              carry: {kept: "zeros([as_size(0)])"}
              next: {kept: "concat([kept * 0.5, value[None]]) if value > 0 else kept"}
          y: run.kept""",
        grown,
    ),
    "a carry that shrinks": (
        """
        nodes:
          all: x[x < inf]
          run: {loop: {carry: {v: all}, while: len(v) > 1, next: {v: "sin(v[v > min(v)])"}}}
          y: run.v""",
        thinned,
    ),
    "two carries that grow alike": (
        """
        nodes:
          first: x[:1][:as_size(1)]
          run:
            loop:
              carry: {keys: first, values: first}
              while: len(keys) < k and len(keys) > 0
              nodes: {new: "tanh(keys @ values)[None]"}
              next: {keys: "concat([keys, new])", values: "concat([values, new * new])"}
          y: run.keys * run.values""",
        lambda x, k: decoded(x, k) if len(x) else x,
    ),
    "a window that grows with the trip": (
        """
        nodes:
          run:
            loop:
              scan: {v: x}
              index: i
              stack: {s: "softmax(x[:i + 1] * v) @ cast(arange(i + 1), f64)"}
          y: run.s""",
        lambda x, k: np.array(
            [np.average(range(i + 1), weights=np.exp(x[: i + 1] * v)) for i, v in enumerate(x)]
        ),
    ),
    "rows by a mask, in trips of the run": (
        "nodes: {run: {loop: {times: k, index: i, stack: {s: 'x[x > 0] * cast(i, f64)'}}},"
        " y: run.s}",
        lambda x, k: np.outer(np.arange(k), x[x > 0]),
    ),
    "rows that are padded to one length": (
        "nodes: {run: {loop: {scan: {v: x}, index: i,"
        " stack: {s: 'pad(v * x[:i], [0, n - as_size(i)])'}}}, y: run.s}",
        lambda x, k: np.tril(np.outer(x, x), -1),
    ),
    "rows by a mask that no trip changes": (
        "nodes: {run: {loop: {scan: {v: x}, stack: {s: 'x[x > 0] * v'}}}, y: run.s}",
        lambda x, k: np.outer(x, x[x > 0]),
    ),
    "branches of different sizes": (
        "nodes: {y: 'x[x > 0] if k > 1 else (x[:k] * x[:k] if k > 0 else sum(x) + ones([1]))'}",
        lambda x, k: x[x > 0] if k > 1 else x[:k] ** 2 if k > 0 else x.sum() + np.ones(1),
    ),
    "a guard": (
        "nodes: {kept: 'x[x > 1]', y: 'max(kept) if len(kept) > 0 else 0.0'}",
        lambda x, k: x[x > 1].max(initial=0),
    ),
    "calls": (
        """
        graphs:
          pick: {inputs: [v, m], outputs: {y: "sin(v[m])"}}
          middle: {inputs: {v: "f64[m]"}, params: {m: null}, outputs: {y: "sum(v * v) / (m + 1)"}}
          count: {inputs: [v], outputs: {y: "len(v[v > 0])"}}
        nodes:
          y: pick(x, x > 0) * x[x > 0] + middle(pick(x, x < 0)) + count(x) - count(-x)""",
        lambda x, k: (
            np.sin(x[x > 0]) * x[x > 0]
            + (np.sin(x[x < 0]) ** 2).sum() / ((x < 0).sum() + 1)
            + np.sign(x).sum()
        ),
    ),
    "updates": (
        "nodes: {y: 'x.at[x > 0].set(sin(x[x > 0])).at[k:].add(x[k:] * x[k:])'}",
        lambda x, k: np.where(x > 0, np.sin(x), x) + np.append(0 * x[:k], x[k:] ** 2),
    ),
    "vmap over rows with sizes of their own": (
        """
        graphs:
          above: {inputs: [v], outputs: {y: "sum(sin(x[x > v])) * v", count: "len(x[x > v])"}}
        nodes: {each: "vmap(above, x)", y: "each.y + cast(each.count, f64)"}""",
        lambda x, k: np.array([np.sin(x[x > v]).sum() * v + (x > v).sum() for v in x]),
    ),
    "a scan from the end that stops early": (
        """
        nodes:
          run:
            loop:
              scan: {v: x}
              reverse: true
              carry: {total: 0.5}
              nodes: {new: sin(total) + v}
              next: {total: new}
              stack: {rows: new}
              until: new > 1
          y: run.rows * run.total""",
        stopped_early,
    ),
    "loops without a bound, in a loop": (
        f"""
        graphs:
          halve: {{inputs: [x], nodes: {{run: {{loop: {_HALVE}}}}}, outputs: [run.seen]}}
        nodes:
          run:
            loop:
              scan: {{v: x}}
              stack: {{s: "len(halve(v[None])) * v + sum(halve(stack([v, 1])))"}}
          y: run.s""",
        nested,
    ),
}
FEEDS = [
    {"x": np.random.default_rng(seed).normal(size=n), "k": k}
    for seed, (n, k) in enumerate([(7, 3), (0, 2), (1, 0), (6, -2), (5, 9), (9, 1), (4, -7)])
]


def spec_of(text, **outputs):
    head = {"graphc": 1, "float": "f64", "sizes": {"n": {"min": 0}}}
    return head | {
        "inputs": {"x": "f64[n]", "k": "i64"},
        **yaml.safe_load(text),
        "outputs": outputs,
    }


def program_of(text, optimize=True, **outputs):
    return graphc.compile(spec_of(text, **outputs), optimize=optimize)
