"""Straight-line code gives the interpreter's results."""

import pytest

from tests.runtime.backends.native.small_programs import check_small_program


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled(2)
def test_in_a_loop(seed):
    check_small_program(seed, "native", in_loop=True)
