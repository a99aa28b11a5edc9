"""The ways of running a spec that must agree. A new back end adds its rows to `CONFIGURATIONS`."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple
from unittest import mock

import graphc
from tests.runtime.backends.native.support import EAGER


class Configuration(NamedTuple):
    name: str
    backend: str
    optimize: bool
    thresholds: Mapping[str, int] = {}
    """Module constants to replace, so that small programs take the paths of large ones."""
    stride: int = 1
    """It runs one in so many of the random programs, where building one takes long."""

    def session(self, program):
        with ExitStack() as patches:
            for target, value in self.thresholds.items():
                patches.enter_context(mock.patch(target, value))
            return program.session(self.backend)

    def load(self, spec):
        """A session of YAML text, or of a dict that may leave out its version."""
        if isinstance(spec, str):
            return self.session(graphc.loads(spec, optimize=self.optimize))
        return self.session(graphc.compile({"graphc": 1, **spec}, optimize=self.optimize))


REFERENCE = Configuration("interpreter", "interpreter", optimize=False)
CONFIGURATIONS = [
    Configuration("optimised interpreter", "interpreter", optimize=True),
    Configuration("simulator", "numpy", optimize=False),
    Configuration("optimised simulator", "numpy", optimize=True),
    Configuration("native", "native", optimize=True, stride=5),
    Configuration(
        "native with threads and a function for each graph",
        "native",
        optimize=False,
        stride=6,
        thresholds=EAGER
        | {
            "graphc_runtime.thresholds.ALWAYS_INLINED_OPS": 6,
            "graphc_runtime.thresholds.MOST_INLINED_OPS": -1,
        },
    ),
    Configuration(
        "simulator with a function for each graph",
        "numpy",
        optimize=False,
        thresholds={
            "graphc_runtime.thresholds.ALWAYS_INLINED_OPS": -1,
            "graphc_runtime.thresholds.MOST_INLINED_OPS": -1,
            "graphc_runtime.thresholds.DEEPEST_BLOCK": 2,
            "graphc_runtime.thresholds.SMALLEST_RELEASED_BYTES": 16,
        },
    ),
    Configuration("JAX", "jax", optimize=True, stride=40),
    Configuration("ONNX Runtime", "onnxruntime", optimize=False),
    Configuration("optimised ONNX Runtime", "onnxruntime", optimize=True),
]
