"""The spec that `graphc init` writes."""

import json
import os
import re
from pathlib import Path

from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write, system_reason

_STARTER = """\
graphc: 1
doc: Smooths a batch of series. Each step moves a level towards the next value.
sizes: [steps, batch]                    # open until each run, and checked for all their values
params:                                  # fixed at build time; change one with --set rate=0.1
  rate: 0.5
inputs:
  xs: f32[steps, batch]                  # a column for each series
graphs:                                  # like functions; they see the names around them
  blend:
    inputs: [old, new]
    outputs:
      mixed: old + rate * (new - old)
nodes:                                   # named values, in any order
  smooth:
    loop:
      scan: {x: xs}                      # one trip for each row
      carry:                             # what passes from trip to trip, as it starts
        level: xs[0]
      nodes:
        moved: blend(level, x)
      next: {level: moved}
      stack: {levels: moved}             # kept from every trip
outputs:
  levels: smooth.levels
  last: smooth.level
tests:                                   # what `graphc test` runs
  - name: halves the gap at each step
    inputs: {xs: [[0], [8], [8], [8]]}
    expect: {levels: [[0], [4], [6], [7]], last: [7]}
  - name: keeps the series of a batch apart
    inputs: {xs: [[0, 10, 4], [8, 20, 4]]}
    expect: {last: [4, 15, 4]}
"""


def _as_json(text: str) -> str:
    import yaml

    spread = json.dumps(yaml.safe_load(text), indent=2)
    # A list of numbers or names reads best on one line.
    return re.sub(r"\[\n[^][{}]*\]", lambda found: json.dumps(json.loads(found[0])), spread) + "\n"


def write_starter(path: Path) -> None:
    """As YAML or JSON, by the suffix. Never replaces a file."""
    text = _as_json(_STARTER) if path.suffix.lower() == ".json" else _STARTER
    if os.path.lexists(path):
        fault = cannot_write(path, "it exists").helping("choose another name, or remove it")
        raise InputError(fault.diagnostics)
    check_writable(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Exclusive, in case the file has appeared since.
        stream = path.open("xb")
        try:
            with stream:
                stream.write(text.encode())
        except OSError:
            path.unlink()
            raise
    except OSError as error:
        raise InputError(cannot_write(path, system_reason(error)).diagnostics) from None
