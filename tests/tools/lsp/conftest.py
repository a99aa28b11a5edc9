import os

import pytest

from tests.tools.lsp.editor import Editor
from tests.tools.lsp.specs import LIBRARY


@pytest.fixture(scope="session")
def hub_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("hub")


@pytest.fixture(scope="session")
def running_editor(hub_cache):
    editor = Editor(env=os.environ | {"HF_HUB_CACHE": str(hub_cache), "HF_HUB_OFFLINE": "1"})
    yield editor
    editor.quit()


@pytest.fixture
def editor(running_editor):
    """The server logs only its own failures, so no test may leave a line in the log."""
    running_editor.logged.clear()
    yield running_editor
    running_editor.close_all()
    assert running_editor.logged == []


@pytest.fixture
def spec(tmp_path):
    return tmp_path / "spec.yaml"


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "lib.yaml"
    path.write_text(LIBRARY)
    return path
