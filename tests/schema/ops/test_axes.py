"""Each op's map of axes agrees with its type rule, and with what its kernels compute."""

import numpy as np
import pytest

from graphc_runtime.semantics.interpreter import Interpreter
from graphc_schema.ir.module import Ir
from graphc_schema.ops import OPS
from graphc_schema.ops.axes import part_attrs
from graphc_schema.types.arrays import info_of
from tests.schema.ops.checking import assert_matches, build, outputs_of
from tests.schema.ops.samples import SAMPLES


class Recorder(Interpreter):
    """Also sees the ops of expansions, some of which have no samples."""

    def __init__(self):
        super().__init__()
        self.uses = []

    def run_op(self, op, operands):
        results = super().run_op(op, operands)
        if not op.site:
            self.uses.append((op, [x.copy() for x in operands], [y.copy() for y in results]))
        return results


def uses_in(name):
    """A map does not depend on dtypes, so one sample of each form will do."""
    forms = {}
    for sample in SAMPLES[name]:
        text, inputs = sample.source()
        forms.setdefault((text, *(x.shape for x in inputs.values())), (sample, text, inputs))
    for sample, text, inputs in forms.values():
        recorder = Recorder()
        ir = build(outputs_of(sample, text), inputs, optimize=False).ir
        recorder.run_main(ir, list(inputs.values()))
        yield from ((sample, *use) for use in recorder.uses)


def run_like(op, operands, attrs):
    graph, arrays = Ir().main, iter(operands)
    inputs = [tensor and graph.add_input("x", info_of(next(arrays))) for tensor in op.inputs]
    return Interpreter().run_op(graph.add_op(op.definition, inputs, **attrs), operands)


def assert_sizes_follow(axes, shapes, result, where):
    assert [len(labels) for labels in axes.operands] == [len(shape) for shape in shapes], where
    assert len(set(axes.result)) == len(axes.result), where
    for label, size in zip(axes.result, result, strict=True):
        sources = set(axes.sizes_of(label, shapes))
        if label in axes.sizes:
            assert axes.sizes[label] in (size, None), where
        else:
            assert size in sources, where
        if label not in axes.whole:
            assert sources <= ({size, 1} if axes.broadcasts else {size}), where


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.slow
def test_a_slice_along_a_kept_axis_gives_the_slice_of_the_result(name):
    for sample, op, operands, results in uses_in(name):
        shapes = [x.shape for x in operands]
        axes = op.definition.axes(*shapes, **op.attrs)
        for result in results[:1]:
            assert_sizes_follow(axes, shapes, result.shape, f"{op} in {sample}")
        for axis, size in enumerate(results[0].shape if results else ()):
            if size < 2 or (cut := axes.cut(axis, shapes)) is None:
                continue
            rest, pairs = range(1, size), zip(operands, cut, strict=True)
            parts = [x if at is None else x.take(rest, at) for x, at in pairs]
            found = run_like(op, parts, part_attrs(op.attrs, axis, results[0].ndim, cut, size - 1))
            for part, result in zip(found, results, strict=True):
                assert_matches(part, result.take(rest, axis), sample, f"axis {axis} of {op}")


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "kept", "summed"),
    [
        ("add", [(2, 3), (3,)], {}, [[0, None], [1, 0]], 0),
        ("matmul", [(5, 2, 3), (3, 4)], {}, [[0, None], [1, None], [None, 1]], 1),
        ("sum", [(2, 3, 4)], {"axis": 1}, [[0], [2]], 1),
        ("transpose", [(2, 3)], {}, [[1], [0]], 0),
        ("reshape", [(2, 3, 4)], {"shape": (6, 4)}, [None, [2]], 0),
        ("broadcast_to", [(1, 3)], {"shape": (2, 3)}, [[None], [1]], 0),
        ("concat", [(2, 3), (2, 4)], {"axis": 1}, [[0, 0], None], 0),
        ("softmax", [(2, 3)], {}, [[0], None], 0),
        ("conv", [(2, 3, 8), (4, 3, 2)], {}, [[0, None], [None, 0], None], 1),
    ],
)
def test_a_map_claims_all_that_holds(name, shapes, attrs, kept, summed):
    """A map that needs everything whole would pass the test above."""
    graph = Ir().main
    inputs = [graph.add_input("x", info_of(np.zeros(shape))) for shape in shapes]
    op = graph.add_op(name, inputs + [None] * (name == "conv"), **attrs)
    axes = OPS[name].axes(*shapes, **op.attrs)
    assert [axes.cut(axis, shapes) for axis in range(op.output.info.rank)] == kept
    assert len(set().union(*axes.operands) - {*axes.result, *axes.whole}) == summed
