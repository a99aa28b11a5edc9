"""Gradients by central differences in f64, from runs of the program that has no `grad`."""

import numpy as np

import graphc
from tests.schema.ops.sample import type_of

STEP = 1e-6


def build(sections, inputs, outputs, **options):
    declared = {name: type_of(np.asarray(x)) for name, x in inputs.items()}
    return graphc.compile(
        {"graphc": 1, "inputs": declared, **sections, "outputs": outputs}, **options
    )


def assert_gradients_match(sections, inputs, loss, names, backend="numpy", optimize=True, note=""):
    """Compares the derivative along two random directions for each name."""
    plain = build(sections, inputs, {"loss": loss}).session()
    nodes = sections.get("nodes", {}) | {"the_loss": loss}
    outputs = {name: f"grad(the_loss, {name})" for name in names}
    # The first direction for each name is also taken in forward mode.
    random = np.random.default_rng(0)
    directions = {name: random.normal(size=(2, *inputs[name].shape)) for name in names}
    given = inputs | {f"along_{name}": np.asarray(both[0]) for name, both in directions.items()}
    outputs |= {f"along_{name}": f"jvp(the_loss, {name}, along_{name})" for name in names}
    program = build(
        sections | {"nodes": nodes}, given, outputs | {"the_loss": "the_loss"}, optimize=optimize
    )
    found = program.run(given, backend)
    value = plain.run(inputs)["loss"]
    np.testing.assert_allclose(found["the_loss"], value, 1e-9, 1e-12, err_msg=note)
    for name in names:
        assert (found[name].shape, found[name].dtype) == (inputs[name].shape, np.float64), note
        terms = found[name] * directions[name][0]
        slack = 1e-9 * (1 + np.sum(np.abs(terms)))
        np.testing.assert_allclose(found[f"along_{name}"], np.sum(terms), 0, slack, err_msg=note)
        for direction in directions[name]:
            above, below = (
                plain.run(inputs | {name: inputs[name] + sign * STEP * direction})["loss"]
                for sign in (1, -1)
            )
            expected, slack = (above - below) / (2 * STEP), 1e-7 * (1 + abs(value))
            np.testing.assert_allclose(
                np.sum(found[name] * direction), expected, 1e-5, slack, err_msg=f"{name} {note}"
            )
