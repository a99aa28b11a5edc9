"""Attention in one pass, and products that read narrow weights."""

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.generator import generate, prepared
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.strips import in_strips
from tests.runtime.backends.native.products import GROUPS

MACHINE = Machine(32, 16, 2)


@pytest.mark.parametrize("is_pinned", [True, False], ids=["pinned", "open"])
@pytest.mark.parametrize("name", GROUPS)
@pytest.mark.sampled(2)
def test_group(name, is_pinned):
    GROUPS[name].check(is_pinned=is_pinned)


def test_the_unfilled_part_of_a_cache_is_not_read():
    text = "softmax(where(arange(4096) < filled, k @ q, -inf)) @ v"
    inputs = {"q": "f32[8]", "k": "f32[4096, 8]", "v": "f32[4096, 8]", "filled": "i64"}
    program = graphc.compile({"graphc": 1, "inputs": inputs, "outputs": {"y": text}})
    values = np.full((4096, 8), np.nan, np.float32)
    values[:2] = [[1], [3]]
    feeds = {"q": np.zeros(8), "k": values, "v": values, "filled": 2}
    assert program.run(feeds, backend="native")["y"].tolist() == [2] * 8


def test_attention_needs_no_memory_for_its_scores():
    inputs = dict.fromkeys("qkv", "f32[4, 512, 16]")
    outputs = {"y": "softmax(q @ matrix_transpose(k)) @ v"}
    program = graphc.compile({"graphc": 1, "inputs": inputs, "outputs": outputs})
    assert generate(program.ir, MACHINE).arena_bytes < 512 * 512


@pytest.mark.parametrize("name", ["narrow weights", "quantised weights"])
def test_no_weight_is_held_as_floats(name):
    constants = generate(GROUPS[name].program().ir, MACHINE).unit.constants
    assert {x.dtype.itemsize for x in constants if x.array.size > 1000} <= {1, 2}
    assert any(x.array.size > 1000 for x in constants)


def test_a_table_of_bytes_is_scaled_once():
    spec = {"inputs": {"at": "i64[2]"}, "constants": {"table": np.ones((200, 100), np.uint8)}}
    program = graphc.compile({"graphc": 1, **spec, "outputs": {"y": "(cast(table, f32) / 9)[at]"}})
    assert [op.definition.name for op in prepared(program.ir).main.ops] == ["gather"]


def test_sessions_share_packed_weights():
    weights = np.ones((40, 40), np.float32)
    strips = in_strips(weights.T)
    assert in_strips(weights.T) is strips
    assert in_strips(weights) is not strips
