import pytest

from graphc.compilation import BuildRequest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("GRAPHC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """The params of each build that the compiler has made."""
    made, compile = [], BuildRequest.compile
    monkeypatch.setattr(BuildRequest, "compile", lambda x: made.append(x.params) or compile(x))
    return made
