"""The programs from other fields, in JAX. A keyword with a default chooses a way to write one."""

import jax.numpy as jnp
from jax import Array, lax, nn

VELOCITIES = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9, *[1 / 9] * 4, *[1 / 36] * 4]
TRUSTED = "promise_in_bounds"


def pagerank(source: Array, target: Array, *, pages: int, steps: int) -> Array:
    degree = jnp.maximum(jnp.zeros(pages).at[source].add(1, mode=TRUSTED), 1)

    def step(_, rank):
        passed = (rank / degree).at[source].get(mode=TRUSTED)
        return 0.15 + 0.85 * jnp.zeros(pages).at[target].add(passed, mode=TRUSTED)

    return lax.fori_loop(0, steps, step, jnp.ones(pages))


def equalise(image: Array) -> Array:
    below = jnp.cumsum(jnp.zeros(256, jnp.int32).at[image].add(1, mode=TRUSTED))
    return (below * 255 // image.size).astype(jnp.uint8).at[image].get(mode=TRUSTED)


def viterbi(moves: Array, emissions: Array, seen: Array, *, by_rows: bool = False) -> Array:
    into, likelihoods, axis = moves.T, emissions.T, int(by_rows)

    def forward(score, symbol):
        paths = score + into if by_rows else score[:, None] + moves
        return paths.max(axis) + likelihoods[symbol], paths.argmax(axis)

    score, best = lax.scan(forward, jnp.zeros(len(moves)), seen)
    return lax.scan(lambda state, row: (row[state], state), score.argmax(), best, reverse=True)[1]


def smith_waterman(a: Array, b: Array, *, unroll: int = 1) -> Array:
    m, n = len(a), len(b)
    letters = jnp.pad(b[::-1], m, constant_values=-1)

    def step(d, state):
        older, last, best = state
        facing = lax.dynamic_slice_in_dim(letters, m + n - 1 - d, m)
        matched = older[:-1] + jnp.where(a == facing, 2, -1)
        cells = jnp.maximum(jnp.maximum(matched, jnp.maximum(last[:-1], last[1:]) - 2), 0)
        return last, jnp.pad(cells, (1, 0)), jnp.maximum(best, cells)

    none = jnp.zeros(m + 1, jnp.int32)
    return lax.fori_loop(0, m + n - 1, step, (none, none, none[1:]), unroll=unroll)[2]


def particle_in_cell(x0: Array, v0: Array, *, cells: int, steps: int) -> Array:
    def step(_, state):
        x, v = state
        left, share = jnp.floor(x).astype(jnp.int32) % cells, x - jnp.floor(x)
        right = (left + 1) % cells
        density = jnp.zeros(cells).at[left].add(1 - share, mode=TRUSTED)
        summed = jnp.cumsum(1 - density.at[right].add(share, mode=TRUSTED) * cells / len(x))
        field = summed - summed.mean()
        v = v - 0.1 * (field[left] * (1 - share) + field[right] * share)
        return (x + 0.1 * v) % cells, v

    return lax.fori_loop(0, steps, step, (x0, v0))[1]


def lattice_boltzmann(f0: Array, *, steps: int, apart: bool = False) -> Array:
    cx, cy = jnp.array(VELOCITIES, jnp.float32).T[:, :, None, None]
    w = jnp.array(WEIGHTS)[:, None, None]

    def collided(f, cx, cy, w, rho, ux, uy):
        cu = 3 * (cx * ux + cy * uy)
        return f + 1.2 * (w * rho * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy)) - f)

    def streamed(planes):
        return [jnp.roll(g, (y, x), (0, 1)) for g, (x, y) in zip(planes, VELOCITIES, strict=True)]

    def step(_, f):
        rho = f.sum(0)
        g = collided(f, cx, cy, w, rho, (f * cx).sum(0) / rho, (f * cy).sum(0) / rho)
        return jnp.stack(streamed(g))

    def step_apart(_, planes):
        rho, rows = sum(planes), [*zip(planes, VELOCITIES, WEIGHTS, strict=True)]
        ux, uy = (sum(f * c[axis] for f, c, _ in rows if c[axis]) / rho for axis in (0, 1))
        return streamed([collided(f, *c, w, rho, ux, uy) for f, c, w in rows])

    if apart:
        return jnp.stack(lax.fori_loop(0, steps, step_apart, list(f0)))
    return lax.fori_loop(0, steps, step, f0)


def box_filter(image: Array, *, side: int) -> Array:
    planes = image.transpose(2, 0, 1).astype(jnp.int32)
    sums = jnp.pad(planes.cumsum(2).cumsum(1), [(0, 0), (1, 0), (1, 0)])
    strips = sums[:, side:] - sums[:, :-side]
    return (strips[:, :, side:] - strips[:, :, :-side]).astype(jnp.float32) / side**2


def floyd_warshall(lengths: Array) -> Array:
    def step(k, d):
        return jnp.minimum(d, d[:, k][:, None] + d[k])

    return lax.fori_loop(0, len(lengths), step, jnp.minimum(lengths, lengths.T))


def binomial_tree(strike: Array, volatility: Array, *, steps: int, unroll: int = 1) -> Array:
    up, growth = jnp.exp(volatility / steps**0.5), jnp.exp(0.05 / steps)
    p = (growth - 1 / up) / (up - 1 / up)
    final = 100 * jnp.exp(jnp.log(up) * (2.0 * jnp.arange(steps + 1) - steps))
    rises, falls = p / growth, (1 - p) / growth

    def step(_, state):
        price, value = state
        held = rises * jnp.pad(value[:, 1:], [(0, 0), (0, 1)]) + falls * value
        return price * up, jnp.maximum(held, strike - price * up)

    first = final, jnp.maximum(strike - final, 0)
    return lax.fori_loop(0, steps, step, first, unroll=unroll)[1][:, 0]


def particle_filter(noise: Array, seen: Array, offsets: Array, *, method: str = "scan") -> Array:
    count = noise.shape[1]

    def step(x, row):
        kick, y, offset = row
        moved = 0.5 * x + 25 * x / (1 + x * x) + 3 * kick
        weights = nn.softmax(-0.5 * jnp.square(y - moved * moved / 20))
        wanted = (jnp.arange(count) + offset) / count
        chosen = jnp.searchsorted(weights.cumsum(), wanted, method=method)
        return moved[jnp.minimum(chosen, count - 1)], weights @ abs(moved)

    return lax.scan(step, jnp.zeros(count), (noise, seen, offsets))[1]
