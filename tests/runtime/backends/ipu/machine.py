"""A machine whose SDK is the stand-in, for tests of the back ends. None of them runs on Poplar."""

import json
import os
import shlex
import time
from collections import Counter
from pathlib import Path

from tests.cli.harness import PATIENCE_SECONDS

COUNTER = """\
graphc: 1
inputs:
  x: {type: "f32[2]", default: [1, 2]}
  divisor: {type: i64, default: 1}
variables:
  total: zeros([2])
  runs: 0
updates:
  total: total + x
  runs: runs + 1
outputs:
  before: total
  count: (runs + 1) // divisor
"""

_PRELUDE = """\
import os, runpy, sys
import popart

def failing(message):
    def fail(*arguments, **options):
        raise popart.popart_exception(message)
    return fail

{code}
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""
COMPILE_FAILS = "popart.InferenceSession.prepareDevice = failing('Could not lower an op')"


class Machine:
    def __init__(self, sdk_python, folder, monkeypatch):
        self.python, self.folder, self._monkeypatch = str(sdk_python), folder, monkeypatch
        self.cache, self._log = folder / "cache", folder / "events.jsonl"
        self.set(GRAPHC_IPU_PYTHON=sdk_python, GRAPHC_CACHE_DIR=self.cache, STANDIN_LOG=self._log)

    def set(self, **variables):
        """For the runners that start from now on. None unsets."""
        for name, value in variables.items():
            if value is None:
                self._monkeypatch.delenv(name, raising=False)
            else:
                self._monkeypatch.setenv(name, str(value))

    def launcher(self, name, line):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
        return path

    def alter(self, code):
        """Has each runner run this code first, with `popart` imported."""
        script = self.folder / "altered.py"
        script.write_text(_PRELUDE.format(code=code))
        # One launcher for all tests, since graphc tries out each Python that is new to it.
        line = f'exec {shlex.quote(self.python)} "$ALTERATION" "$@"'
        self.set(GRAPHC_IPU_PYTHON=self.launcher(f"{self.python}-altered", line), ALTERATION=script)

    def entries(self):
        lines = self._log.read_text().split("\n")[:-1] if self._log.exists() else []
        return list(map(json.loads, lines))

    def events(self):
        return [entry["event"] for entry in self.entries() if entry["event"] != "transfer"]

    def transfers(self, way):
        """How often each tensor has gone `to_device`, or `to_host`."""
        counts = Counter()
        for entry in self.entries():
            if entry.get("way") == way:
                counts[entry["name"]] += entry["times"]
        return counts

    def compiled(self):
        return next(entry for entry in reversed(self.entries()) if entry["event"] == "compile")


def children(pid=None):
    """Their ids, zombies included."""
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        if (status := _status(folder.name)) and int(status[1]) == (pid or os.getpid()):
            found.add(int(folder.name))
    return found


def is_running(pid):
    return bool(status := _status(pid)) and status[0] != "Z"


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def held():
    """What this process could leak."""
    return children(), len(list(Path("/proc/self/fd").iterdir()))


def wait_until(condition):
    limit = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.02)
