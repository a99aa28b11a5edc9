"""What a back end in another package is made of, and the conformance tests that hold it to ours."""

from graphc.tools.conformance.running import Verdict, conformance
from graphc_runtime.backends.interface import Backend, Executable, unavailable, unsupported
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_runtime.transforms.checks import Checked
from graphc_runtime.transforms.flatten import flatten

__all__ = [
    "Backend",
    "Checked",
    "Executable",
    "Interpreter",
    "Verdict",
    "conformance",
    "flatten",
    "unavailable",
    "unsupported",
]
