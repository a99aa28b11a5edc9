"""Failures that a test switches on, and the record of what happened.

STANDIN_IPUS=N                      how many IPUs are free (16)
STANDIN_OUT_OF_MEMORY=1             prepareDevice raises
STANDIN_DIE_IN=prepareDevice|run[:N]  the process aborts in the Nth such call (the first)
STANDIN_HANG_IN=prepareDevice|run[:N] the Nth such call never returns
                                    (both also take weightsToHost)
STANDIN_LOG=FILE                    gets a JSON line, with `event` and `pid`, for each
                                    attach, detach, compile, cache_hit, run and transfer
"""

import collections
import json
import os
import resource
import time
from pathlib import Path

_calls = collections.Counter()


def free_ipus():
    return int(os.environ.get("STANDIN_IPUS", "16"))


def out_of_memory():
    return os.environ.get("STANDIN_OUT_OF_MEMORY") == "1"


def enter(call):
    _calls[call] += 1
    if _is_due("STANDIN_DIE_IN", call):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
    while _is_due("STANDIN_HANG_IN", call):
        time.sleep(1)


def _is_due(variable, call):
    name, _, count = os.environ.get(variable, "").partition(":")
    return name == call and _calls[call] == int(count or 1)


def record(event, **details):
    # Straight to the descriptor, as logging from C++ would go: sys.stdout cannot catch it.
    os.write(1, f"popart:devicex I: {event}\n".encode())
    note(event, **details)


def note(event, **details):
    path = os.environ.get("STANDIN_LOG")
    if path:
        with Path(path).open("a", encoding="utf-8") as log:
            log.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")
