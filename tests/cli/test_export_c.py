"""`graphc export --target c`."""

import re
from pathlib import Path

import pytest

from tests.cli.harness import COUNTER, failure, graphc

SIZED = "{graphc: 1, sizes: {n: {max: 500}}, inputs: {x: 'f32[n]'}, outputs: {y: 'sort(x)[0]'}}"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my-counter.yaml").write_text(COUNTER)


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


def test_it_prints_the_memory_that_the_header_has():
    printed = graphc("export", "my-counter.yaml", "--target", "c", "--vectors", "none").stdout
    assert names_in("build/my_counter") == {
        "my_counter.h",
        "my_counter.c",
        "Makefile",
        "CMakeLists.txt",
    }
    [nbytes] = re.findall(r"_MEMORY (\d+)", Path("build/my_counter/my_counter.h").read_text())
    assert re.search(rf"\nweights: \d+ bytes\nmemory: {nbytes} bytes\n$", printed)


def test_the_memory_is_for_the_largest_sizes():
    Path("s.yaml").write_text(SIZED)
    assert graphc("export", "s.yaml", "--target", "c").stdout.endswith(" with n = 500\n")


def test_a_compiled_file_is_exported_but_has_no_tests():
    graphc("build", "my-counter.yaml", "-o", "c.gcir")
    command = "export", "c.gcir", "--target", "c", "-o", "out", "--name", "it", "--weights", "file"
    assert "no tests" in failure(1, *command, "--with-tests")
    assert graphc(*command).status == 0
    assert names_in("out") >= {"it.c", "it.h", "it.weights"}


@pytest.mark.parametrize(
    ("status", "options", "words"),
    [
        (2, "--with-tests", "--with-tests needs --target c"),
        (1, "--target c --name a-b", "a letter and then letters"),
        (1, "--target c --threads 0", "a number from 1 to"),
        (1, "--target c -o my-counter.yaml", "cannot write"),
    ],
)
def test_a_wrong_option_writes_nothing(status, options, words):
    assert words in failure(status, "export", "my-counter.yaml", *options.split())
    assert names_in(".") == {"my-counter.yaml"}
