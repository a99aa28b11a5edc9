"""Running a compiler so that nothing of it outlives an interrupt."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from graphc_runtime.cores import allowed_cores

# Waiting in short naps lets in the exception that a timeout raises from another thread.
_SECONDS_BETWEEN_LOOKS = 0.001


class Outcome(NamedTuple):
    status: int
    output: str

    @property
    def ending(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        return f"was ended by signal {-self.status}"


def run_command(command: Sequence[str]) -> Outcome:
    """For a quick command that writes no file. Raises `OSError` if it cannot start."""
    with ExitStack() as stack:
        process = _start(stack, command, subprocess.PIPE, {})
        output, _ = process.communicate()
        return Outcome(process.returncode, output.decode(errors="replace"))


def run_commands(commands: Sequence[Sequence[str]], scratch: Path) -> list[Outcome]:
    """Runs them side by side, with their temporary files in `scratch`. Raises `OSError`."""
    logs = [scratch / f"{number}.log" for number in range(len(commands))]
    most_at_once = max(2, len(allowed_cores()))
    processes: list[subprocess.Popen[bytes]] = []

    def wait_until_running(most: int) -> None:
        while sum(process.poll() is None for process in processes) > most:
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    with ExitStack() as stack:
        for command, log in zip(commands, logs, strict=True):
            wait_until_running(most_at_once - 1)
            file = stack.enter_context(log.open("wb"))
            processes.append(_start(stack, command, file.fileno(), {"TMPDIR": str(scratch)}))
        wait_until_running(0)
    return [
        Outcome(process.returncode, log.read_bytes().decode(errors="replace"))
        for process, log in zip(processes, logs, strict=True)
    ]


def _start(
    stack: ExitStack, command: Sequence[str], output: int, variables: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """An interrupt inside `Popen` would lose the child, so a thread that gets none starts it."""
    started: Future[subprocess.Popen[bytes]] = Future()

    def start() -> None:
        if not started.set_running_or_notify_cancel():
            return
        try:
            # A compiler is a driver with children. In a group of their own, one signal ends all.
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **variables},
                process_group=0,
            )
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(process)

    stack.callback(_end, started)
    threading.Thread(target=start).start()
    return started.result()


def _end(started: Future[subprocess.Popen[bytes]]) -> None:
    if started.cancel() or started.exception():
        return
    process = started.result()
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if process.stdout:
        process.stdout.close()
