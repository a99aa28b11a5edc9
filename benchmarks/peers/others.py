"""The workloads of other kinds. Keywords with a default choose between ways of writing one."""

import jax.numpy as jnp
from jax import Array, lax, nn


def lstm(xs: Array, w: Array, u: Array, bias: Array, *, hoist: bool = False) -> Array:
    def step(state, x):
        h, c = state
        i, f, g, o = jnp.split((x if hoist else x @ w) + h @ u + bias, 4, axis=1)
        c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    empty = jnp.zeros((xs.shape[1], len(u)))
    return lax.scan(step, (empty, empty), xs @ w if hoist else xs)[1]


def nbody(x0: Array, v0: Array, mass: Array, *, steps: int, planar: bool = False) -> Array:
    def step(_, state):
        x, v = state
        apart = x[None] - x[:, None]
        pull = mass * lax.rsqrt(jnp.sum(apart * apart, axis=2) + 0.1) ** 3
        v = v + 0.01 * jnp.sum(pull[:, :, None] * apart, axis=1)
        return x + 0.01 * v, v

    def planar_step(_, state):
        x, v = state
        apart = [axis - axis[:, None] for axis in x]
        pull = mass * lax.rsqrt(sum(part * part for part in apart) + 0.1) ** 3
        v = v + 0.01 * jnp.stack([jnp.sum(pull * part, axis=1) for part in apart])
        return x + 0.01 * v, v

    if planar:
        return lax.fori_loop(0, steps, planar_step, (x0.T, v0.T))[0].T
    return lax.fori_loop(0, steps, step, (x0, v0))[0]


def kmeans(points: Array, first: Array, *, steps: int, one_hot: bool = False) -> Array:
    def step(_, centres):
        nearest = jnp.argmin(jnp.sum(jnp.square(points[:, None] - centres), axis=2), axis=1)
        if one_hot:
            chosen = nn.one_hot(nearest, len(centres))
            totals, members = chosen.T @ points, chosen.sum(axis=0)
        else:
            totals = jnp.zeros_like(centres).at[nearest].add(points)
            members = jnp.zeros(len(centres)).at[nearest].add(1)
        return totals / jnp.maximum(members, 1)[:, None]

    return lax.fori_loop(0, steps, step, first)


def mandelbrot(re: Array, im: Array, *, steps: int, unroll: int = 1) -> Array:
    def step(_, state):
        x, y, count = state
        inside = x * x + y * y <= 4
        x, y = jnp.where(inside, x * x - y * y + re, x), jnp.where(inside, 2 * x * y + im, y)
        return x, y, count + inside

    zero = jnp.zeros((len(im), len(re)))
    return lax.fori_loop(0, steps, step, (zero, zero, zero.astype(jnp.int32)), unroll=unroll)[2]


def monte_carlo(noise: Array, *, unroll: int = 1) -> Array:
    def step(state, z):
        price, total, peak = state
        price = price * jnp.exp(0.0001 + 0.0126 * z)
        return (price, total + price, jnp.maximum(peak, price)), None

    one = jnp.ones(noise.shape[1])
    (price, total, peak), _ = lax.scan(step, (one, jnp.zeros_like(one), one), noise, unroll=unroll)
    return jnp.stack([nn.relu(total / len(noise) - 1).mean(), (peak - price).mean()])


def edit_distance(a: Array, b: Array, *, scan: bool = False) -> Array:
    def by_index(above, letter):
        def cell(j, row):
            replaced = above[j] + (letter != b[j])
            return row.at[j + 1].set(jnp.minimum(jnp.minimum(row[j], above[j + 1]) + 1, replaced))

        return lax.fori_loop(0, len(b), cell, above.at[0].add(1)), None

    def by_scan(above, letter):
        def cell(left, from_above):
            best = jnp.minimum(left + 1, from_above)
            return best, best

        first = above[0] + 1
        _, rest = lax.scan(cell, first, jnp.minimum(above[1:] + 1, above[:-1] + (letter != b)))
        return jnp.append(first, rest), None

    return lax.scan(by_scan if scan else by_index, jnp.arange(len(b) + 1), a)[0][-1]
