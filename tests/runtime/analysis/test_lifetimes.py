"""Lifetimes on one small graph, worked out on paper."""

import pytest

from graphc_runtime.analysis.lifetimes import Lifetimes
from graphc_schema.ir.module import Ir
from graphc_schema.types import DType, TensorInfo


@pytest.fixture
def tensors():
    main = Ir().main
    x = main.add_input("x", TensorInfo(DType.F32, (2, 2)))
    square = main.add_op("multiply", [x, x]).output
    view = main.add_op("reshape", [square], shape=(4,)).output
    unread = main.add_op("exp", [x]).output
    result = main.add_op("exp", [view]).output
    return x, square, view, unread, result


def test_a_tensor_dies_once_at_its_last_reader_in_the_order_given(tensors):
    x, square, view, unread, result = tensors
    as_written = Lifetimes(x.graph.ops, [result])
    assert list(as_written.dying.values()) == [[], [square], [x], [view]]
    order = [tensor.producer for tensor in (unread, square, view, result)]
    assert list(Lifetimes(order, [view]).dying.values()) == [[], [x], [square], []]


@pytest.mark.parametrize(
    ("has_views", "held"), [(False, [11, 11, 101, 1000]), (True, [11, 11, 111, 1010])]
)
def test_a_view_keeps_the_memory_of_its_base(tensors, has_views, held):
    x, square, _, unread, result = tensors
    lifetimes = Lifetimes(x.graph.ops, [result], lambda op: has_views and op.is_view)
    sizes = {x: 1, square: 10, unread: 100, result: 1000}
    assert list(lifetimes.bytes_held(sizes).values()) == held
