import gc
import signal
import zlib
from functools import partial

import pytest

from graphc_runtime.backends.registry import BACKENDS, backend_named

# Python's own setting would spend a seventh of the time on looking for cycles.
gc.set_threshold(100_000)
# A shell starts a background job with Ctrl-C ignored, and tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        mark = item.get_closest_marker("sampled")
        return bool(mark and zlib.crc32(item.name.encode()) % mark.args[0])

    if not config.getoption("--all-targets"):
        config.hook.pytest_deselected(items=[*filter(is_left_out, items)])
        items[:] = [item for item in items if not is_left_out(item)]


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GRAPHC_VERIFY_PASSES", "1")
        yield


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="rewrite the snapshot files")
    parser.addoption(
        "--all-targets",
        action="store_true",
        help="try every case on each target, and all of each sweep",
    )
    parser.addoption(
        "--provider", action="append", help="where the back end `onnxruntime` runs by default"
    )


@pytest.fixture(autouse=True, scope="session")
def default_providers(request):
    with pytest.MonkeyPatch.context() as patch:
        if providers := request.config.getoption("--provider"):
            backend, home = backend_named("onnxruntime"), BACKENDS["onnxruntime"]
            prepare = partial(backend.prepare, providers=providers)
            patch.setattr(home.replace(":", "."), backend._replace(prepare=prepare))
        yield


@pytest.fixture
def snapshot(request):
    """Compares text with a file. A missing file fails, unless snapshots are being updated."""

    def check(path, text):
        if request.config.getoption("--update-snapshots"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return check
