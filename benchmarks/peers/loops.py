"""The six loop workloads. Keywords with a default choose between ways of writing one."""

import jax.numpy as jnp
from jax import Array, lax


def collatz(n: Array, *, branch: bool = False) -> Array:
    def step(state):
        x, steps = state
        if branch:
            return lax.cond(x % 2 == 0, lambda: x // 2, lambda: 3 * x + 1), steps + 1
        return jnp.where(x % 2 == 0, x // 2, 3 * x + 1), steps + 1

    def walk(start, total):
        return lax.while_loop(lambda state: state[0] > 1, step, (start, total))[1]

    return lax.fori_loop(1, n + 1, walk, jnp.zeros_like(n))


def logistic(x0: Array, r: Array, *, steps: int, unroll: int = 1) -> Array:
    return lax.fori_loop(0, steps, lambda _, x: r * x * (1 - x), x0, unroll=unroll)


def nested(
    a: Array, b: Array, c: Array, *, outer: int, inner: int, products: int, unroll: bool = False
) -> Array:
    def step(j, y):
        return lax.cond(j < products, lambda: y @ b + c, lambda: y + c)

    def one_round(_, y):
        if not unroll:
            return lax.fori_loop(0, inner, step, y)
        for j in range(inner):
            y = y @ b + c if j < products else y + c
        return y

    return lax.fori_loop(0, outer, one_round, a)


def rnn(h0: Array, xs: Array, w: Array, u: Array, *, hoist: bool = False) -> Array:
    def step(h, x):
        return jnp.tanh((x if hoist else x @ w) + h @ u), None

    return lax.scan(step, h0, xs @ w if hoist else xs)[0]


def heat(u0: Array, *, steps: int, pad: bool = False) -> Array:
    def step(_, u):
        centre = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        change = 0.2 * (around - 4 * centre)
        return u + jnp.pad(change, 1) if pad else u.at[1:-1, 1:-1].set(centre + change)

    return lax.fori_loop(0, steps, step, u0)


def conjugate_gradient(a: Array, bs: Array) -> Array:
    def goes_on(state):
        trips, *_, error = state
        return (trips < len(a)) & (error > 1e-20)

    def improve(state):
        trips, x, r, p, error = state
        ap = a @ p
        step = error / (p @ ap)
        r = r - step * ap
        new_error = r @ r
        return trips + 1, x + step * p, r, r + new_error / error * p, new_error

    def solve(b):
        return lax.while_loop(goes_on, improve, (0, jnp.zeros_like(b), b, b, b @ b))[1]

    return lax.map(solve, bs)
