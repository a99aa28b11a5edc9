"""Generated code stays readable. Each spec under `snapshots/` has its source beside it."""

from pathlib import Path

import pytest

import graphc
from graphc_runtime.backends.numpy.program import SimulatedProgram

SNAPSHOTS = Path(__file__).parent / "snapshots"
SPECS = sorted(SNAPSHOTS.glob("*.yaml"))


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_source(path, snapshot):
    snapshot(path.with_suffix(".txt"), SimulatedProgram(graphc.load(path).ir).source)


def test_no_snapshot_is_orphaned():
    assert [path.with_suffix(".yaml") for path in sorted(SNAPSHOTS.glob("*.txt"))] == SPECS
