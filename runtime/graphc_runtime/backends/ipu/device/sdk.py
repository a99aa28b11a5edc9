"""Finding the Python in which the Poplar SDK is installed, and what it can reach."""

from __future__ import annotations

import os
import shutil
import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from graphc_runtime.backends.ipu.device.process import Died, Refused, Runner
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.dispatching import no_ipus, no_sdk, runner_died
from graphc_schema.diagnostics.runs.running import bad_backend_option
from graphc_schema.diagnostics.wording import shorten

PYTHON_VARIABLE = "GRAPHC_IPU_PYTHON"
_NAMES_ON_PATH = ("python3.8", "python3")
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_LONGEST_REASON = 300


class Sdk(NamedTuple):
    python: str
    python_version: str
    popart_version: str


def find_sdk(backend: str, given: object) -> Sdk:
    """A Python that was named is the only one tried. Raises `BackendError`."""
    with raising(BackendError):
        named = os.fspath(given) if isinstance(given, os.PathLike) else given
        if named is None:
            named = os.environ.get(PYTHON_VARIABLE) or None
        elif not isinstance(named, str) or not named or "\0" in named:
            fix = 'as in `ipu_python="/opt/sdk/bin/python"`'
            raise bad_backend_option(backend, "ipu_python", "must be a path", fix)
        attempts = []
        for python in [named] if named else _candidates():
            try:
                return _probe(_located(python), tuple(map(os.environ.get, _SEARCH_PATHS)))
            except (Refused, Died) as failure:
                attempts.append((python, why_unusable(failure)))
        raise no_sdk(attempts)


def why_unusable(failure: Refused | Died) -> str:
    """Of a Python whose runner did not get as far as its greeting."""
    if isinstance(failure, Refused):
        return f"cannot import `popart`: {' '.join(failure.answer['reason'].split())}"
    said = " ".join(" ".join(failure.tail).split())
    return f"{failure.how}: {shorten(said, _LONGEST_REASON)}" if said else failure.how


def _candidates() -> list[str]:
    """Every match on the PATH counts, since graphc's own environment may come first there."""
    on_path = (shutil.which(name, path=d) for name in _NAMES_ON_PATH for d in os.get_exec_path())
    distinct: dict[tuple[Path, Path], str] = {}
    for python in filter(None, [sys.executable, *on_path]):
        # Links to one program from different folders may be different environments.
        distinct.setdefault((Path(python).parent.resolve(), Path(python).resolve()), python)
    return list(distinct.values())


def _located(python: str) -> str:
    """A runner may be started again after the working directory has changed."""
    found = shutil.which(os.path.expanduser(python))  # noqa: PTH111
    return str(Path(found).absolute()) if found else python


@lru_cache(maxsize=8)
def _probe(python: str, search_paths: tuple[str | None, ...]) -> Sdk:
    """Importing PopART is slow, so a success is remembered for as long as those paths stay."""
    runner = Runner(python)
    runner.close()
    return Sdk(python, runner.versions["python"], runner.versions["popart"])


def describe_sdk(sdk: Sdk, is_hardware: bool) -> dict[str, object]:
    """Raises `BackendError` if hardware is wanted and there is none. Attaches to no device."""
    facts: dict[str, object] = {
        "popart": sdk.popart_version,
        "python": sdk.python_version,
        "ipu_python": sdk.python,
    }
    if is_hardware:
        with raising(BackendError):
            facts["ipus"] = [f"{count} x {chip}" for chip, count in _chips(sdk).items()]
    return facts


def _chips(sdk: Sdk) -> Counter[str]:
    try:
        runner = Runner(sdk.python)
        answer, _ = runner.ask({"do": "survey"})
    except Refused as refusal:
        raise no_ipus(1, refusal.answer["reason"]) from None
    except Died as death:
        raise runner_died(death.how, death.tail) from None
    runner.close()
    if not answer["chips"]:
        raise no_ipus(1, "the SDK finds none on this machine")
    return Counter(answer["chips"])
