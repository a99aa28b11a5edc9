"""Every case passes its own tests as exported C.

Each is tried with gcc and with clang, once of them under the sanitizers, and some on another
machine. With `--all-targets`, each is tried on all.
"""

import pytest

import graphc
from tests.corpus import VALID, case_name
from tests.standalone.targets import ELSEWHERE, TARGETS

CASES = [path for path in VALID if path.parent.name != "replicas"]
WIDTHS = ("none", "sse2", "avx2", "avx512")


def targets_for(number):
    first, second = ("gcc", "clang") if number % 2 else ("clang", "gcc")
    names = [f"{first}-{WIDTHS[number // 2 % 4]}", f"{second}-{WIDTHS[number // 3 % 4]}-sanitized"]
    return names + [[*ELSEWHERE][number // 3 % len(ELSEWHERE)]] * (number % 3 == 0)


def pytest_generate_tests(metafunc):
    wants_all = metafunc.config.getoption("--all-targets")
    pairs = [
        pytest.param(path, TARGETS[name], id=f"{case_name(path)}-{name}")
        for number, path in enumerate(CASES)
        for name in (TARGETS if wants_all else targets_for(number))
    ]
    metafunc.parametrize(("path", "target"), pairs)


@pytest.mark.sampled(3)
def test_case(path, target, tmp_path):
    graphc.load(path).to_c(tmp_path, with_tests=True, vectors=target.vectors)
    assert target.output(tmp_path).endswith(" 0 failed\n")
