"""Runs the `tests` of a spec, and brings what they expect up to date."""

from graphc.tools.testing.outcomes import Outcome
from graphc.tools.testing.running import Options, run_tests

__all__ = ["Options", "Outcome", "run_tests"]
