"""What a back end may raise, and how a caller hears of it."""

from graphc_runtime.timeouts import Timeout
from graphc_schema.diagnostics.errors import RunError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import out_of_memory, timed_out
from graphc_schema.diagnostics.specs.limits import nested_too_deeply

FAILURES = (Fault, Timeout, MemoryError, RecursionError)


def as_run_error(failure: BaseException) -> RunError:
    if isinstance(failure, Fault):
        return RunError(failure.diagnostics)
    if isinstance(failure, Timeout):
        return RunError(timed_out(failure.seconds).diagnostics)
    if isinstance(failure, MemoryError):
        return RunError(out_of_memory().diagnostics)
    # The compiler limits nesting, but the builder of the IR does not.
    return RunError(nested_too_deeply("graphs").diagnostics)
