import shlex
from pathlib import Path

import pytest

from tests.needs import need
from tests.runtime.backends.ipu.machine import Machine

STANDIN = Path(__file__).parent / "standin"


@pytest.fixture(scope="session")
def sdk_python(tmp_path_factory):
    """An executable that starts Python 3.8 with numpy 1.22, where `popart` is the stand-in."""
    launcher = tmp_path_factory.mktemp("sdk") / "python"
    launcher.write_text(
        "#!/bin/sh\n"
        f"export PYTHONPATH={shlex.quote(str(STANDIN))}\n"
        f'exec {shlex.quote(need("python3.8"))} "$@"\n',
        encoding="utf-8",
    )
    launcher.chmod(0o755)
    return launcher


@pytest.fixture
def machine(sdk_python, tmp_path, monkeypatch):
    return Machine(sdk_python, tmp_path, monkeypatch)
