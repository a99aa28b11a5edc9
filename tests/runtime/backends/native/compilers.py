"""Shell scripts that stand in for a C compiler, or wrap the real one."""

import platform
import shutil

import pytest

REAL = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
GCC_12 = {"__GNUC__": 12, "__GNUC_MINOR__": 3, "__GNUC_PATCHLEVEL__": 1}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86-64")


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def defining(path, macros, first=""):
    """A compiler that only prints its macros."""
    lines = [f"echo '#define {name} {value}'" for name, value in macros.items()]
    return script(path, "\n".join([first, *lines]))


def wrapping(path, before_compiling):
    """The real compiler, with commands that run before each compile but not before a probe."""
    real = f'exec {REAL} "$@"'
    return script(path, f'case " $* " in *" -E "*) {real};; esac\n{before_compiling}\n{real}')
