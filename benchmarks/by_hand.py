"""Each workload as a numpy user would write it, and the inputs that it is timed on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def collatz(n: Any) -> Any:
    total = 0
    for x in range(1, int(n) + 1):
        while x > 1:
            x = x // 2 if x % 2 == 0 else 3 * x + 1
            total += 1
    return total


def logistic(x0: Any, r: Any) -> Any:
    x = x0
    for _ in range(200):
        x = r * x * (1 - x)
    return x


def nested(a: Any, b: Any, c: Any) -> Any:
    y = a
    for _ in range(2000):
        for j in range(10):
            y = y @ b + c if j < 7 else y + c
    return y


def rnn(h0: Any, xs: Any, w: Any, u: Any) -> Any:
    h = h0
    for x in xs:
        h = np.tanh(x @ w + h @ u)
    return h


def heat(u0: Any) -> Any:
    u = u0.copy()
    for _ in range(300):
        centre = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] = centre + 0.2 * (around - 4 * centre)
    return u


def conjugate_gradient(a: Any, bs: Any) -> Any:
    solutions = []
    for b in bs:
        x, r, p, error = np.zeros_like(b), b, b, b @ b
        for _ in range(len(b)):
            if not error > 1e-20:
                break
            ap = a @ p
            step = error / (p @ ap)
            x, r = x + step * p, r - step * ap
            new_error = r @ r
            p, error = r + new_error / error * p, new_error
        solutions.append(x)
    return np.stack(solutions)


class Workload(NamedTuple):
    by_hand: Callable[..., Any]
    inputs: dict[str, Any]


def workloads() -> dict[str, Workload]:
    random = np.random.default_rng(0)

    def uniform(low: float, high: float, *shape: int) -> Any:
        return random.uniform(low, high, shape).astype(np.float32)

    root = random.normal(size=(96, 96))
    return {
        "collatz": Workload(collatz, {"n": np.int64(10_000)}),
        "logistic": Workload(
            logistic, {"x0": uniform(0.1, 0.9, 512, 512), "r": uniform(2.5, 3.4, 512, 512)}
        ),
        "nested": Workload(nested, {name: uniform(-0.4, 0.4, 2, 2) for name in "abc"}),
        "rnn": Workload(
            rnn,
            {
                "h0": uniform(-1, 1, 16, 128),
                "xs": uniform(-1, 1, 512, 16, 128),
                "w": uniform(-0.1, 0.1, 128, 128),
                "u": uniform(-0.1, 0.1, 128, 128),
            },
        ),
        "heat": Workload(heat, {"u0": uniform(0, 1, 256, 256)}),
        "conjugate_gradient": Workload(
            conjugate_gradient,
            {"a": root @ root.T + 24 * np.eye(96), "bs": random.normal(size=(64, 96))},
        ),
    }
