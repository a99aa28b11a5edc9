"""The kernels of attention, narrow weights and convolution, on other targets than this machine."""

import itertools

import pytest

import graphc
from tests.runtime.backends.native.products import GROUPS
from tests.standalone.targets import TARGETS

pytestmark = pytest.mark.slow

USUAL = {
    "masks": "gcc-none-sanitized",
    "halves": "aarch64",
    "narrow weights": "gcc-sse2-sanitized",
    "quantised weights": "clang-avx2-sanitized",
    "bytes": "gcc-avx2-sanitized",
    "convolutions": "gcc-none-sanitized",
}


def pytest_generate_tests(metafunc):
    wants_all = metafunc.config.getoption("--all-targets")
    pairs = itertools.product(GROUPS, TARGETS) if wants_all else USUAL.items()
    metafunc.parametrize(("name", "target"), [*pairs])


def test_group(name, target, tmp_path):
    group, tests = GROUPS[name], []
    program = group.program()
    for sizes in group.sizes[:2]:
        feeds = group.feeds(program, sizes)
        tests.append({"inputs": feeds, "expect": program.run(feeds, backend="interpreter")})
        tests[-1] |= {"rtol": group.tolerance * 5, "atol": group.tolerance * 500}
    spec = group.as_spec | {"tests": tests}
    graphc.compile(spec).to_c(tmp_path, with_tests=True, vectors=TARGETS[target].vectors)
    assert TARGETS[target].output(tmp_path).endswith("2 passed, 0 failed\n")
