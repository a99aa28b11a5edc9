"""One broken IR for each check."""

from types import SimpleNamespace

import numpy as np
import pytest

import graphc
from graphc.ir import Ir, IrError, TensorInfo, TensorKind, verify
from tests.schema.ir.programs import FLAG, VECTOR, accumulator, loop_body, main_with

LONGER = TensorInfo("f32", (3,))


@pytest.fixture
def parts():
    main, x = main_with("x")
    v = main.tensors.add_variable("v", np.float32([0, 0]))
    negative = main.add_op("negative", [x])
    total = main.add_op("sum", [negative.output])
    callee = accumulator(main.ir)
    call = main.call(callee, v, x)
    rows = main.add_input("rows", TensorInfo("f32", (3, 2)))
    loop = main.loop(loop_body(main.ir), carried=x, scanned=rows, fixed=x)
    branch = main.conditional(main.add_input("flag", FLAG), callee, callee, [v, x], [v, x])
    main.add_output(total.output, "total")
    main.add_update(v, call.outputs[0])
    verify(main.ir)
    return SimpleNamespace(ir=main.ir, **locals())


def uncalled_cycle(p):
    one, other = p.ir.create_graph("one"), p.ir.create_graph("other")
    one.call(other)
    other.call(one)


def reads_the_parent(p):
    p.callee.ops[0].inputs = (p.callee.inputs[0], p.x)


BREAKS = {
    "calls a graph that is not in the program": lambda p: setattr(
        p.call, "callee", accumulator(Ir())
    ),
    "graph one calls itself": uncalled_cycle,
    "needs a label of its own": lambda p: p.main.add_output(p.x, "total"),
    "each output of the main graph needs a label": lambda p: p.ir.output_labels.append("total"),
    "two ops have one id": lambda p: setattr(p.total, "id", p.negative.id),
    "x is defined twice": lambda p: p.main.inputs.append(p.x),
    "is not in the tensor table": lambda p: p.main.tensors.discard({p.negative.output}),
    "names the wrong producer": lambda p: setattr(p.negative.output, "producer", p.total),
    "so it is an activation": lambda p: setattr(p.negative.output, "kind", TensorKind.STREAM),
    "activation without data": lambda p: setattr(p.total.output, "data", np.float32(1)),
    "x must be of the kind stream": lambda p: setattr(p.x, "kind", TensorKind.ACTIVATION),
    "in graph accumulate: x is a tensor of another graph": reads_the_parent,
    "is used before it is defined": lambda p: p.main.ops.reverse(),
    "loose is used before": lambda p: p.main.add_output(
        p.main.tensors.add_activation("loose", VECTOR)
    ),
    "disagree on whether one consumes": lambda p: p.x.consumers.remove(p.negative),
    "variable outside the main graph": lambda p: p.callee.tensors.add_variable("w", 1),
    "tensor v has no data": lambda p: setattr(p.v, "stored", None),
    r"v is f32\[3\], but its data is f32\[2\]": lambda p: setattr(p.v, "info", LONGER),
    "are not those of its site": lambda p: setattr(p.call, "arguments", (p.x, p.v)),
    "not in canonical form": lambda p: setattr(p.total, "attrs", {"axis": -1}),
    "an axis of f32": lambda p: setattr(p.total, "attrs", {"axis": (4,), "keepdims": False}),
    r"must be f32\[2\]": lambda p: setattr(p.negative.output, "info", LONGER),
    "has 3 inputs, and its site needs 2": lambda p: p.callee.add_input("more", VECTOR),
    r"output body/h of graph body is f32\[2\], not bool": lambda p: p.loop.body.outputs.reverse(),
    r"trips must be i64\[\]": lambda p: setattr(p.loop.trips, "data", np.int32(3)),
    "equal to their length": lambda p: setattr(p.loop.trips, "data", 4),
    "a condition is one bool": lambda p: setattr(p.branch.condition, "info", VECTOR),
    "x is updated, but is no variable": lambda p: p.main.add_update(p.x, p.x),
    "new value of body/h is no output": lambda p: p.loop.body.updates.update(
        {p.loop.body.inputs[2]: p.loop.body.inputs[3]}
    ),
    r"its new value is f32\[\]": lambda p: p.main.updates.update({p.v: p.total.output}),
}


@pytest.mark.parametrize("words", BREAKS)
def test_a_broken_ir_is_refused(parts, words):
    BREAKS[words](parts)
    with pytest.raises(IrError, match=words):
        verify(parts.ir)


def test_an_empty_ir_is_sound():
    assert graphc.Program(Ir()).run() == {}


def test_a_broken_ir_is_neither_run_nor_saved(parts, tmp_path):
    parts.main.ops.reverse()
    program = graphc.Program(parts.ir)
    for use in (program.session, program.run, lambda: program.save(tmp_path / "broken.gcir")):
        with pytest.raises(IrError, match="used before it is defined"):
            use()
    assert not list(tmp_path.iterdir())
