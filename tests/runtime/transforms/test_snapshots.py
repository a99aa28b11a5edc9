"""Each pass has a spec of its name under `specs/`, beside the IR that the pass makes of it."""

from pathlib import Path

import pytest

import graphc
from graphc_runtime.transforms.pipeline import PIPELINE
from tests.runtime.transforms.support import after, evaluate

SPECS = Path(__file__).parent / "specs"
PASSES = {run.__name__: run for run in PIPELINE}
# For x = [1, 2] and n = 3.
EXPECTED = {
    "remove_dead_code": [1 * 8, 2 * 8],
    "fold_constants": [1 * 5, 2 * 5],
    "hoist_invariants": [1 + 3 * (1 + 2), 2 + 3 * (4 + 2)],
    "merge_common_subexpressions": [3 * 3 + 3, 5 * 5 + 6],
}


@pytest.mark.parametrize("name", PASSES)
def test_pass_changes_the_ir_and_keeps_the_results(name, snapshot):
    source = graphc.load(SPECS / f"{name}.yaml", optimize=False).ir
    result = after(PASSES[name], source)
    assert str(result) != str(source)
    snapshot(SPECS / f"{name}.txt", str(result))
    for ir in (source, result):
        assert evaluate(ir, x=[1, 2], n=3) == {"y": EXPECTED[name]}


def test_no_file_is_orphaned():
    assert {path.stem for path in SPECS.iterdir()} == set(PASSES)
