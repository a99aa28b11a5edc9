import pytest

from tests.runtime.backends.ipu.conftest import sdk_python  # noqa: F401
from tests.runtime.backends.ipu.machine import COMPILE_FAILS, Machine

# The pages whose examples need an SDK, with what has to go wrong in its stand-in.
ON_THE_STAND_IN = {
    "G1206": lambda machine: None,
    "G1402": lambda machine: machine.set(STANDIN_IPUS=16),
    "G1403": lambda machine: None,
    "G1404": lambda machine: machine.set(STANDIN_OUT_OF_MEMORY=1),
    "G1405": lambda machine: machine.alter(COMPILE_FAILS),
    "G1406": lambda machine: machine.set(STANDIN_DIE_IN="run"),
    "G1407": lambda machine: None,
    "G1408": lambda machine: None,
    "G1409": lambda machine: None,
    "G1410": lambda machine: machine.set(STANDIN_DIE_IN="weightsToHost"),
}


@pytest.fixture(autouse=True)
def stand_in_sdk(request, monkeypatch, tmp_path_factory):
    follows_a_page = "snapshot" in request.fixturenames and "code" in request.fixturenames
    if follows_a_page and (arrange := ON_THE_STAND_IN.get(request.getfixturevalue("code"))):
        python = request.getfixturevalue("sdk_python")
        arrange(Machine(python, tmp_path_factory.mktemp("machine"), monkeypatch))
