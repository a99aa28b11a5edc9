"""Writes an export, and replaces no file that graphc did not write."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from graphc_runtime.backends.native.standalone.program import Contents, StandaloneProgram
from graphc_runtime.backends.native.standalone.projects import cmake_file, first_line, makefile
from graphc_runtime.backends.native.standalone.spelling import MARK
from graphc_runtime.backends.native.standalone.tests import Test, tests_source
from graphc_schema.atomic import check_writable, failures_to_write, write_atomically
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write

_BYTES_OF_A_FIRST_LINE = 300


def write_folder(
    folder: Path, program: StandaloneProgram, tests: Sequence[tuple[StandaloneProgram, Test]]
) -> list[Path]:
    name = program.name
    files: dict[str, Contents] = {}
    tested = list(dict.fromkeys(own for own, _ in tests))
    for each in dict.fromkeys([program, *tested]):
        files |= each.files()
    if tests:
        files[f"{name}_test.c"] = [tests_source(tests).encode()]
    for usual, other, write in (
        ("Makefile", "mk", makefile),
        ("CMakeLists.txt", "cmake", cmake_file),
    ):
        # The folder may be a project's own, or have another export.
        is_free = _is_absent_or_has(folder / usual, first_line(name))
        text = write(name, [each.name for each in tested], program.threads > 1)
        files[usual if is_free else f"{name}.{other}"] = [text.encode()]
    _write_all({folder / file: contents for file, contents in files.items()})
    return [folder / file for file in files]


def _is_absent_or_has(path: Path, words: str) -> bool:
    check_writable(path)
    if not path.is_file():
        return not path.exists()
    with failures_to_write(path, OSError), path.open("rb") as stream:
        return words.encode() in stream.readline(_BYTES_OF_A_FIRST_LINE)


def _write_all(files: dict[Path, Contents]) -> None:
    """None takes its place before all are written."""
    for path in files:
        if not _is_absent_or_has(path, MARK):
            fault = cannot_write(path, "it would replace a file that graphc did not write")
            raise InputError(fault.helping("choose another folder, or another name").diagnostics)
    with ExitStack() as drafts:
        for path, contents in files.items():
            drafts.enter_context(write_atomically(path)).writelines(contents)
