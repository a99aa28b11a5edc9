"""Runs whole processes, to measure them."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

GRAPHC = str(Path(sys.executable).with_name("graphc"))


def graphc_check(path: Path) -> list[str]:
    return [GRAPHC, "check", str(path)]


def cache_bytecode_in(folder: str) -> None:
    """So that every process but the first runs from bytecode, as installed packages do."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = folder


def run(command: Sequence[str], status: int = 0) -> int:
    """Gives the peak memory of the process, in bytes."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, outcome, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(outcome)
    if process.returncode != status:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
