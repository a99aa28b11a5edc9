"""The reference interpreter as a back end."""

from graphc_runtime.backends.interface import Backend
from graphc_runtime.semantics.interpreter import InterpretedProgram

INTERPRETER = Backend(lambda: InterpretedProgram, summary="the slow reference")
