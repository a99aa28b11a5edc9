"""Sets up the back end `numpy`."""

from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.numpy.program import SimulatedProgram

NUMPY = Backend(lambda: SimulatedProgram, summary="the simulator, and the default")
