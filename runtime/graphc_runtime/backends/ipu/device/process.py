"""The runner as its parent sees it: starting it, asking it, and leaving nothing of it behind."""

from __future__ import annotations

import math
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from graphc_runtime.backends.ipu.device import runner
from graphc_schema.diagnostics.specs.files import system_reason
from graphc_schema.types import Array

# A timeout reaches a thread only between Python's own steps, so no wait may be long.
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_GREET = 120
_SECONDS_TO_DETACH = 10
_LONGEST_LOG = 1 << 20
_TAIL_BYTES, _TAIL_LINES = 4096, 10


class Refused(Exception):
    """The runner answered with an error, and has ended."""

    def __init__(self, answer: dict[str, Any]) -> None:
        super().__init__(answer)
        self.answer = answer


class Died(Exception):
    """`how` reads as "was killed by SIGABRT". `tail` is the end of its standard error."""

    def __init__(self, how: str, tail: Sequence[str] = ()) -> None:
        super().__init__(how)
        self.how, self.tail = how, tail


class Runner:
    """Making one, or asking it, raises `Refused` or `Died`. Any exception ends the process."""

    def __init__(self, python: str) -> None:
        if os.name != "posix":
            raise Died("cannot have it: the SDK is made for Linux")
        self._held = held = ExitStack()
        try:
            self._start(python)
        except OSError as error:
            held.close()
            raise Died(f"cannot be started: {system_reason(error)}") from None
        self._end = weakref.finalize(self, _end, self._process, self._socket, held, os.getpid())
        self.versions, _ = self._exchange(None, (), _SECONDS_TO_GREET)

    def _start(self, python: str) -> None:
        # A file, unlike a pipe, takes any amount of logging without a reader.
        self._log = self._held.enter_context(tempfile.TemporaryFile("a+b", buffering=0))  # noqa: SIM115
        self._socket, their_end = socket.socketpair()
        self._held.enter_context(self._socket).settimeout(_SECONDS_BETWEEN_LOOKS)
        with ExitStack() as theirs:
            theirs.enter_context(their_end)
            lifeline, our_lifeline = os.pipe()
            theirs.callback(os.close, lifeline)
            self._held.callback(os.close, our_lifeline)
            descriptors = their_end.fileno(), lifeline
            self._process = subprocess.Popen(
                [python, runner.__file__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=descriptors,
                env=_environment(python),
                # Ctrl-C is for the parent to act on: an idle session outlives it.
                start_new_session=True,
            )

    def ask(
        self, request: dict[str, Any], blocks: Sequence[memoryview] = ()
    ) -> tuple[dict[str, Any], list[bytearray]]:
        if os.fstat(self._log.fileno()).st_size > _LONGEST_LOG:
            self._log.truncate(0)
        return self._exchange(request, blocks, math.inf)

    def call(self, action: str, arrays: Mapping[str, Array]) -> list[Array]:
        header, blocks = runner.packed(list(arrays.values()))
        request = {"do": action, "ids": list(arrays), **header}
        return runner.unpacked(np, *self.ask(request, blocks))

    def read(self, ids: Sequence[str]) -> list[Array]:
        return runner.unpacked(np, *self.ask({"do": "read", "ids": ids}))

    def _exchange(
        self, request: dict[str, Any] | None, blocks: Sequence[memoryview], patience: float
    ) -> tuple[dict[str, Any], list[bytearray]]:
        limit = time.monotonic() + patience
        channel = runner.Channel(
            self._socket, lambda: self._process.poll() is not None or time.monotonic() > limit
        )
        try:
            try:
                if request:
                    channel.send(request, blocks)
                answer, results = channel.receive()
            except (EOFError, OSError, ValueError):
                raise Died(self._fate(), self._tail()) from None
        except BaseException:
            # It may be in the middle of a run or a message, so it cannot be asked again.
            self.kill()
            self.close()
            raise
        if "error" in answer:
            self.close()
            raise Refused(answer)
        return answer, results

    def _fate(self) -> str:
        try:
            status = self._process.wait(_SECONDS_TO_DETACH)
        except subprocess.TimeoutExpired:
            return "stopped answering"
        if status >= 0:
            return f"ended with the status {status}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"

    def _tail(self) -> list[str]:
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), _TAIL_BYTES, max(0, size - _TAIL_BYTES))
        lines = text.decode(errors="replace").splitlines()
        return [line.rstrip() for line in lines if line.strip()][-_TAIL_LINES:]

    def kill(self) -> None:
        """Safe from another thread than the one that is asking."""
        _kill(self._process)

    def close(self) -> None:
        """Lets it detach, and waits until it has ended."""
        self._end()


def _end(process: subprocess.Popen[bytes], end: socket.socket, held: ExitStack, owner: int) -> None:
    with held:
        # A forked copy of the parent has the descriptors, but the runner is not its to end.
        if os.getpid() != owner:
            return
        try:
            with suppress(OSError, subprocess.TimeoutExpired):
                end.shutdown(socket.SHUT_RDWR)
                process.wait(_SECONDS_TO_DETACH)
        finally:
            _kill(process)
            process.wait()


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The whole group, since the Python that was named may be a script that starts the real one."""
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _environment(python: str) -> dict[str, str]:
    """The user's, which the SDK's `enable` script has set up. Our own packages are built for this
    Python, and would hide those of another."""
    environment = dict(os.environ)
    if python != sys.executable and environment.get("PYTHONPATH"):
        ours = {os.path.realpath(sysconfig.get_path(name)) for name in ("purelib", "platlib")}
        folders = environment["PYTHONPATH"].split(os.pathsep)
        kept = [folder for folder in folders if os.path.realpath(folder) not in ours]
        environment["PYTHONPATH"] = os.pathsep.join(kept)
    return environment
