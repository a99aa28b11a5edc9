import shlex
from pathlib import Path

import pytest

STANDIN = Path(__file__).parent / "standin"
ENVIRONMENT = Path(__file__).parents[4] / ".venv-sdk"


@pytest.fixture(scope="session")
def sdk_python(tmp_path_factory):
    """An executable that starts Python 3.8 with numpy 1.22, where `popart` is the stand-in."""
    if not (ENVIRONMENT / ".ready").exists():
        pytest.skip("there is no Python 3.8 environment; `make sdk-python` creates it")
    launcher = tmp_path_factory.mktemp("sdk") / "python"
    launcher.write_text(
        "#!/bin/sh\n"
        f"export PYTHONPATH={shlex.quote(str(STANDIN))}\n"
        f'exec {shlex.quote(str(ENVIRONMENT / "bin" / "python"))} "$@"\n',
        encoding="utf-8",
    )
    launcher.chmod(0o755)
    return launcher
