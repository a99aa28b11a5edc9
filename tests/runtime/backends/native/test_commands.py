"""Nothing of a compiler outlives an interrupt."""

import signal
import subprocess

import pytest

from graphc_runtime.backends.native.host.commands import run_commands


def test_an_interrupt_while_a_command_starts_ends_it(tmp_path, monkeypatch):
    started = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)
            signal.raise_signal(signal.SIGUSR1)

    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_commands([["sleep", "5"]], tmp_path)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert [process.returncode for process in started] == [-signal.SIGKILL]
