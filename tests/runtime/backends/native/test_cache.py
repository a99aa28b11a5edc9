import os
import select
import signal
import subprocess
import sys
import tempfile
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from graphc import BackendError
from graphc_runtime.backends.native.host.cache import CacheWarning, load_libraries
from graphc_runtime.backends.native.host.toolchain import find_toolchain
from graphc_runtime.files import cache_entries
from tests.runtime.backends.native.compilers import wrapping

CHILD = """
import signal, sys
from graphc_runtime.backends.native.host.cache import load_libraries
from graphc_runtime.backends.native.host.toolchain import find_toolchain
signal.signal(signal.SIGINT, signal.default_int_handler)
print(*[library.answer() for library in load_libraries(find_toolchain(), *sys.argv[1:])])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("GRAPHC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CC", wrapping(tmp_path / "cc", f"echo >> {tmp_path}/compiles"))
    monkeypatch.delenv("GRAPHC_CFLAGS", raising=False)
    return tmp_path / "cache" / "native"


@pytest.fixture
def compiles(tmp_path):
    return lambda: len((tmp_path / "compiles").read_text())


def source(answer):
    return f"/* {uuid.uuid4()} */ int answer(void) {{ return {answer}; }}"


def load(*sources):
    return load_libraries(find_toolchain(), *sources)


def answers(*sources):
    return [library.answer() for library in load(*sources)]


def start_child(*sources):
    command = [sys.executable, "-c", CHILD, *sources]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def output_of(child):
    return child.communicate(timeout=120)[0].strip()


def test_a_source_is_loaded_once(compiles):
    one, two = source(1), source(2)
    first, second, third = load(one, two, one)
    assert (first.answer(), second.answer()) == (1, 2)
    assert first is third is load(one)[0]
    assert compiles() == 2


def test_another_process_compiles_nothing(folder, compiles):
    text = source(7)
    load(text)
    assert output_of(start_child(text)) == "7"
    assert compiles() == 1
    assert [path.stat().st_mode & 0o77 for path in (folder, *folder.iterdir())] == [0, 0]


def test_flags_are_part_of_the_key(monkeypatch):
    text = source("N")
    for number in (1, 2):
        monkeypatch.setenv("GRAPHC_CFLAGS", f"-DN={number}")
        assert answers(text) == [number]


def test_sources_compile_side_by_side(tmp_path, monkeypatch):
    meet = f"""touch {tmp_path}/here.$$; tries=0
    until [ $(ls {tmp_path}/here.* | wc -l) -eq 2 ]; do
        sleep 0.05; tries=$((tries + 1)); [ $tries -lt 600 ] || exit 1
    done"""
    monkeypatch.setenv("CC", wrapping(tmp_path / "meeting", meet))
    assert answers(source(1), source(2)) == [1, 2]


def test_threads_and_processes_build_the_same_source(folder):
    text = source(5)
    children = [start_child(text) for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        libraries = [library for [library] in pool.map(load, [text] * 4)]
    assert all(library is libraries[0] for library in libraries)
    assert libraries[0].answer() == 5
    assert [output_of(child) for child in children] == ["5"] * 3
    assert {path.suffix for path in folder.iterdir()} == {".so"}


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:5000], lambda data: data.replace(b"answer", b"answex")],
    ids=["empty", "truncated", "altered"],
)
def test_a_damaged_entry_is_rebuilt(folder, compiles, damage):
    text = source(9)
    assert output_of(start_child(text)) == "9"
    [entry] = folder.iterdir()
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged)
    assert answers(text) == [9]
    assert compiles() == 2
    [entry] = folder.iterdir()
    assert entry.read_bytes() != damaged


@pytest.mark.parametrize("bound", ["MOST_BYTES", "MOST_ENTRIES"])
def test_the_least_recently_used_goes_first(folder, monkeypatch, bound):
    used, entries = source(1), []
    for age, text in enumerate([used, source(2)]):
        output_of(start_child(text))
        [entry] = set(folder.iterdir()) - set(entries)
        os.utime(entry, (age, age))
        entries.append(entry)
    most = entry.stat().st_size * 2.5 if bound == "MOST_BYTES" else 2
    monkeypatch.setattr(cache_entries, bound, most)
    assert answers(used, source(3)) == [1, 3]
    assert [entry.exists() for entry in entries] == [True, False]
    assert len(list(folder.iterdir())) == 2


def test_an_abandoned_build_is_swept_and_a_running_one_is_not(folder):
    load(source(1))
    for name in ("building-old", "building-new"):
        (folder / name).mkdir()
        (folder / name / "program0.c").touch()
    os.utime(folder / "building-old", (0, 0))
    load(source(2))
    assert [path.name for path in folder.glob("building-*")] == ["building-new"]


@pytest.mark.parametrize("fault", ["not a folder", "shared", "noexec"])
def test_without_a_usable_folder_it_warns_once(folder, tmp_path, monkeypatch, fault):
    if fault == "not a folder":
        folder.parent.touch()
    elif fault == "shared":
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    else:
        monkeypatch.setattr(os, "ST_NOEXEC", 8, raising=False)
        monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(f_flag=8))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert answers(source(1), source(2)) + answers(source(3)) == [1, 2, 3]
    assert [warning.category for warning in caught] == [CacheWarning]
    assert "GRAPHC_CACHE_DIR" in str(caught[0].message)
    assert list(tmp_path.rglob("*.so")) == list((tmp_path / "tmp").iterdir()) == []


def test_without_any_folder(folder, tmp_path):
    folder.parent.touch()
    (tmp_path / "tmp").rmdir()
    with pytest.raises(BackendError, match="G1504"):
        load(source(1))


@pytest.mark.parametrize(
    ("text", "words"),
    [("not C", "G1503"), ("int absent(void); int f(void) { return absent(); }", "absent")],
)
def test_a_failure_leaves_nothing(folder, tmp_path, text, words):
    with pytest.raises(BackendError, match=words):
        load(text)
    assert list(folder.iterdir()) == list((tmp_path / "tmp").iterdir()) == []


def test_an_interrupt_leaves_no_process_and_no_file(folder, tmp_path, monkeypatch):
    # The pipe ends only when the compiler and its own child, which both hold it, are gone.
    os.mkfifo(tmp_path / "alive")
    stall = f'exec 3> {tmp_path}/alive; touch "$3" "$TMPDIR/part"; sleep 100 & sleep 1; echo >&3'
    monkeypatch.setenv("CC", wrapping(tmp_path / "stalling", f"{stall}; wait"))
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)

    def next_byte():
        assert select.select([alive], [], [], 60)[0]
        return os.read(alive, 1)

    child = start_child(source(1))
    assert next_byte() == b"\n"
    child.send_signal(signal.SIGINT)
    assert output_of(child).endswith("KeyboardInterrupt")
    assert next_byte() == b""
    os.close(alive)
    assert list(folder.iterdir()) == list((tmp_path / "tmp").iterdir()) == []
