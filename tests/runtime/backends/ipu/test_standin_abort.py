"""`ai.graphcore.Abort` has no result, and is kept all the same."""

import numpy as np
import pytest

from tests.runtime.backends.ipu.standin import popart
from tests.runtime.backends.ipu.standin_models import load, model, prepare, step

X = np.float32([1, 2])
IN_A_BRANCH = """unread = If(c) <
    then_branch = yes () => (float[2] t) { t = Neg(x) = ai.graphcore.Abort() },
    else_branch = no () => (float[2] e) { e = Neg(x) }>"""


@pytest.mark.parametrize("nodes", ["= ai.graphcore.Abort(c)", IN_A_BRANCH])
def test_an_abort_that_no_anchor_needs_stops_the_run(nodes):
    session = prepare(model("float[2] x, bool c", f"y = Neg(x) {nodes}"))
    assert step(session, x=X, c=False)["y"].tolist() == [-1, -2]
    with pytest.raises(popart.poplar_runtime_error, match="Abort Program"):
        step(session, x=X, c=True)


def test_one_replica_stops_them_all():
    proto = model("float[2] x, bool c", "y = Neg(x) = ai.graphcore.Abort(c)")
    with popart.DeviceManager().acquireAvailableDevice(2) as device:
        session = prepare(proto, device=device, enableReplicatedGraphs=True, replicatedGraphCount=2)
        with pytest.raises(popart.poplar_runtime_error, match="Abort Program"):
            step(session, x=[X, X], c=[False, True])


def test_the_condition_is_one_element():
    with pytest.raises(popart.popart_exception, match="only test a scalar"):
        load(model("float[2] x", "y = Neg(x) = ai.graphcore.Abort(x)"))
