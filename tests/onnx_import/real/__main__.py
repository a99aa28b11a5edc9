"""Imports real models, and holds each to ONNX Runtime at two input sizes.

`python -m tests.onnx_import.real [--backend NAME] [MODEL]...` prints a table. A model may be a
pattern such as `minilm*`.

A module beside this one may have `MODELS`: for each name, a function that takes a scratch folder
and gives the model's file and two feeds. It may also have `TOLERANCES` and `NOTES`, by the same
names. A difference counts relative to the largest magnitude in its output.
"""

import argparse
import logging
import pkgutil
import sys
import tempfile
import time
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx

import graphc
from graphc.onnx_import.model.graphs import subgraphs_of
from tests.onnx_import.models import run_on_onnxruntime

_TOLERANCE = 1e-4
_ROW = "{:<28} {:>6} {:>7}  {:<26} {:>10} {:>9}  {}"


def _modules():
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return [import_module(f"{__package__}.{name}") for name in names if name != "__main__"]


def _count_nodes(graph):
    return sum(1 + sum(map(_count_nodes, subgraphs_of(node))) for node in graph.node)


def _difference(found, expected):
    if isinstance(expected, list):  # from ZipMap
        expected = np.array([[*row.values()] for row in expected], found.dtype)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise ValueError(f"{found.dtype}{found.shape} is not {expected.dtype}{expected.shape}")
    if expected.dtype.kind in "biu":
        return 0 if np.array_equal(found, expected) else np.inf
    expected = expected.astype(np.float64)
    return np.abs(found - expected).max(initial=0) / np.abs(expected).max(initial=1e-30)


def _measure(make, backend):
    with tempfile.TemporaryDirectory() as folder:
        path, feeds = make(Path(folder))
        model, start = onnx.load(path), time.process_time()
        spec = graphc.from_onnx(path)
        seconds = time.process_time() - start
    session, differences = graphc.compile(spec).session(backend), []
    for feed in feeds:
        results = session.run(feed)
        for value, expected in zip(
            model.graph.output, run_on_onnxruntime(model, feed), strict=True
        ):
            differences.append(_difference(results[value.name], expected))
    sizes = ", ".join("x".join(map(str, next(iter(feed.values())).shape)) for feed in feeds)
    return _count_nodes(model.graph), f"{seconds:.1f} s", sizes, np.max(differences)


def _passes(name, module, backend):
    tolerance = getattr(module, "TOLERANCES", {}).get(name, _TOLERANCE)
    try:
        *facts, difference = _measure(module.MODELS[name], backend)
    except Exception as error:  # the other models still get their rows
        print(f"{name:<28} FAILED: {type(error).__name__}: {error}", flush=True)
        return False
    verdict = "ok" if difference <= tolerance else "FAILED"
    if note := getattr(module, "NOTES", {}).get(name):
        verdict += f" ({note})"
    print(_ROW.format(name, *facts, f"{difference:.1e}", f"{tolerance:.0e}", verdict), flush=True)
    return difference <= tolerance


def main():
    parser = argparse.ArgumentParser("python -m tests.onnx_import.real")
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="MODEL")
    parser.add_argument("--backend", default="numpy")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the exporters and quantisers have much to say
    modules = {name: module for module in _modules() for name in getattr(module, "MODELS", ())}
    for pattern in options.patterns:
        if not any(fnmatch(name, pattern) for name in modules):
            parser.error(f"no model matches `{pattern}`; there are {', '.join(modules)}")
    chosen = [name for name in modules if any(fnmatch(name, x) for x in options.patterns)]
    print(_ROW.format("model", "nodes", "import", "first input", "difference", "tolerance", ""))
    verdicts = [_passes(name, modules[name], options.backend) for name in chosen]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
