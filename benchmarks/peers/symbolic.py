"""The programs of `workloads/embedded` in CasADi's scalar expressions, its fastest kind."""

from functools import partial

import casadi as ca
import numpy as np


def _correct(z, x, p, a, h, q, r):
    """Joseph's form, as `std:filter` has it."""
    x, p = a @ x, a @ p @ a.T + q
    seen = h @ p
    gain = ca.ldl_solve(seen, *ca.ldl(ca.triu2symm(ca.triu(seen @ h.T + r)), False)).T
    rough = p - gain @ seen
    after = rough - (rough @ h.T - gain @ r) @ gain.T
    return [x + gain @ (z - h @ x), (after + after.T) / 2]


def _tracker(z, x, p):
    matrices = np.eye(6) + 0.1 * np.eye(6, k=3), np.eye(3, 6), 0.01 * np.eye(6), 0.5 * np.eye(3)
    return _correct(z, x, p, *(ca.sparsify(ca.DM(matrix)) for matrix in matrices))


def _cart_pole(y, force):
    s, c = ca.sin(y[1]), ca.cos(y[1])
    push = (force[0] + 0.05 * y[3] * y[3] * s) / 1.1
    turn = (9.81 * s - c * push) / (0.5 * (4 / 3 - 0.1 * c * c / 1.1))
    return ca.vertcat(y[2], y[3], push - 0.05 * turn * c / 1.1, turn)


def _quadrotor(y, force):
    w, v, rates, inertia = y[6], y[7:10], y[10:], ca.DM([0.01, 0.012, 0.02])
    lift = 2 * ca.vertcat(
        v[0] * v[2] + w * v[1], v[1] * v[2] - w * v[0], 0.5 - v[0] * v[0] - v[1] * v[1]
    )
    return ca.vertcat(
        y[3:6],
        lift * force[0] - ca.DM([0, 0, 9.81]),
        -0.5 * ca.dot(v, rates),
        0.5 * (w * rates + ca.cross(v, rates)),
        (force[1:] - ca.cross(rates, inertia * rates)) / inertia,
    )


def _step(slope, state, force, dt=0.02):
    k1 = slope(state, force)
    k2 = slope(state + dt / 2 * k1, force)
    k3 = slope(state + dt / 2 * k2, force)
    k4 = slope(state + dt * k3, force)
    return [state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)]


def _jacobian(slope, state, force):
    return [ca.jacobian(*_step(slope, state, force), state)]


PROGRAMS = {
    "kalman_step": _correct,
    "tracker_step": _tracker,
    "cart_pole_step": partial(_step, _cart_pole),
    "quadrotor_step": partial(_step, _quadrotor),
    "cart_pole_jacobian": partial(_jacobian, _cart_pole),
    "quadrotor_jacobian": partial(_jacobian, _quadrotor),
}


def source(name, shapes):
    """Of the function `peer`, which takes the inputs in this order. Its matrices are row-major."""
    given = {key: ca.SX.sym(key, *shape[::-1]) for key, shape in shapes.items()}
    results = PROGRAMS[name](
        **{key: x.T if len(shapes[key]) > 1 else x for key, x in given.items()}
    )
    dense = [ca.densify(x.T) for x in results]
    generator = ca.CodeGenerator("peer")
    generator.add(ca.Function("peer", [*given.values()], dense, {"cse": True}))
    return generator.dump()
