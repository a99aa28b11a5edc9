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
    program = build(
        sections | {"nodes": nodes}, inputs, outputs | {"the_loss": "the_loss"}, optimize=optimize
    )
    found, random = program.run(inputs, backend), np.random.default_rng(0)
    value = plain.run(inputs)["loss"]
    np.testing.assert_allclose(found["the_loss"], value, 1e-9, 1e-12, err_msg=note)
    for name in names:
        assert (found[name].shape, found[name].dtype) == (inputs[name].shape, np.float64), note
        for direction in random.normal(size=(2, *inputs[name].shape)):
            above, below = (
                plain.run(inputs | {name: inputs[name] + sign * STEP * direction})["loss"]
                for sign in (1, -1)
            )
            expected, slack = (above - below) / (2 * STEP), 1e-7 * (1 + abs(value))
            np.testing.assert_allclose(
                np.sum(found[name] * direction), expected, 1e-5, slack, err_msg=f"{name} {note}"
            )
