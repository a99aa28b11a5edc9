"""Pinning some sizes of an IR, against the compiler's pinning of all of them."""

import numpy as np
import pytest

import graphc
from graphc.ir import verify
from graphc_runtime.transforms.pin import pin_sizes
from tests.runtime.sized_programs import assert_same, outcome, random_case


@pytest.mark.parametrize("seed", range(8))
def test_sizes_can_be_pinned_one_at_a_time(seed):
    case = random_case(seed)
    program, sizes = graphc.compile(case.spec, optimize=seed % 2 > 0), case.sizes[seed % 2]
    feeds, ir = case.feeds(sizes), program.ir
    wanted = outcome(graphc.compile(case.spec, sizes).session("interpreter"), feeds)
    for name, value in sizes.items():
        verify(ir := pin_sizes(ir, {name: value}))
        assert name not in ir.sizes
        assert_same(outcome(graphc.Program(ir).session("interpreter"), feeds), wanted, name)


def test_a_branch_goes_if_its_guard_comes_to_contradict_an_outer_one():
    program = graphc.loads("""
graphc: 1
sizes: [m, n]
inputs: {x: "f32[m, n]"}
outputs:
  y: (sum(ones([n - 5])) if m < n else 7.0) if m > 3 else sum(x)
""")
    pinned = graphc.Program(pin_sizes(program.ir, {"n": 2}))
    assert [pinned.run({"x": np.ones((m, 2))})["y"] for m in (1, 4)] == [2, 7]
